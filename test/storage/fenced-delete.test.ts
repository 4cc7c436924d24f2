import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { deleteFenced, stopDeletions } from '../../lib/storage/fenced-delete.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import { temporaryFolder } from '../support/lake.ts';

test('a holder that is fenced off after its last check deletes nothing', async () => {
  const store = new FolderStore(temporaryFolder(), systemRuntime);
  await store.put('a', Buffer.from('rows'));
  expect(await deleteFenced(store, ['a'], 'first', () => stopDeletions(store, 'first'))).toBe(false);
  expect(readdirSync(store.folder)).toEqual(['a']);
  expect(await deleteFenced(store, ['a', 'absent'], 'second', () => stopDeletions(store, 'first'))).toBe(
    true,
  );
  expect(readdirSync(store.folder)).toEqual([]);
});
