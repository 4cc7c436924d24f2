// Writes the live rows of some files of one partition anew.
import { present, sum } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import { findField, struct, type StructType } from '../../protocol/schema/schema.ts';
import { assertCopiable } from '../../table/write/copiable.ts';
import { recordsOf } from '../../table/commit/file-actions.ts';
import type { OrderColumn } from '../../table/schema/order-columns.ts';
import { numberedColumns } from '../../table/rows/partial-edit.ts';
import { scan } from '../../table/scan/scan.ts';
import { type WriteLayout, type StagedFile, writeFiles } from '../../table/write/write.ts';
import { partitionFields } from '../../values/partition-values.ts';
import { member, sqlOf } from '../../values/sql-types.ts';
import { prunedValue } from '../purge/fields.ts';
import { trackedRows, trackingFields } from './row-ids.ts';
import { zOrder } from './z-order.ts';

/** A file's size without the rows that its deletion vector hides. */
export function liveBytes(file: Add): number {
  return (
    file.size *
    (1 - Number(file.deletionVector?.cardinality ?? 0) / (recordsOf(file) || Number.POSITIVE_INFINITY))
  );
}

/** The table as one partition's files hold it. */
function withoutPartitions(snapshot: Snapshot, hasAllStatistics: boolean): Definition {
  const { protocol, metadata } = snapshot;
  const partitions = partitionFields(snapshot);
  const configuration = {
    ...metadata.configuration,
    ...(hasAllStatistics && { 'delta.dataSkippingNumIndexedCols': '-1' }),
  };
  return {
    protocol,
    metadata: { ...metadata, partitionColumns: [], configuration },
    schema: struct([
      ...snapshot.schema.fields.filter((field) => !partitions.includes(field)),
      ...trackingFields(snapshot),
    ]),
  };
}

async function layoutOf(
  session: Session,
  { schema }: Definition,
  rows: string,
  files: readonly Add[],
  columns: readonly OrderColumn[],
  targetBytes: number,
): Promise<WriteLayout> {
  const inside = (column: string, [, ...fields]: string[]): string =>
    fields.reduce((value, name) => member(value, name, 0), column);
  const keys = columns.map(({ path, physicalPath, type }) => ({
    value: inside(`c${schema.fields.findIndex(({ name }) => name === path[0])}`, path),
    stored: inside(identifier(present(physicalPath[0])), physicalPath),
    sqlType: sqlOf(type),
  }));
  const logged = sum(
    files.map((file) => (recordsOf(file) ?? Number.NaN) - Number(file.deletionVector?.cardinality ?? 0)),
  );
  const count = logged || (await session.countRows(rows));
  const fileCount = Math.max(1, Math.min(count, Math.ceil(sum(files.map(liveBytes)) / targetBytes)));
  return zOrder(session, { sql: rows, count }, keys, fileCount);
}

/** A user's condition, and what it calls the table. */
export interface Matching {
  alias: string;
  condition: string;
}

export async function countRows(
  session: Session,
  snapshot: Snapshot,
  files: readonly Add[],
  { alias, condition }: Matching,
): Promise<number> {
  const { sql } = await scan(session, snapshot, files);
  return await session.countRows(`FROM (${sql}) AS ${identifier(alias)} WHERE (${condition})`);
}

interface RewriteOptions {
  columns?: readonly OrderColumn[];
  targetBytes?: number;
  /** The rows to leave out. */
  without?: Matching;
  /** The table's schema, less the nested fields to leave out. */
  schema?: StructType;
}

/** With no columns to order by, they become one file, in the order of their writing. */
export async function rewriteFiles(
  session: Session,
  snapshot: Snapshot,
  files: readonly Add[],
  { columns = [], targetBytes = 0, without, schema = snapshot.schema }: RewriteOptions,
): Promise<StagedFile[]> {
  await assertCopiable(session, snapshot, files);
  const definition = withoutPartitions({ ...snapshot, schema }, columns.length > 0);
  const values = definition.schema.fields.map(({ name, type }) =>
    prunedValue(identifier(name), findField(snapshot.schema, name)?.type ?? type, type),
  );
  const sql = await trackedRows(session, snapshot, files);
  const kept = without ? `AS ${identifier(without.alias)} WHERE (${without.condition}) IS NOT TRUE` : '';
  const rows = `FROM (SELECT ${values.join(', ')} FROM (${sql}) ${kept}) AS kept(${numberedColumns(definition.schema)})`;
  const layout =
    columns.length > 0 ? await layoutOf(session, definition, rows, files, columns, targetBytes) : undefined;
  const { partitionValues } = present(files[0]);
  return (await writeFiles(session, definition, rows, 0, { layout })).map((file) => ({
    ...file,
    partitionValues,
  }));
}
