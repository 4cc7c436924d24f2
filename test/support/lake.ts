import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { types } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { hasCode, messageOf } from '../../lib/base/errors.ts';
import { DEFAULT_LIMITS, type Limits } from '../../lib/base/limits.ts';
import { type Runtime, systemRuntime } from '../../lib/base/runtime.ts';
import type { LakeParts } from '../../lib/lake/lake-parts.ts';
import { Lake } from '../../lib/lake/lake.ts';
import { storesIn } from '../../lib/storage/lake-storage.ts';
import type { CommitLock } from '../../lib/storage/commit-lock.ts';
import { localElsewhere } from '../../lib/storage/elsewhere.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'silt-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function writeFiles(folder: string, files: Record<string, string | Uint8Array>) {
  return Object.entries(files).map(([name, content]) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  });
}

interface Setup {
  store?: ObjectStore;
  folder?: string;
  limits?: Partial<Limits>;
  runtime?: Runtime;
  lock?: CommitLock;
  hasCommitEvents?: boolean;
  startJob?: LakeParts['startJob'];
  startTimer?: LakeParts['startTimer'];
  onTestFailure?: LakeParts['onTestFailure'];
  onJobFailure?: LakeParts['onJobFailure'];
  gluePrefix?: string;
  athenaWorkGroup?: string;
  landing?: ObjectStore;
}

/** A plan of a lake's own dump has nothing to do. Only a lake that the test has broken may fail to be dumped. */
async function expectDumpToMatch(stores: LakeParts['stores'], runtime: Runtime, hasFaults: boolean) {
  const lake = new Lake({
    stores,
    runtime,
    limits: DEFAULT_LIMITS,
    scratchFolder: tmpdir(),
    onWarning: () => undefined,
  });
  try {
    const dump = await lake.definitions.dump().catch((error: unknown) => {
      const isBroken =
        hasCode(error, 'damaged_table', 'storage_failed') || messageOf(error).includes('newer Siltlake');
      if (!hasFaults && !isBroken) throw error;
      console.warn(`The lake of "${expect.getState().currentTestName}" was not dumped: ${messageOf(error)}`);
    });
    if (dump) expect((await lake.definitions.plan(dump.files, { name: 'its own dump' })).changes).toEqual([]);
    const unprintable = dump?.notes.filter(
      (note) => /no statement can make it/.test(note) && !/as Spark does/.test(note),
    );
    expect(unprintable ?? []).toEqual([]);
  } finally {
    await lake.close();
  }
}

/** A lake in a fresh folder, or in `store`, that is closed when the test ends. */
export function testLake({
  folder = temporaryFolder(),
  runtime = systemRuntime,
  store = new FolderStore(folder, runtime),
  limits,
  lock,
  hasCommitEvents,
  startJob,
  gluePrefix,
  landing,
  ...parts
}: Setup = {}) {
  const warnings: string[] = [];
  const stores = { ...storesIn(store, localElsewhere(runtime)), lock, ...(landing && { landing }) };
  const lake = new Lake({
    ...parts,
    stores,
    runtime,
    limits: { ...DEFAULT_LIMITS, ...limits },
    hasCommitEvents,
    startJob,
    gluePrefix,
    scratchFolder: tmpdir(),
    onWarning: (text) => warnings.push(text),
  });
  // These hooks run last to first, so the lake has finished its work when it is dumped.
  if (process.env.SILT_CHECK_DUMPS)
    onTestFinished(() => expectDumpToMatch(stores, runtime, types.isProxy(store)));
  onTestFinished(() => lake.close());

  /** Rows as JSON has them, so that a long is a plain number. */
  const rows = async (sql: string): Promise<any[]> => JSON.parse(await text(sql, 'json')).rows;
  const text = async (sql: string, format: 'json' | 'jsonl' | 'csv') => {
    const chunks = [];
    for await (const chunk of (await lake.sqlAs(format, sql)).read()) chunks.push(chunk);
    return Buffer.concat(chunks).toString();
  };
  /** Puts files in landing, and loads them as one arrival. */
  const dropAll = async (files: Record<string, string | Uint8Array>) => {
    for (const [key, content] of Object.entries(files)) await stores.landing.put(key, Buffer.from(content));
    const objects = await Promise.all(Object.keys(files).map((key) => stores.landing.head(key)));
    const { receipts, failures } = await lake.files.land(objects.filter((object) => object !== undefined));
    if (failures[0]) throw failures[0].error;
    return receipts;
  };
  const drop = async (key: string, content: string | Uint8Array) => (await dropAll({ [key]: content }))[0]!;
  const logFolder = (table: string) => join(folder, 'tables/main', table, '_delta_log');

  return {
    lake,
    folder,
    store,
    stores,
    warnings,
    rows,
    text,
    drop,
    dropAll,
    logFolder,
    /** The first column of a result. */
    column: async (sql: string) => (await rows(sql)).map((row) => Object.values(row)[0]),
    /** A table's rows without their lineage. */
    data: (table = 't') =>
      rows(`SELECT COLUMNS(lambda name: name NOT IN ('_source_file', '_ingested_at')) FROM ${table}`),
    types: async (table = 't') =>
      Object.fromEntries(
        (await lake.table(table).describe()).columns
          .filter(({ name }) => !name.startsWith('_'))
          .map(({ name, type }) => [name, type]),
      ),
    /** Drops a file that must load. */
    async load(key: string, content: string | Uint8Array) {
      const receipt = await drop(key, content);
      expect(receipt.error ?? receipt.status).toBe('committed');
      return receipt;
    },
    /** Uploads a file, which counts even where its path has had those bytes, and loads it. */
    async send(key: string, content: string | Uint8Array) {
      const [table = '', ...name] = key.split('/');
      const file = await lake.transfers.receive(table, name.join('/'), Buffer.from(content));
      const { receipts, failures } = await lake.files.land([(await stores.landing.head(file))!]);
      if (failures[0]) throw failures[0].error;
      return receipts[0]!;
    },
    /** Drops a file that must be rejected, and returns why. */
    async rejection(key: string, content: string | Uint8Array) {
      const receipt = await drop(key, content);
      expect(receipt.status).toBe('rejected');
      return receipt.error!;
    },
    set: (name: string, value: string, table = 't') =>
      lake.sql(
        `CREATE TABLE IF NOT EXISTS ${table}; ALTER TABLE ${table} SET TBLPROPERTIES ('silt.ingest.${name}' = '${value}')`,
      ),
    logNames: (table = 't') => readdirSync(logFolder(table)).toSorted(),
    actions: (version: number, table = 't'): any[] =>
      readFileSync(join(logFolder(table), `${String(version).padStart(20, '0')}.json`), 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
  };
}
