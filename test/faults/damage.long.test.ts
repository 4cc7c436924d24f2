// Each kind of damage to each kind of file: the right rows or a named error, and a fault from `check`.
import { describe, expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { hasCode } from '../../lib/base/errors.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { checkpointName, commitName } from '../../lib/protocol/log-files.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import { MemoryStore } from '../support/memory-store.ts';
import { NO_RETENTION } from '../support/aging.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';
import { THOROUGHNESS } from './generated.ts';

type Files = Map<string, Buffer>;
/** New bytes by key. Undefined deletes. */
type Damage = Record<string, Buffer | undefined>;

const entry = (version: number) => `_delta_log/${commitName(version)}`;
const checkpoint = (version: number) => `_delta_log/${checkpointName(version)}`;
const HINT = '_delta_log/_last_checkpoint';

/** Versions 0 to 8, with checkpoints at 3 and 6. */
const HISTORY = [
  `CREATE TABLE t (id BIGINT, v STRING, _source_file STRING, _ingested_at TIMESTAMP) TBLPROPERTIES (${NO_RETENTION},
    'delta.checkpointInterval' = '3', 'delta.enableDeletionVectors' = 'true', 'delta.enableChangeDataFeed' = 'true')`,
  "INSERT INTO t (id, v) SELECT range, 'old' FROM range(100, 200)",
  'INSERT OVERWRITE t (id, v) SELECT range, md5(range::VARCHAR) FROM range(1000, 5000)',
  "INSERT INTO t (id, v) VALUES (1, 'a')",
  "INSERT INTO t (id, v) VALUES (2, 'b')",
  'DELETE FROM t WHERE id = 1000',
  "INSERT INTO t (id, v) VALUES (3, 'c')",
  "UPDATE t SET v = 'new' WHERE id = 1001",
  "INSERT INTO t (id, v) VALUES (4, 'd')",
];

async function history(isLocal: boolean) {
  let skippedMs = 0;
  const runtime = { ...systemRuntime, now: () => Date.now() + skippedMs };
  const store = isLocal ? new FolderStore(temporaryFolder(), runtime) : new MemoryStore(runtime);
  const t = testLake({ runtime, store, hasCommitEvents: true });
  for (const [version, statement] of HISTORY.entries()) {
    await t.lake.sql(statement);
    await t.lake.afterCommit({ schema: 'main', table: 't' }, version);
  }
  const files: Files = new Map();
  for (const { key } of await toArray(store.list('tables/main/t/')))
    files.set(key.slice('tables/main/t/'.length), (await store.get(key))!.bytes);
  const place = (table: string, content: Iterable<[string, Buffer | undefined]>) =>
    Promise.all(
      [...content].map(([key, bytes]) =>
        bytes
          ? store.put(`tables/main/${table}/${key}`, bytes)
          : store.delete([`tables/main/${table}/${key}`]),
      ),
    );
  return { ...t, files, place, pass: (durationMs: number) => void (skippedMs += durationMs) };
}

function actionsOf(files: Files, version: number): any[] {
  return String(files.get(entry(version)))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

function damagesOf(files: Files): Record<string, Damage> {
  const pathOf = (version: number, kind: string) =>
    actionsOf(files, version).find((action) => action[kind])[kind].path as string;
  const [small, twin] = [pathOf(3, 'add'), pathOf(4, 'add')];
  expect(files.get(small)!.length).toBe(files.get(twin)!.length);
  const vectors = [...files.keys()].filter((key) => key.endsWith('.bin'));
  const targets = {
    'the first entry': entry(0),
    'an entry before the checkpoint': entry(4),
    'an entry after it': entry(7),
    'the newest entry': entry(8),
    'the checkpoint': checkpoint(6),
    _last_checkpoint: HINT,
    'a small data file': small,
    'a large data file': pathOf(2, 'add'),
    'the live deletion vector': vectors.toSorted((a, b) => files.get(b)!.length - files.get(a)!.length)[0]!,
  };
  const kinds: Record<string, (bytes: Buffer) => Buffer | undefined> = {
    missing: () => undefined,
    empty: () => Buffer.alloc(0),
    'cut short': (bytes) => bytes.subarray(0, -7),
    zeros: (bytes) => Buffer.alloc(bytes.length),
  };
  const damages: Record<string, Damage> = {};
  for (const [target, key] of Object.entries(targets))
    for (const [kind, spoil] of Object.entries(kinds))
      damages[`${target} is ${kind}`] = { [key]: spoil(files.get(key)!) };
  // These leave a log that is sound as far as Delta can tell.
  for (const target of ['the first entry', 'the newest entry', '_last_checkpoint'])
    delete damages[`${target} is missing`];
  const lessLastLine = (key: string) =>
    files.get(key)!.subarray(0, files.get(key)!.lastIndexOf('\n', -2) + 1);
  for (const version of [4, 7, 8])
    damages[`entry ${version} is cut at a line's end`] = { [entry(version)]: lessLastLine(entry(version)) };
  const gone = (...keys: string[]) => Object.fromEntries(keys.map((key) => [key, undefined]));
  return {
    ...damages,
    'the first entry is missing, and no checkpoint stands in': gone(
      entry(0),
      checkpoint(3),
      checkpoint(6),
      HINT,
    ),
    'the end is missing, and _last_checkpoint tells': gone(entry(6), entry(7), entry(8), checkpoint(6)),
    'an action is garbled': {
      [entry(7)]: Buffer.from(String(files.get(entry(7))).replace('"remove":{"path"', '"remove":{"pat?"')),
    },
    'the checkpoint is an older one': { [checkpoint(6)]: files.get(checkpoint(3)) },
    'a data file is another of its size': { [small]: files.get(twin) },
    'a large data file is a small one': { [pathOf(2, 'add')]: files.get(twin) },
    'a change file is empty': { [pathOf(7, 'cdc')]: Buffer.alloc(0) },
    'a file of an older version is another': { [pathOf(1, 'add')]: files.get(twin) },
  };
}

const digest = (from: string) => `SELECT count(*) AS n, sum(hash(id, v))::VARCHAR AS hash FROM ${from}`;

const SETTINGS = [
  { place: 'a folder, cold', isLocal: true, isWarm: false },
  { place: 'a folder, warm', isLocal: true, isWarm: true },
  { place: 'a bucket, cold', isLocal: false, isWarm: false },
].map((setting, turn) => ({ ...setting, turn }));

describe.each(SETTINGS)('in $place', ({ isLocal, isWarm, turn }) => {
  test('damage gives the right rows or a named error, check finds it, and vacuum adds none', async () => {
    const t = await history(isLocal);
    const timeOf = (version: number) =>
      new Date(actionsOf(t.files, version)[0].commitInfo.timestamp).toISOString();
    const reads = (table: string) => [
      digest(table),
      `SELECT count(*) AS n FROM ${table}`,
      digest(`${table} VERSION AS OF 1`),
      digest(`${table} TIMESTAMP AS OF '${timeOf(4)}'`),
      digest(`table_changes('${table}', 3)`),
    ];
    const outcome = (sql: string) =>
      t.rows(sql).catch((error: unknown) => {
        if (hasCode(error, 'damaged_table', 'version_not_found')) return 'refused';
        return String(error);
      });
    const right = await Promise.all(reads('t').map(outcome));
    expect(right[1]).toEqual([{ n: 4003 }]);

    const damages = Object.entries(damagesOf(t.files));
    for (const [index, [name, damage]] of damages.entries()) {
      // The settings take turns, unless more cases are asked for.
      if (THOROUGHNESS === 1 && index % SETTINGS.length !== turn) continue;
      const table = `case_${index}`;
      await t.place(table, t.files);
      if (isWarm) await t.rows(digest(table));
      await t.place(table, Object.entries(damage));
      t.pass(3 * 86_400_000);
      for (const [at, sql] of reads(table).entries())
        expect.soft([right[at], 'refused'], `${name}: ${sql}`).toContainEqual(await outcome(sql));
      expect.soft((await t.lake.check(table))[0]?.faults, name).not.toEqual([]);

      if (THOROUGHNESS === 1 && index % 2 === 0) continue;
      // Whatever these do, putting the damaged files back must then give the same rows.
      for (const sql of [`UPDATE ${table} SET v = v WHERE id < 1005`, `OPTIMIZE ${table}`, `VACUUM ${table}`])
        expect
          .soft(await outcome(sql), `${name}: ${sql}`)
          .toSatisfy((answer) => answer === 'refused' || Array.isArray(answer));
      await t.place(
        table,
        Object.keys(damage).map((key) => [key, t.files.get(key)]),
      );
      t.pass(2000);
      expect.soft(await outcome(digest(table)), `${name}, once mended`).toEqual(right[0]);
    }
  });
});

test('vacuum keeps the files that a lost one was made from, and a restore brings the rows back', async () => {
  const t = await history(true);
  await t.lake.sql('OPTIMIZE t');
  const packed = t.store.list('tables/main/t/');
  await t.store.delete(
    (await toArray(packed))
      .map(({ key }) => key)
      .filter((key) => key.includes('/part-') && !t.files.has(key.slice(14))),
  );
  t.pass(3 * 86_400_000);
  await expect(t.lake.sql('VACUUM t')).rejects.toThrow(/VACUUM deleted nothing.*part-.* is missing/);
  await t.lake.sql('RESTORE TABLE t TO VERSION AS OF 8');
  expect(await t.column('SELECT count(*) FROM t')).toEqual([4003]);
});

test('a receipt tells of a lost newest entry, also once another commit has taken its place', async () => {
  const first = await history(true);
  await first.load('t/a.csv', 'id,v\n5,e\n');
  await first.place('t', [[entry(9), undefined]]);
  await expect(first.lake.sql('FROM t')).rejects.toThrow(
    /0009.json is missing, though it had reached version 9/,
  );

  const { lake } = testLake({ store: first.store });
  expect((await lake.check('t'))[0]?.faults).toEqual([
    expect.stringMatching(/0009.json is missing: the receipt of t\/a.csv/),
  ]);
  await expect(lake.sql('VACUUM t')).rejects.toMatchObject({ code: 'damaged_table' });
  await lake.sql("INSERT INTO t (id, v) VALUES (6, 'f')");
  expect((await lake.check('t'))[0]?.faults).toEqual([
    expect.stringMatching(/The rows of t\/a.csv are lost/),
  ]);
});

test('a changed byte in a large file is found by check, and is not packed into a new file', async () => {
  const t = await history(true);
  const { path } = actionsOf(t.files, 2).find(({ add }) => add).add;
  const bytes = Buffer.from(t.files.get(path)!);
  bytes[bytes.length >> 1]! ^= 1;
  await t.place('t', [[path, bytes]]);
  expect((await t.lake.check('t'))[0]?.faults).toEqual([expect.stringContaining('does not hold the bytes')]);
  await expect(t.lake.sql('OPTIMIZE t')).rejects.toMatchObject({ code: 'damaged_table' });
});

test('a missing change file is a fault for as long as the table keeps its past', async () => {
  const t = await history(true);
  await t.place('t', [[actionsOf(t.files, 7).find(({ cdc }) => cdc).cdc.path, undefined]]);
  t.pass(1000);
  expect((await t.lake.check('t'))[0]?.faults).toEqual([]);
  await t.lake.sql("ALTER TABLE t UNSET TBLPROPERTIES ('delta.deletedFileRetentionDuration')");
  expect((await t.lake.check('t'))[0]?.faults).toEqual([expect.stringMatching(/_change_data.* is missing/)]);
});

test('a process that holds a version builds nothing on an entry that was emptied since', async () => {
  const t = await history(true);
  await t.lake.sql('FROM t LIMIT 1');
  await t.place('t', [[entry(7), Buffer.alloc(0)]]);
  await expect(t.lake.sql("INSERT INTO t (id, v) VALUES (5, 'e'); OPTIMIZE t")).rejects.toMatchObject({
    code: 'damaged_table',
  });
});
