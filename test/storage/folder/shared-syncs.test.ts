import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { sharingRuns } from '../../../lib/base/concurrency.ts';

function heldSyncs() {
  const begun: { folder: string; end: () => void; fail: (error: Error) => void }[] = [];
  const sync = sharingRuns((folder) => new Promise((end, fail) => begun.push({ folder, end, fail })));
  return { begun, sync };
}

test('writers share a sync, but never one that began before they asked', async () => {
  const { begun, sync } = heldSyncs();
  const done: number[] = [];
  const ask = (writer: number) => void sync('a').then(() => done.push(writer));
  const end = (index: number) => setImmediate(begun[index]!.end());
  [1, 2, 3].forEach(ask);
  await end(0);
  expect(done).toEqual([1]);
  ask(4);
  await end(1);
  expect(done).toEqual([1, 2, 3]);
  await end(2);
  expect(done).toEqual([1, 2, 3, 4]);
  expect(begun).toHaveLength(3);
});

test('a failed sync fails those who waited for it, and neither the next nor that of another folder', async () => {
  const { begun, sync } = heldSyncs();
  const outcomes = Promise.allSettled([sync('a'), sync('a'), sync('b')]);
  begun[0]!.fail(new Error('EIO'));
  await setImmediate();
  expect(begun.map(({ folder }) => folder)).toEqual(['a', 'b', 'a']);
  for (const { end } of begun) end();
  expect((await outcomes).map(({ status }) => status)).toEqual(['rejected', 'fulfilled', 'fulfilled']);
});
