// Any uploads, with their events repeated, reordered, raced and crashed, end in the table that they would give in order.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { ObjectInfo } from '../../lib/storage/object-store.ts';
import { hurriedRuntime, intercepted } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { versionedStore } from '../support/uploads.ts';

const SEED = Number(process.env.SILT_SEED ?? 6);
const RUNS = Number(process.env.SILT_RUNS ?? 4);

type Row = [id: number | 'bad', seq: number, tag: string];

interface Upload {
  path: number;
  rows: Row[];
}

interface Feed {
  settings: Record<string, string>;
  /** The rows of the upload at `index`, given its path's earlier uploads and a small random number. */
  rowsOf(earlier: Row[][], pick: number, index: number): Row[];
  inOrder(uploads: Upload[]): Row[];
}

const isSound = ({ rows }: Upload) => rows.every(([id]) => id !== 'bad');
const lastOfEachPath = (uploads: Upload[]) =>
  [...new Map(uploads.map((upload) => [upload.path, upload.rows])).values()].flat();

/** Four contents that come again and again, of which one has a bad row. */
const POOL: Row[][] = [
  [
    [1, 0, 'a'],
    [2, 0, 'a'],
  ],
  [
    [2, 0, 'b'],
    [3, 0, 'b'],
  ],
  [[4, 0, 'c']],
  [
    [1, 0, 'd'],
    ['bad', 0, 'd'],
  ],
];
const pooled = (_: Row[][], pick: number) => POOL[[0, 1, 0, 1, 2, 3][pick]!]!;

function upserted(uploads: Upload[]) {
  const table = new Map<Row[0], Row>();
  for (const row of uploads.filter(isSound).flatMap(({ rows }) => rows))
    if (row[1] >= (table.get(row[0])?.[1] ?? 0)) table.set(row[0], row);
  return [...table.values()];
}

const FEEDS: Record<string, Feed> = {
  'files that grow': {
    settings: {},
    rowsOf: (earlier, pick, index) =>
      (pick === 0 && earlier.at(-1)) || [...(earlier.at(-1) ?? []), [index, 0, 'a']],
    inOrder: lastOfEachPath,
  },
  append: {
    settings: { mode: 'append' },
    rowsOf: (earlier, pick, index) =>
      (pick === 0 && earlier.at(-1)) || [...((pick < 3 && earlier.at(-1)) || []), [index, 0, 'a']],
    inOrder: (uploads) => [...new Set(uploads.flatMap(({ rows }) => rows))],
  },
  replace: {
    settings: { mode: 'replace' },
    rowsOf: pooled,
    inOrder: (uploads) => lastOfEachPath(uploads.filter(isSound)),
  },
  snapshot: {
    settings: { mode: 'snapshot' },
    rowsOf: pooled,
    inOrder: (uploads) => uploads.findLast(isSound)?.rows ?? [],
  },
  key: { settings: { key: 'id' }, rowsOf: pooled, inOrder: upserted },
  'key and sequenceBy': {
    settings: { key: 'id', sequenceBy: 'seq' },
    rowsOf: (_, pick, index) => [
      [pick % 3, pick % 2, `u${index}`],
      [3, pick >> 2, `u${index}`],
    ],
    inOrder: upserted,
  },
  marker: { settings: { marker: '_SUCCESS' }, rowsOf: (_, pick) => POOL[pick % 3]!, inOrder: lastOfEachPath },
  'replace, with bad rows quarantined': {
    settings: { mode: 'replace', badRows: 'quarantine' },
    rowsOf: (_, pick) => POOL[Math.min(pick, 3)]!,
    inOrder: lastOfEachPath,
  },
};

/** A function that gets some of the events so far, and may die at one of its writes. */
const worker = fc.record({
  events: fc.array(fc.nat(20), { minLength: 1, maxLength: 3 }),
  diesAfter: fc.option(fc.nat(8), { freq: 2 }),
  isCarriedOut: fc.boolean(),
});
const step = fc.record({
  path: fc.nat(1),
  pick: fc.nat(5),
  workers: fc.array(worker, { maxLength: 2 }),
});
const history = fc.record({
  steps: fc.array(step, { minLength: 4, maxLength: 6 }),
  lastOrder: fc.shuffledSubarray([...Array(20).keys()], { minLength: 20 }),
});

const BACKWARDS = {
  steps: [0, 1, 2, 4].map((pick, index) => ({ path: index % 2, pick, workers: [] })),
  lastOrder: [...Array(20).keys()].toReversed(),
};

const csv = (rows: Row[]) => `id,seq,tag\n${rows.map((row) => `${row.join()}\n`).join('')}`;

test.each(Object.entries(FEEDS))('%s', async (_, { settings, rowsOf, inOrder }) => {
  const property = fc.asyncProperty(history, async ({ steps, lastOrder }) => {
    const { store, upload } = versionedStore();
    const t = testLake({ store, runtime: hurriedRuntime() });
    const properties = Object.entries(settings).map(([name, value]) => `'silt.ingest.${name}' = '${value}'`);
    await t.lake
      .sql(`CREATE TABLE t (id INT, seq INT, tag STRING, _source_file STRING, _ingested_at TIMESTAMP)
      TBLPROPERTIES (${["'delta.checkpointInterval' = 100", ...properties].join()})`);
    const uploads: Upload[] = [];
    const events: ObjectInfo[] = [];

    for (const [index, { path, pick, workers }] of steps.entries()) {
      const picked = rowsOf(
        uploads.flatMap((earlier) => (earlier.path === path ? [earlier.rows] : [])),
        pick,
        index,
      );
      // One path's content under another, just as the first is overwritten, would be a rotated log.
      const isPooled = rowsOf === pooled || settings.badRows !== undefined;
      const rows = isPooled ? picked.map(([id, seq, tag]): Row => [id, seq, `${tag}${path}`]) : picked;
      uploads.push({ path, rows });
      if (settings.marker) {
        await t.stores.landing.delete(['_SUCCESS', '0.csv', '1.csv'].map((name) => `t/${path}/${name}`));
        for (const [part, row] of rows.entries())
          events.push(await upload(`t/${path}/${part}.csv`, csv([row])));
        events.push(await upload(`t/${path}/_SUCCESS`, ''));
      } else {
        // Only across paths do times count, so elsewhere they are as wrong as can be.
        const isTimed = settings.key ?? settings.mode === 'snapshot';
        events.push(await upload(`t/${1 - path}.csv`, csv(rows), isTimed ? undefined : pick));
      }
      await Promise.all(
        workers.map(async ({ events: picks, diesAfter, isCarriedOut }) => {
          let writes = 0;
          const dying = intercepted(store, async (method, _key, carryOut) => {
            const isWrite = /create|swap|put|delete/.test(method);
            if (diesAfter === null || (writes <= diesAfter && (!isWrite || writes++ < diesAfter)))
              return carryOut();
            if (isWrite && writes++ === diesAfter + 1 && isCarriedOut) await carryOut();
            throw new Error('crashed');
          });
          const { lake } = testLake({ store: dying, runtime: hurriedRuntime() });
          const { failures } = await lake.files.land(
            picks.map((back) => events.at(-1 - (back % events.length))!),
          );
          if (diesAfter === null) expect(failures).toEqual([]);
          await lake.close();
        }),
      );
    }
    // The queue delivers each event at least once to a function that lives.
    for (const event of lastOrder.flatMap((index) => events[index] ?? []))
      expect((await t.lake.files.land([event])).failures).toEqual([]);

    const expected = inOrder(uploads);
    const rows = (await t.column("SELECT concat_ws(',', id, seq, tag) FROM t")).map(String);
    expect(rows.toSorted()).toEqual(
      expected
        .filter(([id]) => id !== 'bad')
        .map(String)
        .toSorted(),
    );
    const receipts = (await t.lake.files.loads()).rows;
    expect([
      receipts.filter(({ status }) => status === 'pending'),
      (await t.lake.files.sweep()).receipts,
    ]).toEqual([[], []]);
    const withBadRows = receipts.filter(({ status, badRows }) => status === 'committed' && badRows);
    expect(withBadRows).toHaveLength(expected.filter(([id]) => id === 'bad').length);
    for (const { file, sha256 } of withBadRows)
      expect(
        await t.column(`SELECT line FROM t_bad_rows WHERE file = '${file}' AND sha256 = '${sha256}'`),
      ).toEqual([3]);
    await t.lake.close();
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS + 1, examples: [[BACKWARDS]], endOnFailure: true });
});
