import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { workspace } from '../e2e/workspace.ts';
import { CHECKOUT } from '../support/cli.ts';
import { AZURE, GCS } from './clouds.ts';

const SDK = /@azure\/[\w-]+|@google-cloud\/[\w-]+/g;

test('the functions hold neither SDK, and import neither', () => {
  const codeIn = (folder: string) =>
    readdirSync(join(CHECKOUT, folder))
      .filter((name) => /\.m?js$/.test(name))
      .map((name) => readFileSync(join(CHECKOUT, folder, name), 'utf8'))
      .join('');
  // A name before a colon is in the bundled package.json.
  for (const sign of [/"@(azure|google-cloud)\/[\w-]+"(?!:)/, /x-ms-error-code/, /x-goog-generation/]) {
    expect(codeIn('dist').search(sign)).toBeGreaterThan(0);
    expect(codeIn('dist/functions').search(sign)).toBe(-1);
  }
});

test('a command loads only the SDK of its own lake', async () => {
  const loadedFor = async (lake: string) => {
    const { status, stderr } = await workspace({ SILT_LAKE: lake, NODE_DEBUG: 'module' }).silt(
      'sql',
      'SHOW TABLES',
    );
    expect(status).toBe(0);
    return [...new Set(stderr.match(SDK))].filter((name) => /storage(-blob)?$|identity/.test(name));
  };
  expect(await Promise.all(['lake', await GCS.newBucket(), await AZURE.newBucket()].map(loadedFor))).toEqual([
    [],
    ['@google-cloud/storage'],
    ['@azure/storage-blob'],
  ]);
});
