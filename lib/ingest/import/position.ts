// Where a cursor stands: its value, and which rows with that value are in. It is a table property, so it commits
// with the rows, and RESTORE, REPLACE and CLONE do to it what they do to them.
import { readFile, stat, writeFile } from 'node:fs/promises';
import { shown, SiltError } from '../../base/errors.ts';
import { sha256, sha256OfFile } from '../../base/hash.ts';
import { DAY_MS } from '../../base/limits.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { setting } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { deletedFileRetentionMs } from '../../protocol/properties/properties.ts';
import type { Table } from '../../table/table.ts';
import { EdgeBits, type Extracted } from './extract.ts';
import { spooledLines } from './spool.ts';

export const POSITIONS = 'silt.import.';
const FOLDER = '_silt/imports/';
const INLINE_TIES_BYTES = 2048;

export interface ImportPosition {
  value: string;
  /** What the hashes cover. */
  columns: string[];
  key: string[];
  /** A line for each row at `value`: the hash of its primary key, and that of its columns. */
  ties?: string;
  /** In place of many, the object that holds them. */
  tiesKey?: string;
}

export function positionProperty(database: string, from: string, cursor: string): string {
  return POSITIONS + sha256(JSON.stringify([database, from.trim(), cursor.toLowerCase()])).slice(0, 16);
}

function hashOf({ columns }: Extracted, names: readonly string[]): string {
  const cells = names.map((name) => {
    const index = columns.findIndex((column) => column.name === name);
    return index < 0 ? 'NULL' : `c${index}`;
  });
  return `md5(to_json([${cells.join(', ')}]::VARCHAR[]))[:16]`;
}

/** The position after these rows. Many ties are stored beside the log now, and count once a commit names them. */
export async function positionAfter(
  session: Session,
  table: Table,
  rows: Extracted,
  value: string,
): Promise<ImportPosition> {
  const columns = rows.columns.map(({ name }) => name);
  const key = rows.columns.filter(({ isPrimaryKey }) => isPrimaryKey).map(({ name }) => name);
  const path = session.newPath();
  await session.run(`COPY (SELECT ${hashOf(rows, key)}, ${hashOf(rows, columns)} FROM ${spooledLines(session, rows)}
    WHERE edge & ${EdgeBits.last} > 0 ORDER BY ALL) TO ${literal(path)} (FORMAT csv, HEADER false)`);
  if ((await stat(path)).size <= INLINE_TIES_BYTES)
    return { value, columns, key, ties: await readFile(path, 'utf8') };
  const tiesKey = FOLDER + (await sha256OfFile(path));
  await table.log.store.putFrom(tiesKey, path);
  return { value, columns, key, tiesKey };
}

function undecidable({ value }: ImportPosition, why: string): SiltError {
  return new SiltError(
    'ambiguous_match',
    worded`Of the rows whose cursor is ${shown(value)}, where the last import ended, the new cannot be told from the old: ${why}. Name the columns that identify a row with ${setting('key', 'id')}, or start over with --mode overwrite.`,
  );
}

/** A FROM item like `spooledLines`, less the rows that the last import took. An upsert takes those that changed again. */
export async function newLines(
  session: Session,
  table: Table,
  rows: Extracted,
  position: ImportPosition,
  isUpsert: boolean,
): Promise<string> {
  const lines = spooledLines(session, rows);
  const path = session.newPath();
  if (position.tiesKey === undefined) await writeFile(path, position.ties ?? '');
  else if (!(await table.log.store.download(position.tiesKey, path))) {
    if (isUpsert) return lines;
    throw undecidable(position, 'the list of them is not with this table');
  }
  // Equal rows are numbered, so that a third of them is new where two are in.
  const numbered = (query: string): string =>
    `(SELECT *, row_number() OVER (PARTITION BY hash) AS nth FROM (${query}))`;
  const before =
    numbered(`FROM read_csv(${fileListLiteral([path])}, auto_detect = false, hive_partitioning = false,
    header = false, columns = {id: 'VARCHAR', hash: 'VARCHAR'})`);
  const now = await session.temporary(
    `FROM ${numbered(`SELECT *, ${hashOf(rows, position.key)} AS id, ${hashOf(rows, position.columns)} AS hash
      FROM ${lines} WHERE edge & ${EdgeBits.first} > 0`)}`,
  );
  let fresh = `FROM ${now} ANTI JOIN ${before} AS before USING (hash, nth)`;
  if (!isUpsert) {
    const gone = `FROM ${before} AS before ANTI JOIN ${now} USING (hash, nth)`;
    const hasKey =
      position.key.length > 0 && position.key.every((key) => rows.columns.some(({ name }) => name === key));
    const doubts = await session.rows(`
      SELECT 1 FROM (SELECT id, count(*) AS n FROM (${fresh}) GROUP BY id) AS fresh
      JOIN (SELECT id, count(*) AS n FROM (${gone}) GROUP BY id) AS gone
        ON ${hasKey ? 'fresh.id = gone.id WHERE fresh.n > 1 OR gone.n > 1' : 'true'} LIMIT 1`);
    if (doubts.length > 0) throw undecidable(position, 'some have changed, and no primary key says which');
    fresh = `FROM (${fresh}) AS fresh ANTI JOIN (${gone}) AS gone USING (id)`;
  }
  const ties = await session.temporary(`SELECT * EXCLUDE (id, hash, nth) FROM (${fresh})`);
  return `(FROM ${ties} UNION ALL FROM ${lines} WHERE edge & ${EdgeBits.first} = 0)`;
}

/** Deletes the lists of ties that `base` does not name, once a RESTORE could not reach them either. */
export async function dropOldTies({ log, runtime }: Table, { metadata }: Snapshot): Promise<void> {
  const named = Object.values(metadata.configuration).join();
  const cutoffMs = runtime.now() - Math.max(DAY_MS, deletedFileRetentionMs(metadata.configuration));
  const old: string[] = [];
  for await (const { key, modifiedMs } of log.store.list(FOLDER))
    if (modifiedMs < cutoffMs && !named.includes(key)) old.push(key);
  await log.store.delete(old);
}
