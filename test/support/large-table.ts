// A table in a bucket that is several times the disk of the lake `small`, which can therefore read it only in pieces.
import type { Limits } from '../../lib/base/limits.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { memoryStore } from './faults.ts';
import { testLake } from './lake.ts';

export const FILES = 4;
const LIMITS: Partial<Limits> = { cacheBytes: 130_000, jobBytes: 60_000 };

export const salesFrom = (first: number, count: number) => `
  SELECT range AS id, (range // 1000)::INT AS p, nullif(range % 7, 6)::INT AS shop, (hash(range) % 100000 * 0.01)::DECIMAL(10, 2) AS price,
    (range % 11)::SMALLINT AS qty, md5(range::VARCHAR) AS note
  FROM range(${first}, ${first + count})`;

export async function largeTable(
  wrap = (store: ObjectStore) => store,
  parts: Parameters<typeof testLake>[0] = {},
) {
  const store = memoryStore();
  const whole = testLake({ store, hasCommitEvents: true });
  await whole.lake.sql(`
    CREATE TABLE sales PARTITIONED BY (p) AS ${salesFrom(0, FILES * 1000)};
    CREATE TABLE shops AS SELECT range::INT AS shop, 'city ' || range % 3 AS city FROM range(5)`);
  const small = testLake({ store: wrap(store), limits: LIMITS, hasCommitEvents: true, ...parts });
  return { whole, small, store };
}
