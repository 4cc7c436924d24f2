// A relation as rows in memory, and rows in memory as a relation.
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Relation } from '../../engine/types.ts';
import type { Row } from '../../engine/values.ts';
import { type DataType, typeName } from '../../protocol/schema/schema.ts';
import { mapLeaves, sqlOf, toDeltaType, toSqlType } from '../../values/sql-types.ts';
import { isTimestamp, timestampText } from '../../values/value-text.ts';

export interface ResultColumn {
  name: string;
  /** Delta's name for the type. */
  type: string;
}

/** Rows that Siltlake itself lists, such as history or receipts. */
export interface Listing<T = Row> {
  columns: Record<string, DataType>;
  rows: readonly T[];
}

/** The columns under names that can be an object's keys: a second `id` is `id_1`. */
export function uniqueColumns({ columns }: Relation): ResultColumn[] {
  const original = new Set(columns.map(({ name }) => name));
  const taken = new Set<string>();
  return columns.map(({ name, type }) => {
    let unique = name;
    for (let suffix = 1; taken.has(unique) || (unique !== name && original.has(unique)); suffix++)
      unique = `${name}_${suffix}`;
    taken.add(unique);
    return { name: unique, type: typeName(toDeltaType(type)) };
  });
}

export async function readRows(
  session: Session,
  relation: Relation,
): Promise<{ columns: ResultColumn[]; rows: Row[] }> {
  const columns = uniqueColumns(relation);
  // A Date would drop the microseconds.
  const values = relation.columns.map(({ type }, index) =>
    mapLeaves(`c${index}`, type, (value, name) =>
      isTimestamp(name) || name === 'DATE' ? timestampText(value, name) : value,
    ),
  );
  const lists = await session.valueLists(
    `SELECT ${values.map((value, index) => `${value} AS c${index}`).join(', ')} FROM ${byPosition(relation)}`,
  );
  // Copying one object is far quicker than building each, and it makes even `__proto__` a key like any other.
  const blank: Row = Object.fromEntries(columns.map(({ name }) => [name, null]));
  const rows = lists.map((list) => {
    const row = { ...blank };
    columns.forEach(({ name }, index) => (row[name] = list[index]));
    return row;
  });
  return { columns, rows };
}

export function relationOf({ columns, rows }: Listing<object>): Relation {
  const entries = Object.entries(columns);
  const shape = [Object.fromEntries(entries.map(([name, type]) => [name, sqlOf(type)]))];
  const list = `from_json(${literal(JSON.stringify(rows))}, ${literal(JSON.stringify(shape))})`;
  return {
    sql: `SELECT ${entries.map(([name]) => `item.${identifier(name)}`).join(', ')} FROM (SELECT unnest(${list}) AS item)`,
    columns: entries.map(([name, type]) => ({ name, type: toSqlType(type) })),
  };
}
