// Describes a table's add actions as Iceberg's data files, with their partition values and bounds.
import { present } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import { hasErrno, messageOf, SiltError } from '../../../base/errors.ts';
import { literal } from '../../../base/quote.ts';
import type { Session } from '../../../engine/session.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { isFloating } from '../../../protocol/schema/schema.ts';
import { rootOf } from '../../../storage/folder-or-bucket.ts';
import { openParquet, type ParquetObject } from '../../../storage/parquet-object.ts';
import { partitionValue } from '../../../values/partition-values.ts';
import { sqlOf } from '../../../values/sql-types.ts';
import { fileUrl, locate } from '../../scan/file-urls.ts';
import { statisticBounds } from '../../scan/skipping.ts';
import { uriOf } from './folder.ts';
import { footerFault } from './footers.ts';
import { type DataFile, MANIFEST_FILES } from './manifest-file.ts';
import type { NameMapping } from './name-mapping.ts';
import { kindsById, type Leaf, type Shape } from './schema.ts';
import { Unpublishable } from './unpublishable.ts';

/** As in Iceberg's own writers, only so many columns get bounds. */
const BOUNDED_COLUMNS = 100;

/** What is learned from the files, besides their entries. */
export interface Findings {
  mapping: NameMapping;
  /** As in the pointer: each folder that a shallow clone borrows files from. */
  borrowed?: Map<string, string>;
}

interface LoggedFile {
  path: string;
  url: string;
  size: bigint;
  partition: (string | null)[];
  lows: (string | null)[];
  highs: (string | null)[];
  nulls: (string | null)[];
}

/** SQL for the columns `lows`, `highs` and `nulls`, from the `parsed` statistics. It trusts what our own scans do. */
function boundColumns(leaves: Leaf[]): string {
  const parts = leaves.map(({ path, primitive }) => {
    const statistic = (section: string): string =>
      `parsed.${section}${path.map(({ name }) => `[${literal(name)}]`).join('')}`;
    const leaf = present(path.at(-1));
    const { low, high } = statisticBounds(leaf, statistic);
    const text = (bound: string): string =>
      `try(${primitive.toText(`TRY_CAST(${bound} AS ${sqlOf(leaf.type)})`)})`;
    return {
      lows: text(low),
      highs: text(high),
      nulls: `TRY_CAST(${statistic('nullCount')} AS BIGINT)::VARCHAR`,
    };
  });
  return (['lows', 'highs', 'nulls'] as const)
    .map((name) => `[${parts.map((part) => part[name]).join(', ')}]::VARCHAR[] AS ${name}`)
    .join(', ');
}

/** SQL that parses `stats`. With a DECIMAL in the shape, DuckDB hands over each number's own digits. */
function parsedStatistics(leaves: Leaf[]): string {
  type Tree = { [name: string]: Tree | string };
  const wanted: Tree = Object.create(null) as Tree;
  for (const { path } of leaves) {
    const parent = path
      .slice(0, -1)
      .reduce((tree, { name }) => (tree[name] ??= Object.create(null)) as Tree, wanted);
    parent[present(path.at(-1)).name] = 'VARCHAR';
  }
  const sections = leaves.length > 0 && { minValues: wanted, maxValues: wanted, nullCount: wanted };
  return `try(json_transform(stats, ${literal(JSON.stringify({ numRecords: 'DECIMAL(38,0)', ...sections }))}))`;
}

function describe(file: LoggedFile, rows: bigint, { partitions }: Shape, leaves: Leaf[]): DataFile {
  const partition = partitions.map(({ primitive }, index) => {
    const text = file.partition[index] ?? null;
    return [`p${index}`, text === null ? null : primitive.parse(text)];
  });
  const described: DataFile = {
    content: 0,
    file_path: uriOf(file.url),
    file_format: 'PARQUET',
    partition: Object.fromEntries(partition) as DataFile['partition'],
    record_count: rows,
    file_size_in_bytes: file.size,
    value_counts: [],
    null_value_counts: [],
    lower_bounds: [],
    upper_bounds: [],
  };
  for (const [index, { id: key, path, primitive }] of leaves.entries()) {
    const [low = null, high = null, nulls = null] = [file.lows[index], file.highs[index], file.nulls[index]];
    if (nulls !== null) {
      described.value_counts.push({ key, value: rows });
      described.null_value_counts.push({ key, value: BigInt(nulls) });
    }
    if (low === null || high === null) continue;
    let [lower, upper] = [primitive.parse(low), primitive.parse(high)];
    if (Number.isNaN(lower) || Number.isNaN(upper)) continue;
    // The log does not tell the two zeros apart.
    if (isFloating(present(path.at(-1)).type)) [lower, upper] = [lower || -0, upper || 0];
    described.lower_bounds.push({ key, value: primitive.toBytes(lower) });
    described.upper_bounds.push({ key, value: primitive.toBytes(upper) });
  }
  return described;
}

/** Spark writes timestamps as INT96 by default. Readers built on Arrow take those as nanoseconds, which wrap around. */
function int96Fault(
  { schema }: ParquetObject['metadata'],
  file: LoggedFile,
  leaves: Leaf[],
): string | undefined {
  if (!schema.some(({ type }) => type === 'INT96')) return undefined;
  const isFar = (micros: string | null | undefined): boolean =>
    Math.abs(Number(micros ?? 0)) * 1000 >= 2 ** 63;
  const hasFar = leaves.some(
    ({ primitive }, index) =>
      primitive.name === 'timestamptz' && [file.lows[index], file.highs[index]].some(isFar),
  );
  return hasFar ? 'holds INT96 timestamps outside the years 1678 to 2261' : undefined;
}

async function footerOf(
  snapshot: Snapshot,
  { path, url, size }: LoggedFile,
): Promise<ParquetObject['metadata']> {
  try {
    const { store, key } = await locate(snapshot, url);
    return (await openParquet(store, { key, size: Number(size) })).metadata;
  } catch (error) {
    // An outage says nothing of the file.
    const isOutage = error instanceof SiltError ? error.kind === 'transient' : 'errno' in Object(error);
    if (isOutage && !hasErrno(error, 'ENOENT')) throw error;
    throw new Unpublishable(`its data file ${path} cannot be read: ${messageOf(error)}`, path);
  }
}

/** Yields the files of `adds`, a FROM item like `liveFiles`, a manifest's worth at a time. Each footer is checked. */
export async function* dataFiles(
  session: Session,
  snapshot: Snapshot,
  adds: string,
  shape: Shape,
  { mapping, borrowed }: Findings,
): AsyncGenerator<DataFile[]> {
  const [masked] = await session.rows<{ path: string }>(
    `SELECT path FROM ${adds} WHERE deletionVector.storageType IS NOT NULL LIMIT 1`,
  );
  if (masked)
    throw new Unpublishable(
      "its files hold rows that deletion vectors hide. Set 'delta.enableDeletionVectors' to 'false', and OPTIMIZE it.",
      masked.path,
    );
  const leaves = shape.leaves.slice(0, BOUNDED_COLUMNS);
  const partition = shape.partitions.map(({ path, primitive }) =>
    primitive.toText(partitionValue(present(path[0]))),
  );
  const expected = { kinds: kindsById(shape.schema), mapping, isById: shape.isById };
  // In the order of their paths, the files of a partition come to lie in few manifests.
  const sorted = await session.temporary(
    `SELECT *, ${await fileUrl(session, snapshot, adds)} AS url, row_number() OVER (ORDER BY path) AS position FROM ${adds}`,
  );
  for (let done = 0; ; done += MANIFEST_FILES) {
    const files = await session.rows<LoggedFile>(`
      SELECT path, url, size, [${partition.join(', ')}]::VARCHAR[] AS partition, ${boundColumns(leaves)}
      FROM (SELECT *, ${parsedStatistics(leaves)} AS parsed FROM ${sorted} WHERE position BETWEEN ${done + 1} AND ${done + MANIFEST_FILES})
      ORDER BY position`);
    yield await inParallel(files, async (file) => {
      if (!file.url.startsWith(rootOf(snapshot.store)))
        borrowed?.set(file.url.replace(/(\/[^/=]+=[^/]*)*\/[^/]*$/, '/'), file.path);
      const footer = await footerOf(snapshot, file);
      const fault = footerFault(footer.schema, expected) ?? int96Fault(footer, file, leaves);
      if (fault === undefined) return describe(file, footer.num_rows, shape, leaves);
      throw new Unpublishable(
        `its data file ${file.path} ${fault}. Write the files anew with INSERT OVERWRITE ${snapshot.name} SELECT * FROM ${snapshot.name}.`,
        file.path,
      );
    });
    if (files.length < MANIFEST_FILES) return;
  }
}
