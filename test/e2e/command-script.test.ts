import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { join } from 'node:path';
import { Script } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { CHECKOUT, launch, outputOf, SILT } from '../support/cli.ts';

const DIST = join(CHECKOUT, 'dist');
const source = () => readFileSync(join(DIST, 'cli.js'), 'utf8');
const codeFile = () => readdirSync(DIST).find((name) => name.endsWith('.code'))!;

test('V8 accepts the compiled code that the build leaves', () => {
  const cachedData = readFileSync(join(DIST, codeFile()));
  expect(new Script(source(), { cachedData }).cachedDataRejected).toBe(false);
});

test('compiled code is not used for a changed script of the same length', async () => {
  const copy = mkdtempSync(join(CHECKOUT, 'node_modules/.silt-command-'));
  onTestFinished(() => rmSync(copy, { recursive: true }));
  for (const name of ['silt.cjs', codeFile()]) cpSync(join(DIST, name), join(copy, name));
  writeFileSync(
    join(copy, 'cli.js'),
    source().replaceAll('Delta Lake with no cluster', 'DELTA LAKE WITH NO CLUSTER'),
  );
  expect(await outputOf(launch(process.execPath, [join(copy, 'silt.cjs'), '--help']))).toContain(
    'DELTA LAKE WITH',
  );
});

test('every package that the command leaves out of its script is CommonJS', async () => {
  const names = new Set([...source().matchAll(/\brequire\("([^"]+)"\)/g)].map(([, name]) => name!));
  const paths = [...names]
    .filter((name) => !isBuiltin(name))
    .map((name) => createRequire(SILT).resolve(name));
  expect(paths.length).toBeGreaterThan(10);
  const requireAll = 'process.argv.slice(1).forEach((path) => require(path))';
  await outputOf(launch(process.execPath, ['--no-experimental-require-module', '-e', requireAll, ...paths]));
});
