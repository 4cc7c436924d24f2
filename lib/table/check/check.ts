import { hasCode } from '../../base/errors.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { decodedPath, liveFiles } from '../../log/file-list.ts';
import { completeCheckpoints, listLog } from '../../log/segment.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { CHECKSUM_TAG } from '../../protocol/actions.ts';
import { assertReadable } from '../../protocol/features.ts';
import { checksumOf, OTHER_BYTES } from '../../storage/folder/file-identity.ts';
import { fileUrl, locate } from '../scan/file-urls.ts';
import {
  checkpointFaults,
  entryFaults,
  faultsOf,
  hintFaults,
  lostEndFaults,
  lostLoadFaults,
} from './log-faults.ts';
import { pastFaults } from './past-faults.ts';
import { loadMasks } from '../scan/row-masks.ts';
import { missingFiles } from './stored-files.ts';
import { latestOf, type Table } from '../table.ts';

const FILES_PER_PAGE = 1000;

/** Decodes every value of a file, and counts its rows against the log. */
async function contentFaults(
  session: Session,
  snapshot: Snapshot,
  file: { key: string; url: string; size: number; records: bigint | null; checksum: string | null },
): Promise<string[]> {
  const { store, key } = await locate(snapshot, file.url);
  const path = await session.localPath(store, { key, size: file.size });
  if (file.checksum && (await checksumOf(path, file.size)) !== file.checksum)
    return [`The data file ${file.key} ${OTHER_BYTES}.`];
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
  const files = await liveFiles(session, snapshot);
  const list = session.newName('files');
  await session.run(`CREATE TEMP TABLE ${list} AS
    SELECT ${decodedPath('path')} AS key, ${await fileUrl(session, snapshot, files)} AS url, size::DOUBLE AS size, try((stats ->> 'numRecords')::BIGINT) AS records,
      tags[${literal(CHECKSUM_TAG)}] AS checksum FROM ${files}`);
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
  const inPlace =
    table.location === undefined && !table.fault ? [] : await faultsOf(() => latestOf(table).then(() => []));
  if (inPlace.length > 0) return inPlace;
  const parts = completeCheckpoints(await listLog(table.log.store, 0)).flatMap(
    (checkpoint) => checkpoint.parts,
  );
  const inLog = [...(await entryFaults(table, 0, true)), ...(await checkpointFaults(table, parts))];
  const inTable = await faultsOf(async () => {
    const snapshot = await table.log.latest({ withNewestCheckpoint: true }).catch((error: unknown) => {
      if (inLog.length === 0 || !hasCode(error, 'damaged_table')) throw error;
    });
    if (!snapshot) return [];
    assertReadable(table.name, snapshot);
    return [
      ...(await faultsOf(async () => [
        ...(await lostEndFaults(table, snapshot)),
        ...(inLog.length > 0
          ? []
          : [...(await lostLoadFaults(table, snapshot)), ...(await pastFaults(table, snapshot))]),
      ])),
      ...(await table.engine.withSession(signal, (session) => dataFaults(table, session, snapshot, signal))),
    ];
  });
  return [...inLog, ...inTable, ...(await hintFaults(table))];
}
