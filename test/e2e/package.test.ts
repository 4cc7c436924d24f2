// These install what is committed, not what is in the working tree.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { CHECKOUT, launch, outputOf, queryOver, urlOf } from '../support/cli.ts';
import { temporaryFolder, writeFiles } from '../support/lake.ts';

// Each test installs and builds everything, beside the other suites.
vi.setConfig({ testTimeout: 900_000 });

/** What `npm run` adds would lend the checkout's tools and settings to the installs. */
const FROM_NPM_RUN =
  /^(npm_(?!config_)|npm_config_(local_prefix|prefix|global_prefix)$|INIT_CWD|NODE_ENV|SILT_)/;
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !FROM_NPM_RUN.test(name))),
  PATH: process.env.PATH?.split(delimiter)
    .filter((path) => !path.endsWith(join('node_modules', '.bin')))
    .join(delimiter),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
};

const PROGRAM = `
import { openLake } from 'siltlake';
const lake = await openLake('library-lake');
await lake.files.ingest('orders', ['orders.csv']);
await lake.table('orders').append(await lake.arrow("SELECT 2 AS id, 'cocoa' AS item"));
const now = await lake.sql('SELECT item FROM orders ORDER BY id');
const first = await lake.sql('SELECT item FROM orders VERSION AS OF 0');
console.log(JSON.stringify([now.rows, first.rows]));
await lake.close();
`;

const CLIENT_PROGRAM = `
import { createClient } from 'siltlake/client';
const answer = '{"columns":[{"name":"n","type":"long"}],"rows":[{"n":9007199254740993}\\n]}\\n';
const client = createClient({ url: 'http://127.0.0.1:1', fetch: async () => new Response(answer) });
const { rows } = await client.sql<{ n: bigint }>('SELECT n FROM t');
// @ts-expect-error Fails to fail if the types are any.
void rows[0]?.absent;
console.log(String(rows[0]?.n));
`;

/** CommonJS, as the apps of `cdk init` are. */
const CDK_APP = `
import { App, Stack } from 'aws-cdk-lib';
import { AccountPrincipal } from 'aws-cdk-lib/aws-iam';
import { Lakehouse } from 'siltlake/cdk';
const app = new App({ outdir: 'cdk.out' });
const lake = new Lakehouse(new Stack(app, 'Mine'), 'Lake', { alarmEmail: 'data@example.com' });
lake.grantDrop(new AccountPrincipal('111122223333'), 'orders/');
// @ts-expect-error Fails to fail if the types are any.
void lake.absent;
app.synth();
`;

const run = (cwd: string, command: string, ...args: string[]) =>
  outputOf(launch(command, args, { cwd, env }));

async function freshClone() {
  const folder = temporaryFolder();
  await run(folder, 'git', 'clone', '--quiet', CHECKOUT, '.');
  return folder;
}

function newProject() {
  const folder = temporaryFolder();
  writeFiles(folder, {
    'package.json': '{"private": true, "type": "module"}',
    'orders.csv': 'id,item\n1,tea\n',
    'program.js': PROGRAM,
    'typed.ts': `${PROGRAM}\n// @ts-expect-error Fails to fail if the types are any.\nlake.table(1);\n`,
  });
  return folder;
}

/** Starts a lake in `cwd`, drops a file, queries it, and stops it as Ctrl-C does: with its whole process group. */
async function expectDropToBeServed(cwd: string, command: string, ...args: string[]) {
  const server = launch(command, [...args, '--port', '0'], { cwd, env, detached: true });
  const stop = async (signal: NodeJS.Signals) => {
    if (server.isRunning()) process.kill(-server.child.pid!, signal);
    await server.ended;
  };
  onTestFinished(() => stop('SIGKILL'));
  const url = await urlOf(server);
  writeFiles(cwd, { 'lake/landing/drinks.csv': 'id,item\n1,milk\n' });
  await expect
    .poll(() => queryOver(url, 'SELECT item FROM drinks'), { timeout: 60_000 })
    .toEqual([{ item: 'milk' }]);
  for (const path of ['/', '/assets/main.js']) expect((await fetch(url + path)).status).toBe(200);
  await stop('SIGINT');
}

async function expectCommandToWork(project: string, silt: string) {
  await expectDropToBeServed(project, silt, 'start');
  await run(project, silt, 'ingest', 'orders', 'orders.csv');
  expect(await run(project, silt, 'sql', 'SELECT item FROM orders', '--format', 'csv')).toBe('item\ntea\n');
}

async function expectDependencyToWork(project: string) {
  await expectCommandToWork(project, join(project, 'node_modules/.bin/silt'));
  expect(JSON.parse(await run(project, process.execPath, 'program.js'))).toEqual([
    [{ item: 'tea' }, { item: 'cocoa' }],
    [{ item: 'tea' }],
  ]);
  await run(project, 'npm', 'install', `@types/node@${manifest.devDependencies['@types/node']}`);
  const tsc = join(CHECKOUT, 'node_modules/typescript/bin/tsc');
  const strictly = '--ignoreConfig --strict --noEmit --module nodenext --target es2023 --types node'.split(
    ' ',
  );
  expect(await run(project, process.execPath, tsc, ...strictly, 'typed.ts')).toBe('');
  writeFiles(project, { 'caller.ts': CLIENT_PROGRAM });
  await run(project, process.execPath, tsc, ...strictly.filter((flag) => flag !== '--noEmit'), 'caller.ts');
  expect(await run(project, process.execPath, 'caller.js')).toBe('9007199254740993\n');
}

async function expectConstructToSynthesize(project: string) {
  const { 'aws-cdk-lib': cdkVersion, constructs } = manifest.devDependencies;
  await run(project, 'npm', 'install', `aws-cdk-lib@${cdkVersion}`, `constructs@${constructs}`);
  writeFiles(project, { 'app.cts': CDK_APP });
  const tsc = join(CHECKOUT, 'node_modules/typescript/bin/tsc');
  const strictly =
    '--ignoreConfig --strict --skipLibCheck --module nodenext --target es2023 --types node'.split(' ');
  await run(project, process.execPath, tsc, ...strictly, 'app.cts');
  await run(project, process.execPath, 'app.cjs');

  const assembly = join(project, 'cdk.out');
  const assets = readdirSync(assembly, { recursive: true, encoding: 'utf8' })
    .filter((path) => path.startsWith('asset.'))
    .map((path) => join(assembly, path));
  expect(assets).toContainEqual(expect.stringMatching(/ingest\.mjs$/));
  const libraries = assets.filter((path) => path.endsWith('libduckdb.so'));
  const ELF_ARM64 = 183;
  expect(libraries.map((path) => readFileSync(path).readUInt16LE(18))).toEqual([ELF_ARM64]);
  expect(assets.reduce((bytes, path) => bytes + statSync(path).size, 0)).toBeLessThan(150e6);
}

// One test does both, since installing and building a clone is most of the cost.
test('npm start serves a fresh clone, whose tarball works as a command, a typed library and a CDK construct', async () => {
  const clone = await freshClone();
  await expectDropToBeServed(clone, 'npm', 'start', '--');
  const sql = ['sql', 'SELECT item FROM drinks', '--format', 'csv'];
  expect(await run(clone, 'npm', 'run', '-s', 'silt', '--', ...sql)).toBe('item\nmilk\n');
  expect(await run(clone, 'git', 'status', '--porcelain')).toBe('');

  const [{ filename, files }] = JSON.parse(await run(clone, 'npm', 'pack', '--json'));
  expect(
    files.filter(({ path }: { path: string }) =>
      /^(test|lake|lib|cli|functions|infra|localstack|\.)/.test(path),
    ),
  ).toEqual([]);
  const project = newProject();
  await run(project, 'npm', 'install', join(clone, filename));
  await expectDependencyToWork(project);
  await expectConstructToSynthesize(project);
});

test('a global install from a git URL does the main job', async () => {
  const [project, prefix] = [newProject(), temporaryFolder()];
  await run(
    project,
    'npm',
    'install',
    '--global',
    '--prefix',
    prefix,
    `git+${pathToFileURL(await freshClone()).href}`,
  );
  await expectCommandToWork(project, join(prefix, 'bin/silt'));
});
