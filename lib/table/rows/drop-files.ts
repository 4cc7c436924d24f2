// A delete by partition values alone takes whole files, and reads none.
import { present, sum } from '../../base/collections.ts';
import { identifier, literal } from '../../base/quote.ts';
import { calledFunctions } from '../../engine/called-functions.ts';
import { VOLATILE } from '../../engine/types.ts';
import type { Add } from '../../protocol/actions.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import { partitionFields, partitionValue } from '../../values/partition-values.ts';
import { sqlOf } from '../../values/sql-types.ts';
import { asFiles, recordsOf } from '../commit/file-actions.ts';
import { scan } from '../scan/scan.ts';
import { ANY_ROW } from '../scan/skipping.ts';
import { firstClause } from './edit.ts';
import { type Editing, logicalFileId, type PartialEdit } from './partial-edit.ts';

export async function dropsWholeFiles({ session, base, edit }: Editing): Promise<boolean> {
  const { source, clauses, findColumns, rewrite } = edit;
  const partitions = partitionFields(base).map(({ name }) => name);
  if (source || rewrite || clauses.some(({ set }) => set)) return false;
  if (!findColumns?.every((name) => partitions.includes(name))) return false;
  const { calls } = await session.row<{ calls: string[] }>(
    `SELECT ${calledFunctions(literal(firstClause(clauses)))} AS calls`,
  );
  return !calls.some((name) => VOLATILE.test(name));
}

export async function dropFiles(
  { session, base, edit }: Editing,
  partial: PartialEdit,
  adds: readonly Add[],
): Promise<void> {
  const [twins, partitions] = [physical(base).schema.fields, partitionFields(base)];
  const values = base.schema.fields.map(
    (column, index) =>
      `${partitions.includes(column) ? partitionValue(present(twins[index])) : `NULL::${sqlOf(column.type)}`} AS ${identifier(column.name)}`,
  );
  const found = await session.rows<{ path: string }>(`
    SELECT "silt path" AS path FROM (SELECT path AS "silt path", ${values.join(', ')} FROM ${asFiles(adds)}) AS ${identifier(edit.alias)}
    WHERE ${firstClause(edit.clauses)} IS NOT NULL`);
  const paths = new Set(found.map(({ path }) => path));
  partial.removes = adds.filter(({ path }) => paths.has(path));
  partial.matched = partial.removes.map(logicalFileId);
  partial.deleted = sum(
    partial.removes.map(
      (add) => (recordsOf(add) ?? Number.NaN) - Number(add.deletionVector?.cardinality ?? 0),
    ),
  );
  if (!Number.isNaN(partial.deleted)) return;
  const { sql } = await scan(session, base, partial.removes, { filter: ANY_ROW, columns: [] });
  partial.deleted = await session.countRows(sql);
}
