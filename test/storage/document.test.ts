import { expect, test } from 'vitest';
import { type Runtime, systemRuntime } from '../../lib/base/runtime.ts';
import { StoredDocument } from '../../lib/storage/document.ts';
import { MemoryStore } from '../support/memory-store.ts';

function counter() {
  let nowMs = 0;
  const runtime: Runtime = {
    ...systemRuntime,
    now: () => nowMs,
    random: () => 0.5,
    sleep: async (durationMs) => void (nowMs += durationMs),
  };
  const store = new MemoryStore(runtime);
  const document = new StoredDocument<{ seen: number[] }>(store, 'key', 'Delete it.', ({ seen }) => !!seen);
  return { runtime, store, document };
}

test('racing updates all take effect', async () => {
  const { runtime, document } = counter();
  const ids = [1, 2, 3, 4, 5];
  await Promise.all(
    ids.map((id) => document.update({ runtime }, (value) => ({ seen: [...(value?.seen ?? []), id] }))),
  );
  expect((await document.read())?.seen.toSorted((a, b) => a - b)).toEqual(ids);
});

test('an update that always loses gives up, and leaves the winner in place', async () => {
  const { runtime, document } = counter();
  let rival = 0;
  const losing = document.update({ runtime }, async () => {
    await document.put({ seen: [++rival] });
    return { seen: [] };
  });
  await expect(losing).rejects.toMatchObject({ code: 'commit_timeout' });
  expect(await document.read()).toEqual({ seen: [rival] });
});

test('a swap whose reply was lost is not applied twice', async () => {
  const { runtime, store, document } = counter();
  await document.put({ seen: [] });
  const swap = store.swap.bind(store);
  store.swap = (previous, bytes) => swap(previous, bytes).then(() => undefined);
  await document.update({ runtime }, (value) => ({ seen: [...(value?.seen ?? []), 1] }));
  expect((await store.get('key'))?.bytes.toString()).toBe('{"format":1,"seen":[1]}');
});

test.each([
  ['{"format":1,"se', 'damaged_table'],
  ['{"format":1}', 'damaged_table'],
  ['{"format":2,"seen":[]}', 'unsupported'],
])('an update of %s fails with %s, and writes nothing', async (text, code) => {
  const { runtime, store, document } = counter();
  await store.put('key', Buffer.from(text));
  await expect(document.update({ runtime }, () => ({ seen: [] }))).rejects.toMatchObject({ code });
  expect((await store.get('key'))?.bytes.toString()).toBe(text);
});
