// A real S3 server on loopback: SeaweedFS, which micromamba installs from conda-forge.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { CHECKOUT, launch } from './cli.ts';
import { fromConda } from './installed.ts';
import { freePorts } from './ports.ts';

const HOST = '127.0.0.1';
const BUCKET = 'bench';
const REGION = 'us-east-1';
const KEYS = { accessKeyId: 'dummy', secretAccessKey: 'dummy-secret' };
const GIVE_UP_MS = 60_000;

export interface S3Server {
  /** An empty bucket, as `s3://name`. */
  url: string;
  /** Points a command at this server alone. */
  command(args: string[]): string[];
}

export const installS3Server = () => join(fromConda(['seaweedfs']), 'bin/weed');

/** The server listens some seconds before it can store an object. */
async function makeBucket(endpoint: string, isRunning: () => boolean) {
  const client = new S3Client({ endpoint, region: REGION, credentials: KEYS, forcePathStyle: true });
  const endMs = performance.now() + GIVE_UP_MS;
  const until = async (request: () => Promise<unknown>): Promise<unknown> =>
    request().catch(async (error: unknown) => {
      if (!isRunning() || performance.now() > endMs) throw error;
      await setTimeout(250);
      return until(request);
    });
  await until(() => client.send(new CreateBucketCommand({ Bucket: BUCKET })));
  await until(() =>
    client.send(new PutObjectCommand({ Bucket: BUCKET, Key: 'ready', Body: 'x'.repeat(9999) })),
  );
  client.destroy();
}

/** Starts a server with one empty bucket. `environment` points the SDK at it. */
export async function startS3Server() {
  const program = installS3Server();
  // The temporary folder may be in memory, which would flatter the benchmark.
  const folder = mkdtempSync(join(CHECKOUT, '.cache/s3-server-'));
  const credentials = [{ accessKey: KEYS.accessKeyId, secretKey: KEYS.secretAccessKey }];
  const identities = [{ name: 'bench', credentials, actions: ['Admin', 'Read', 'Write', 'List'] }];
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities }));
  const listeners = ['s3', 'master', 'volume', 'filer'].flatMap((part) => [
    `${part}.port`,
    `${part}.port.grpc`,
  ]);
  const ports = await freePorts(listeners.length);
  const flags = [
    ...listeners.map((name, index) => `-${name}=${ports[index]}`),
    `-ip=${HOST}`,
    `-ip.bind=${HOST}`,
    '-master.telemetry=false',
    '-s3',
    '-s3.port.iceberg=0',
    '-s3.config=s3.json',
    '-s3.localSocket=s3.sock',
    '-filer.localSocket=filer.sock',
    '-dir=.',
    '-volume.max=32',
  ];
  const server = launch(program, ['server', ...flags], { cwd: folder });
  const endpoint = `http://${HOST}:${ports[0]}`;
  const stop = async () => {
    server.child.kill('SIGKILL');
    await server.ended;
    rmSync(folder, { recursive: true, force: true });
  };
  await makeBucket(endpoint, server.isRunning).catch(async (cause: unknown) => {
    await stop();
    throw new Error(`SeaweedFS did not start:\n${server.output.stderr.slice(-2000)}`, { cause });
  });
  const environment = {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ENDPOINT_URL_S3: endpoint,
    AWS_ALLOW_HTTP: 'true',
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: KEYS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: KEYS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  return { bucket: BUCKET, environment, stop };
}

export async function withS3Server<T>(work: (server: S3Server) => Promise<T>) {
  const { bucket, environment, stop } = await startS3Server();
  const settings = Object.entries(environment).map(([name, value]) => `${name}=${value}`);
  // With an empty environment, no profile, proxy or lock table of the user's comes into it.
  return work({ url: `s3://${bucket}`, command: (args) => ['env', '-i', ...settings, ...args] }).finally(
    stop,
  );
}
