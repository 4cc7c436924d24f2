import { fileUrl, locate } from './file-urls.ts';
import { loadMasks } from './row-masks.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, messageOf, SiltError } from '../base/errors.ts';
import { fileListLiteral } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import { readCheckpointHead } from '../log/checkpoint-head.ts';
import { decodedPath, liveFiles } from '../log/file-list.ts';
import { completeCheckpoints, listLog } from '../log/segment.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { assertReadable } from '../protocol/features.ts';
import { commitName, LOG_FOLDER } from '../protocol/log-files.ts';
import { Receipts } from '../receipts/receipts.ts';
import { missingFiles } from './stored-files.ts';
import { latestOf, type Table } from './table.ts';

const FILES_PER_PAGE = 1000;

/** Runs one check, and turns a failure that is about the table into a fault. */
async function faultsOf(check: () => Promise<string[]>, subject = ''): Promise<string[]> {
  try {
    return await check();
  } catch (error) {
    if (error instanceof SiltError && error.kind === 'transient') throw error;
    return [subject + messageOf(error)];
  }
}

async function logFaults({ log }: Table): Promise<string[]> {
  const files = await listLog(log.store, 0);
  const commits = files.filter(({ kind }) => kind === 'commit');
  const gaps = commits.flatMap(({ version }, index) => {
    const expected = (commits[index - 1]?.version ?? version - 1) + 1;
    return version === expected ? [] : [`The log entry ${commitName(expected)} is missing.`];
  });
  const entries = await inParallel(commits, ({ version }) =>
    faultsOf(
      async () => {
        const lines =
          (await log.store.get(LOG_FOLDER + commitName(version)))?.bytes.toString().split('\n') ?? [];
        for (const line of lines) if (line.trim() !== '') JSON.parse(line);
        await log.readCommit(version);
        return [];
      },
      `The log entry ${commitName(version)} cannot be read: `,
    ),
  );
  const parts = completeCheckpoints(files).flatMap((checkpoint) => checkpoint.parts);
  const checkpoints = await inParallel(parts, (part) =>
    faultsOf(
      () => readCheckpointHead(log.store, part).then(() => []),
      `The checkpoint ${part.key} cannot be read: `,
    ),
  );
  return [...gaps, ...entries.flat(), ...checkpoints.flat()];
}

/** Decodes every value of a file, and counts its rows against the log. */
async function contentFaults(
  session: Session,
  snapshot: Snapshot,
  file: { key: string; url: string; size: number; records: bigint | null },
): Promise<string[]> {
  const { store, key } = await locate(snapshot, file.url);
  const path = await session.localPath(store, { key, size: file.size });
  const { rows } = await session.row<{ rows: bigint }>(
    `SELECT count(*) AS "rows", max(hash(*COLUMNS(*))) FROM read_parquet(${fileListLiteral([path])}, hive_partitioning = false)`,
  );
  return rows === (file.records ?? rows)
    ? []
    : [`The data file ${file.key} holds ${rows} rows, but the log says ${file.records}.`];
}

async function dataFaults(
  table: Table,
  session: Session,
  snapshot: Snapshot,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  const missing = await missingFiles(session, snapshot);
  const faults = missing.map(({ key, size, storedSize }) =>
    storedSize === null
      ? `The data file ${key} is missing.`
      : `The data file ${key} has ${storedSize} bytes, but the log says ${size}.`,
  );
  const skipped = new Set(missing.map(({ key }) => key));
  const list = session.newName('files');
  await session.run(`CREATE TEMP TABLE ${list} AS
    SELECT ${decodedPath('path')} AS key, ${fileUrl(snapshot, 'path')} AS url, size::DOUBLE AS size, try((stats ->> 'numRecords')::BIGINT) AS records FROM ${await liveFiles(session, snapshot)}`);
  for (let offset = 0, isFull = true; isFull; offset += FILES_PER_PAGE) {
    const page = await session.rows<Parameters<typeof contentFaults>[2]>(
      `FROM ${list} LIMIT ${FILES_PER_PAGE} OFFSET ${offset}`,
    );
    for (const file of page.filter(({ key }) => !skipped.has(key))) {
      const check = (): Promise<string[]> =>
        table.engine.withSession(signal, (inner) => contentFaults(inner, snapshot, file));
      faults.push(...(await faultsOf(check, `The data file ${file.key} cannot be read: `)));
    }
    isFull = page.length === FILES_PER_PAGE;
  }
  const vectors = session.newName('vectors');
  await session.run(
    `SET VARIABLE ${vectors} = (SELECT coalesce(list(deletionVector), []) FROM ${await liveFiles(session, snapshot)} WHERE deletionVector IS NOT NULL)`,
  );
  return [
    ...faults,
    ...(await faultsOf(() => loadMasks(session, snapshot, `getvariable('${vectors}')`).then(() => []))),
  ];
}

/** Reads the whole log, the receipts and every live file. Each fault is one sentence. */
export async function checkTable(table: Table, signal?: AbortSignal): Promise<string[]> {
  const inPlace = table.location === undefined ? [] : await faultsOf(() => latestOf(table).then(() => []));
  if (inPlace.length > 0) return inPlace;
  const inLog = await logFaults(table);
  const inTable = await faultsOf(async () => {
    const snapshot = await table.log.latest({ withNewestCheckpoint: true }).catch((error: unknown) => {
      if (inLog.length === 0 || !hasCode(error, 'damaged_table')) throw error;
    });
    if (!snapshot) return [];
    assertReadable(table.name, snapshot);
    const inReceipts = await faultsOf(() =>
      new Receipts(table.log, table.runtime, snapshot.version, 'files').list().then(() => []),
    );
    return [
      ...inReceipts,
      ...(await table.engine.withSession(signal, (session) => dataFaults(table, session, snapshot, signal))),
    ];
  });
  return [...inLog, ...inTable];
}
