import { relative } from 'node:path';
import { expect, test, vi } from 'vitest';
import { testLake } from '../../support/lake.ts';

const steps = vi.hoisted(() => [] as string[][]);

vi.mock('node:fs/promises', async (original) => {
  const fs = await original<typeof import('node:fs/promises')>();
  const noted = (move: typeof fs.link) => (from: string, to: string) =>
    move(from, to).then(() => void steps.push(['name', to, from]));
  const open = async (path: string, flags?: string) => {
    const file = await fs.open(path, flags);
    const sync = file.sync.bind(file);
    return Object.assign(file, { sync: () => sync().then(() => void steps.push(['sync', path])) });
  };
  return { ...fs, open, link: noted(fs.link), rename: noted(fs.rename) };
});

test('data is on disk before the log names it, and the log before the commit returns', async () => {
  const { lake, folder } = testLake();
  await lake.table('t').append([{ id: 1 }]);
  const named = (pattern: RegExp) =>
    steps.findIndex(([step, path]) => step === 'name' && pattern.test(path!));
  const synced = (path: string, after = 0) =>
    steps.findIndex(([step, at], index) => index >= after && step === 'sync' && relative(path, at!) === '');
  const [data, entry] = [named(/\.parquet$/), named(/0\.json$/)];
  const order = [
    synced(folder),
    synced(steps[data]![2]!),
    data,
    synced(`${folder}/tables/main/t`, data),
    synced(steps[entry]![2]!),
    entry,
    synced(`${folder}/tables/main/t/_delta_log`, entry),
  ];
  expect(order).not.toContain(-1);
  expect(order).toEqual(order.toSorted((a, b) => a - b));
});
