import { setTimeout } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Arrivals } from '../../../cli/server/arrivals.ts';
import { testLake } from '../../support/lake.ts';

test("a new folder's files load together, however long it takes to list them", async () => {
  const { files } = testLake().lake;
  for (const key of ['t/early.csv', 't/late.csv']) await files.landing.put(key, Buffer.from('id\n1\n'));
  const list = files.landing.list.bind(files.landing);
  vi.spyOn(files.landing, 'list').mockImplementation(async function* (prefix) {
    await setTimeout(600);
    yield* list(prefix);
  });
  const land = vi.spyOn(files, 'land').mockResolvedValue({ receipts: [], failures: [] });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const arrivals = new Arrivals(files, stop.signal, () => undefined);

  arrivals.notice('t/late.csv');
  await arrivals.noticeFolder('t/');
  await arrivals.idle();
  expect(land.mock.calls.map(([objects]) => objects.map(({ key }) => key))).toEqual([
    ['t/late.csv', 't/early.csv'],
  ]);
});
