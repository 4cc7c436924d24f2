// Trino, which is Athena's engine, on loopback. micromamba installs it from conda-forge.
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { parse } from 'lossless-json';
import { launch } from './cli.ts';
import { fromConda } from './installed.ts';
import { writeFiles } from './lake.ts';
import { freePort } from './ports.ts';

const START_TIMEOUT_MS = 540_000;
const PLUGINS = ['delta-lake', 'hive', 'iceberg'];

type Properties = Record<string, string>;

const propertiesFile = (properties: Properties) =>
  Object.entries(properties)
    .map(([name, value]) => `${name}=${value}\n`)
    .join('');

const messageChain = ({ message, cause }: any): string =>
  cause ? `${message}: ${messageChain(cause)}` : message;

/** Follows a statement to its end. A number is given as its text, so that it keeps every digit. */
async function run(url: string, sql: string) {
  const headers = {
    'x-trino-user': 'test',
    'x-trino-time-zone': 'UTC',
    'x-trino-client-capabilities': 'PARAMETRIC_DATETIME',
  };
  const rows: any[][] = [];
  for (let answer = await fetch(`${url}/v1/statement`, { method: 'POST', headers, body: sql }); ;) {
    const { data = [], error, nextUri }: any = parse(await answer.text(), null, (digits) => digits);
    if (error) throw new Error(`Trino: ${messageChain(error.failureInfo ?? error)}`);
    rows.push(...data);
    if (!nextUri) return rows;
    answer = await fetch(nextUri, { headers });
  }
}

/** Starts Trino with these catalogs, each given as its properties. `$FOLDER` in a value is a scratch folder. */
export async function startTrino(catalogs: Record<string, Properties>) {
  const prefix = fromConda(['trino-server=434']);
  const home = join(prefix, 'opt/trino-server');
  const [folder, port] = [mkdtempSync(join(tmpdir(), 'silt-trino-')), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  const settings = {
    'node.environment': 'test',
    'node.bind-ip': '127.0.0.1',
    'node.internal-address': '127.0.0.1',
    'http-server.http.port': String(port),
    'http-server.log.enabled': 'false',
    'discovery.uri': url,
  };
  writeFiles(folder, { 'etc/config.properties': propertiesFile(settings) });
  for (const [name, properties] of Object.entries(catalogs))
    writeFiles(folder, {
      [`etc/catalog/${name}.properties`]: propertiesFile(properties).replaceAll('$FOLDER', folder),
    });
  mkdirSync(join(folder, 'plugin'));
  for (const name of PLUGINS) symlinkSync(join(home, 'plugin', name), join(folder, 'plugin', name));
  const options = [
    '-Xmx3g',
    '-XX:TieredStopAtLevel=1',
    '-Duser.timezone=UTC',
    '-Djdk.attach.allowAttachSelf=true',
  ];
  const server = launch(
    join(prefix, 'bin/java'),
    [...options, '-Dconfig=etc/config.properties', '-cp', join(home, 'lib/*'), 'io.trino.server.TrinoServer'],
    { cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C.UTF-8', AWS_EC2_METADATA_DISABLED: 'true' } },
  );
  const stop = async () => {
    server.child.kill('SIGKILL');
    await server.ended;
    rmSync(folder, { recursive: true, force: true });
  };
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!server.output.stderr.includes('SERVER STARTED')) {
    if (!server.isRunning() || Date.now() > deadline) {
      await stop();
      throw new Error(`Trino did not start:\n${server.output.stderr.slice(-4000)}`);
    }
    await setTimeout(250);
  }
  return { port, sql: (sql: string) => run(url, sql), stop };
}
