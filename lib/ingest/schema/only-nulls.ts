// A Parquet or Arrow file states a type even for a column in which it has only nulls. That type is often a
// writer's default, such as pandas's double, so it gives way to the type of the column's first values.
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { findField, struct, type StructField, typeName } from '../../protocol/schema/schema.ts';
import { hasValues } from './duration-units.ts';
import { ONLY_NULLS } from './field-marks.ts';

/** A column with values nearly always has one this early, which spares a pass over the file. */
const FIRST_ROWS = 2048;

export function hasHadOnlyNulls({ metadata }: StructField): boolean {
  return metadata[ONLY_NULLS] === true;
}

/** In `cannotWiden`: a statement has put values in the column, which its mark does not show. */
export function heldValuesKey(name: string): string {
  return `values in ${name}`;
}

/** Those of the columns, given by their indexes, that are null in all of `rows`. */
export async function nullColumns(session: Session, rows: string, indexes: number[]): Promise<Set<number>> {
  let left = indexes;
  for (const limit of [`LIMIT ${FIRST_ROWS}`, '']) {
    if (left.length === 0) break;
    const names = left.map((index) => identifier(`c${index}`));
    const { counts } = await session.row<{ counts: number[] }>(
      `SELECT [${names.map((name) => `count(${name})::DOUBLE`).join(', ')}] AS counts FROM (SELECT ${names.join(', ')} FROM (${rows}) ${limit})`,
    );
    left = left.filter((_, at) => counts[at] === 0);
  }
  return new Set(left);
}

/** Adds to `cannotWiden` each marked column that `planned` retypes though it has values. Returns whether there was one. */
export async function findHeldValues(
  session: Session,
  base: Snapshot | undefined,
  planned: StructField[],
  cannotWiden: Set<string>,
): Promise<boolean> {
  if (!base) return false;
  const before = cannotWiden.size;
  for (const { name, type } of base.schema.fields.filter(hasHadOnlyNulls)) {
    const isRetyped = typeName(findField(struct(planned), name)?.type ?? type) !== typeName(type);
    if (isRetyped && !cannotWiden.has(heldValuesKey(name)) && (await hasValues(session, base, name)))
      cannotWiden.add(heldValuesKey(name));
  }
  return cannotWiden.size > before;
}
