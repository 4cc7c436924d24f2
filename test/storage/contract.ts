import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { temporaryFolder, writeFiles } from '../support/lake.ts';

const bytes = (text: string) => Buffer.from(text);
const racers = [...Array(16).keys()];

/** What every store must do. There is no way to skip a part of it. */
export function storeContract(name: string, open: () => ObjectStore | Promise<ObjectStore>) {
  const keysOf = async (store: ObjectStore, prefix: string, after?: string) =>
    (await toArray(store.list(prefix, after))).map(({ key }) => key);

  describe(name, () => {
    test('reads back what was put, whole and by range', async () => {
      const store = await open();
      await store.put('a/b', bytes('0123456789'));
      expect(await store.get('a/b')).toMatchObject({ key: 'a/b', size: 10, bytes: bytes('0123456789') });
      expect(await store.getRange('a/b', 2, 5)).toEqual(bytes('234'));
      expect((await store.head('a/b'))?.etag).toBe((await store.get('a/b'))?.etag);
    });

    test('an absent key, or a folder, is no object', async () => {
      const store = await open();
      await store.put('a/b', bytes('x'));
      for (const key of ['a', 'c', 'a/b/c']) {
        expect([await store.get(key), await store.head(key)]).toEqual([undefined, undefined]);
      }
      expect(await store.download('c', join(temporaryFolder(), 'c'))).toBe(false);
      await expect(store.getRange('c', 0, 1)).rejects.toMatchObject({ code: 'not_found' });
      expect([await keysOf(store, 'c/'), await store.listFolders('c/')]).toEqual([[], []]);
    });

    test('copies an object over another, or leaves that to its caller', async () => {
      const store = await open();
      const key = 'p=a b+c%20/李.csv';
      await store.put(key, bytes('new'));
      await store.put('to', bytes('old'));
      const isCopied = await store.copy?.(key, 'to');
      await store.copy?.('absent', 'to');
      await store.delete([key]);
      expect((await store.get('to'))?.bytes).toEqual(bytes(isCopied ? 'new' : 'old'));
    });

    test('keeps odd characters in a key', async () => {
      const store = await open();
      const key = "p=a b+c%20/李 [1]*?'#.csv";
      await store.put(key, bytes('x'));
      expect(await keysOf(store, '')).toEqual([key]);
      expect((await store.get(key))?.bytes).toEqual(bytes('x'));
    });

    test('lists each folder in key order, and goes on from any key', async () => {
      const store = await open();
      const keys = ['t/a-1', 't/a.1', 't/a/1', 't/a/2', 't/a0', 't/b/c/d'];
      for (const key of [...keys.toReversed(), 'u/x']) await store.put(key, bytes(key));
      const listed = await keysOf(store, 't/');
      // S3 sorts whole keys, and a server with real folders sorts the names in each.
      expect([keys, ['t/a/1', 't/a/2', 't/a-1', 't/a.1', 't/a0', 't/b/c/d']]).toContainEqual(listed);
      for (const [index, key] of listed.entries())
        expect(await keysOf(store, 't/', key)).toEqual(listed.slice(index + 1));
      expect(await keysOf(store, 't/', 't/a.2')).toEqual(listed.slice(listed.indexOf('t/a.1') + 1));
      expect(await store.listFolders('t/')).toEqual(['a', 'b']);
    });

    test('gives new content a new ETag, the same in every view', async () => {
      const store = await open();
      const first = await store.create('k', bytes('one'));
      expect((await toArray(store.list('')))[0]?.etag).toBe(first?.etag);
      await store.put('k', bytes('two'));
      expect((await store.head('k'))?.etag).not.toBe(first?.etag);
    });

    test('takes a local file once, and gives it back', async () => {
      const [store, folder] = [await open(), temporaryFolder()];
      const [one, two] = writeFiles(folder, { one: 'one', two: 'two' });
      expect([await store.createFrom('k', one!), await store.createFrom('k', two!)]).toEqual([true, false]);
      expect(await store.download('k', join(folder, 'back'))).toBe(true);
      expect(readFileSync(join(folder, 'back'), 'utf8')).toBe('one');
      const { etag, versionId } = await store.putFrom('k', two!);
      const replaced = await store.get('k');
      expect([replaced?.etag, replaced?.versionId, replaced?.bytes.toString()]).toEqual([
        etag,
        versionId,
        'two',
      ]);
    });

    test('deletes, and passes over what is absent', async () => {
      const store = await open();
      for (const key of ['a', 'b']) await store.put(key, bytes(key));
      await store.delete(['a', 'never']);
      expect(await keysOf(store, '')).toEqual(['b']);
    });

    test('of racing creators, exactly one wins', async () => {
      const store = await open();
      const results = await Promise.all(
        racers.map((racer) => store.create('new/k', bytes(`racer ${racer}`))),
      );
      expect(results.filter(Boolean)).toHaveLength(1);
      expect((await store.get('new/k'))?.bytes).toEqual(results.find(Boolean)?.bytes);
    });

    test('racing swaps lose no update', async () => {
      const store = await open();
      await store.put('n', bytes('0'));
      const increment = async () => {
        for (;;) {
          const current = (await store.get('n'))!;
          if (await store.swap(current, bytes(String(Number(current.bytes) + 1)))) return;
        }
      };
      await Promise.all(racers.map(increment));
      expect((await store.get('n'))?.bytes).toEqual(bytes('16'));
      expect(await keysOf(store, '')).toEqual(['n']);
    });

    test('a swap of a deleted object does not bring it back', async () => {
      const store = await open();
      const created = (await store.create('k', bytes('one')))!;
      await store.delete(['k']);
      expect([await store.swap(created, bytes('two')), await store.head('k')]).toEqual([
        undefined,
        undefined,
      ]);
    });
  });
}
