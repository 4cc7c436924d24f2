// Reads the Parquet footers of files that are to be handed out, for their columns and row counts.
import { present, batchesOf } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { fileListLiteral } from '../base/quote.ts';
import { isUnreadableFile } from '../engine/failures.ts';
import type { Session } from '../engine/session.ts';
import type { Column } from '../engine/types.ts';
import { damaged, type Snapshot } from '../log/snapshot.ts';
import { isReadInPlace } from '../storage/folder-or-bucket.ts';
import { assertAsLogged } from '../table/scan/chosen-files.ts';
import { fetched } from '../table/scan/local-paths.ts';
import type { FilePart } from './parts.ts';

const BATCH = 256;

export interface Footer {
  columns: Column[];
  /** The same for files with the same schema. */
  layout: string;
  /** Every column is optional and every time is in microseconds, so that Arrow sees the same types as in a copy. */
  isUsual: boolean;
}

async function localPaths(
  session: Session,
  snapshot: Snapshot,
  parts: readonly FilePart[],
): Promise<string[]> {
  const paths = await fetched(session, snapshot, parts, []);
  const [sizes, checksums] = [parts.map(({ size }) => size), parts.map(({ checksum }) => checksum)];
  if (isReadInPlace(snapshot.store)) await assertAsLogged(session, snapshot, [paths, sizes, checksums]);
  return paths;
}

/** Reads only the files' footers, a batch at a time. `read` gives its findings by local path. */
async function fromFooters<T>(
  session: Session,
  snapshot: Snapshot,
  parts: readonly FilePart[],
  read: (files: string) => Promise<Map<string, T>>,
): Promise<T[]> {
  const found: T[] = [];
  for (const batch of batchesOf(parts, BATCH)) {
    await session.step(async () => {
      const paths = await localPaths(session, snapshot, batch);
      const byPath = await read(fileListLiteral([...new Set(paths)])).catch((error: unknown) => {
        throw isUnreadableFile(error) ? damaged(snapshot.name, error.message, error) : error;
      });
      found.push(...paths.map((path) => present(byPath.get(path))));
    });
  }
  return found;
}

export function footersOf(
  session: Session,
  snapshot: Snapshot,
  parts: readonly FilePart[],
): Promise<Footer[]> {
  return fromFooters(session, snapshot, parts, async (files) => {
    const layouts = await session.rows<Omit<Footer, 'columns'> & { paths: string[] }>(`
      SELECT list(file_name) AS paths, md5(layout::VARCHAR) AS layout, bool_and(isUsual) AS isUsual FROM (
        SELECT file_name,
          list(concat_ws('/', name, type, repetition_type, num_children, converted_type, logical_type, duckdb_type) ORDER BY column_id) AS layout,
          NOT bool_or(column_id > 0 AND (repetition_type = 'REQUIRED' AND (name <> 'key' OR above <> 'REPEATED') OR converted_type = 'TIMESTAMP_MILLIS') IS TRUE) AS isUsual
        FROM (SELECT *, lag(repetition_type) OVER (PARTITION BY file_name ORDER BY column_id) AS above FROM parquet_schema(${files}))
        GROUP BY file_name)
      GROUP BY layout`);
    const footers = new Map<string, Footer>();
    for (const { paths, ...footer } of layouts) {
      const { columns } = await session.relation(
        `FROM read_parquet(${fileListLiteral(paths.slice(0, 1))}, hive_partitioning = false)`,
      );
      for (const path of paths) footers.set(path, { ...footer, columns });
    }
    return footers;
  });
}

/** How many rows each part has. One that the log does not count is counted in its file. */
export async function rowCounts(
  session: Session,
  snapshot: Snapshot,
  parts: readonly FilePart[],
): Promise<number[]> {
  const uncounted = parts.filter(({ rows, isWhole }) => rows === null && isWhole);
  const counts = await fromFooters(session, snapshot, uncounted, async (files) => {
    const rows = await session.rows<{ path: string; count: number }>(
      `SELECT file_name AS path, num_rows::DOUBLE AS count FROM parquet_file_metadata(${files})`,
    );
    return new Map(rows.map(({ path, count }) => [path, count]));
  });
  const counted = new Map(uncounted.map((part, index) => [part, counts[index]]));
  const count = async (part: FilePart): Promise<number> => await session.countRows((await part.read()).sql);
  return inParallel(
    parts,
    async (part) => part.rows ?? counted.get(part) ?? session.step(() => count(part)),
    1,
  );
}
