import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import { MemoryStore } from '../support/memory-store.ts';
import { prefixed } from '../../lib/storage/prefixed.ts';
import { temporaryFolder, writeFiles } from '../support/lake.ts';
import { storeContract } from './contract.ts';

const folderStore = () => new FolderStore(temporaryFolder(), systemRuntime);

storeContract('memory', () => new MemoryStore(systemRuntime));
storeContract('folder', folderStore);
storeContract('prefixed', () => prefixed(folderStore(), 'some/where/'));

test('a swap breaks the lock of a killed process, whose bytes never appear', async () => {
  const store = folderStore();
  const first = (await store.create('k', Buffer.from('one')))!;
  writeFiles(store.folder, { '.k.lock/owner': 'of the dead' });
  expect(await store.swap(first, Buffer.from('two'))).toBeDefined();
  expect((await store.get('k'))?.bytes.toString()).toBe('two');
});

test('a key cannot leave the folder', async () => {
  await expect(folderStore().put('a/../../b', Buffer.from(''))).rejects.toMatchObject({
    code: 'invalid_name',
  });
});

test('a listing ends although a link leads back up', async () => {
  const store = folderStore();
  mkdirSync(join(store.folder, 'a'));
  symlinkSync(store.folder, join(store.folder, 'a/up'));
  await store.put('a/k', Buffer.from(''));
  expect((await toArray(store.list(''))).map(({ key }) => key)).toEqual(['a/k']);
});
