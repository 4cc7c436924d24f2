// The checks that any lake can have. They work from this machine, straight on the lake's storage.
import { statfs } from 'node:fs/promises';
import { resolve } from 'node:path';
import { formatBytes, MIB } from '../../lib/base/limits.ts';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { counted } from '../terminal.ts';
import { type Check, type Verdict, waitFor } from './checkup.ts';
import type { Trial } from './trial.ts';

const LOW_DISK_BYTES = 1024 * MIB;
export const REPORT_IT = 'If that does not explain it, file a bug with this report.';

export function diskCheck({ parts }: Trial): Check {
  return {
    name: 'disk',
    remedy: "Check that the lake's folder, and the one that TMPDIR names, exist and are yours.",
    async run() {
      const folders = [
        ['scratch files', parts.scratchFolder],
        ['the lake', parts.stores.tables.folder && `${parts.stores.tables.folder}/..`],
      ].filter((entry): entry is [string, string] => entry[1] !== undefined);
      const free = await Promise.all(
        folders.map(async ([use, folder]) => {
          const { bavail, bsize } = await statfs(resolve(folder));
          return { use, bytes: bavail * bsize };
        }),
      );
      const detail = `There is ${free.map(({ use, bytes }) => `${formatBytes(bytes)} free for ${use}`).join(', and ')}.`;
      if (free.every(({ bytes }) => bytes >= LOW_DISK_BYTES)) return detail;
      const remedy = 'Free some space. A load needs about three times the size of its file in TMPDIR.';
      return { status: 'warning', detail, remedy };
    },
  };
}

/** Writers agree through conditional writes alone, and some S3 servers and file systems accept them all. */
export function storageCheck({ parts, schema }: Trial): Check {
  return {
    name: 'storage',
    needs: ['permissions'],
    remedy: "Check that you may read, write and delete in the lake's folder or bucket.",
    async run() {
      const { tables } = parts.stores;
      const key = `${schema}/.probe`;
      const racers = ['a', 'b', 'c', 'd'].map((text) => Buffer.from(text));
      const [first, ...others] = (await Promise.all(racers.map((bytes) => tables.create(key, bytes)))).filter(
        (created) => created !== undefined,
      );
      const isSound =
        first &&
        others.length === 0 &&
        (await tables.swap(first, Buffer.from('second'))) &&
        !(await tables.swap(first, Buffer.from('stale')));
      await tables.delete([key]);
      if (isSound) return 'Of racing writers one wins, and a stale writer loses.';
      return {
        status: 'failed',
        detail:
          "The storage does not honour conditional writes, so one writer can overwrite another's commit.",
        remedy: 'Keep the lake on a local disk, or in a store that supports If-None-Match and If-Match.',
      };
    },
  };
}

export function commitCheck({ lake, table, committed, parts }: Trial): Check {
  return {
    name: 'commit',
    needs: ['storage'],
    remedy: `${parts.stores.lock ? 'Check that you may use the lock table, and that' : 'Check that'} DuckDB installed for this machine. ${REPORT_IT}`,
    async run(signal) {
      const sql = `CREATE TABLE ${table} TBLPROPERTIES ('silt.maintain' = 'false')
        AS SELECT 'commit' AS name, false AS is_updated`;
      await lake.sql(sql, { signal });
      committed.push('commit');
      return 'This machine created a table.';
    },
  };
}

/**
 * Has `send` deliver the file `<name>.csv`, and waits for its receipt. Nothing is sent if one of the lake's routes
 * would take the file to a table of the user's.
 */
export async function tryFile(
  { lake, table, committed }: Trial,
  name: string,
  signal: AbortSignal,
  send: () => Promise<unknown>,
): Promise<Verdict | undefined> {
  const file = `${table}/${name}.csv`;
  if ((await lake.transfers.destinationOf(file)) !== table)
    return { status: 'skipped', detail: 'One of your routes would take the file into another table.' };
  await send();
  const isAnswer = (receipt: FileReceipt): boolean => receipt.status !== 'pending';
  const receipt = await waitFor(signal, 'The file is in landing, but nothing has loaded it.', async () =>
    (await lake.files.loads({ table, file })).rows.find(isAnswer),
  );
  if (receipt.status !== 'committed')
    throw new Error(`The file was ${receipt.status}. ${receipt.error ?? ''}`);
  committed.push(name);
  return undefined;
}

export function loadCheck(trial: Trial): Check {
  const { lake, table } = trial;
  return {
    name: 'load',
    needs: ['commit'],
    remedy: `Check that TMPDIR names a folder that you may write to. ${REPORT_IT}`,
    run: async (signal) =>
      (await tryFile(trial, 'load', signal, () =>
        trial.withFile('load', (path) => lake.files.ingest(table, [path], { signal })),
      )) ?? 'A CSV file was loaded. Files in landing/ load only while silt start runs.',
  };
}

/** A write that timed out may have committed all the same, so more rows are no fault, but a doubled one is. */
function assertRows({ committed }: Trial, rows: Record<string, unknown>[]): void {
  const names = rows.map(({ name }) => name);
  if (new Set(names).size < names.length || !committed.every((name) => names.includes(name)))
    throw new Error(`The rows ${committed.join(', ')} were committed, but ${names.join(', ')} came back.`);
}

export function queryCheck(
  trial: Trial,
  query: (sql: string, signal: AbortSignal) => Promise<{ rows: Record<string, unknown>[] }>,
  remedy: string,
): Check {
  return {
    name: 'query',
    needs: ['commit', 'api'],
    remedy,
    async run(signal) {
      assertRows(trial, (await query(`SELECT name FROM ${trial.table}`, signal)).rows);
      return `A query returned the ${counted(trial.committed.length, 'row')} committed so far, each once.`;
    },
  };
}

export function jobCheck(trial: Trial, remedy: string): Check {
  const { lake, table } = trial;
  return {
    name: 'job',
    needs: ['commit'],
    remedy,
    async run(signal) {
      const started = await lake.jobs.sql('json', `UPDATE ${table} SET is_updated = true`);
      if (!('job' in started)) throw new Error('The statement did not become a job.');
      const { status, error, progress } = await lake.jobs.wait(started.job.id, { signal });
      const tasks = progress ? ` It had done ${progress.done} of ${counted(progress.total, 'task')}.` : '';
      if (status !== 'succeeded') throw new Error(error?.detail ?? `The job is ${status}.${tasks}`);
      assertRows(trial, (await lake.sql(`SELECT name FROM ${table} WHERE is_updated`)).rows);
      return 'A stored job ran its tasks, and committed an UPDATE.';
    },
  };
}
