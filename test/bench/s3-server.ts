// A real S3 server on loopback: SeaweedFS, which micromamba installs from conda-forge.
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { CHECKOUT, launch, outputOf } from '../support/cli.ts';
import { CACHE } from './inputs.ts';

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

export async function installS3Server() {
  const prefix = join(CHECKOUT, '.cache/seaweedfs');
  const program = join(prefix, 'bin/weed');
  const create = ['create', '--yes', '--prefix', prefix, '-c', 'conda-forge', 'seaweedfs'];
  if (!existsSync(program)) await outputOf(launch('micromamba', create));
  return program;
}

async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, HOST));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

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

export async function withS3Server<T>(work: (server: S3Server) => Promise<T>) {
  const program = await installS3Server();
  mkdirSync(CACHE, { recursive: true });
  const folder = mkdtempSync(join(CACHE, 'run-'));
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
  const environment = Object.entries({
    AWS_ENDPOINT_URL: endpoint,
    AWS_ENDPOINT_URL_S3: endpoint,
    AWS_ALLOW_HTTP: 'true',
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: KEYS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: KEYS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  }).map(([name, value]) => `${name}=${value}`);
  try {
    await makeBucket(endpoint, server.isRunning).catch((cause: unknown) => {
      throw new Error(`SeaweedFS did not start:\n${server.output.stderr.slice(-2000)}`, { cause });
    });
    // With an empty environment, no profile, proxy or lock table of the user's comes into it.
    return await work({ url: `s3://${BUCKET}`, command: (args) => ['env', '-i', ...environment, ...args] });
  } finally {
    server.child.kill('SIGKILL');
    await server.ended;
    rmSync(folder, { recursive: true, force: true });
  }
}
