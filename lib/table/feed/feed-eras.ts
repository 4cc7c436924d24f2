// A change feed has the columns of its last version, but may hold files from before a type changed.
import { present } from '../../base/collections.ts';
import { identifier, literal } from '../../base/quote.ts';
import { byPosition } from '../../engine/types.ts';
import type { Commit } from '../../log/delta-log.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { childFields, withPart } from '../../protocol/schema/field-paths.ts';
import { firstVersion } from '../../protocol/properties/properties.ts';
import { readsAs, widens } from '../../protocol/schema/read-compatibility.ts';
import {
  type DataType,
  findField,
  type PrimitiveType,
  struct,
  type StructField,
  type StructType,
  typeName,
} from '../../protocol/schema/schema.ts';
import { mapLeaves, toSqlType } from '../../values/sql-types.ts';
import type { Scan } from '../scan/scan.ts';
import { snapshotAt, type Table } from '../table.ts';

/** A run of the feed's files that one schema reads. */
export interface Era {
  /** It ends with the files that the commit at this index removes. */
  end: number;
  schema: StructType;
}

function isPlain(type: DataType): type is PrimitiveType {
  return typeof type === 'string' && !['variant', 'binary', 'void'].includes(type);
}

/** `type`, whose physical twin is `twin`, with the plain types that `earlier` has in their places. */
function withTypesOf(type: DataType, twin: DataType, earlier: DataType): DataType {
  if (isPlain(type)) return isPlain(earlier) && !widens(earlier, type) ? earlier : type;
  const [twins, olds] = [childFields(twin), struct(childFields(earlier))];
  return childFields(type).reduce<DataType>((whole, part, index) => {
    const stored = present(twins[index]);
    const old = findField(olds, stored.name);
    return old
      ? withPart(whole, part.name, { ...part, type: withTypesOf(part.type, stored.type, old.type) })
      : whole;
  }, type);
}

/** The eras of `commits` in order. A number is a version across which old files would be read as other values. */
export async function erasOf(
  table: Table,
  latest: Snapshot,
  last: Snapshot,
  commits: Commit[],
): Promise<Era[] | number> {
  const eras: Era[] = [];
  const add = (era: Era): void => {
    const previous = eras.at(-1);
    if (previous && typeName(previous.schema) === typeName(era.schema)) previous.end = era.end;
    else eras.push(era);
  };
  for (const [index, { version, metaData, removesFiles }] of commits.entries()) {
    // The range holds files from before this commit, unless it starts here and this removes none.
    if (!metaData || (index === 0 && !removesFiles) || version <= firstVersion(last.metadata)) continue;
    const earlier = await snapshotAt(table, latest, { version: version - 1 });
    const schema = withTypesOf(last.schema, physical(last).schema, physical(earlier).schema) as StructType;
    // A commit that replaces rows and columns at once would show its deleted rows as nulls.
    const after = {
      metadata: metaData,
      protocol: last.protocol,
      schema: JSON.parse(metaData.schemaString) as StructType,
    };
    if (!readsAs(earlier, { ...last, schema }) || (removesFiles && dropsColumn(earlier, after)))
      return version;
    add({ end: index, schema });
  }
  add({ end: commits.length, schema: last.schema });
  return eras;
}

function dropsColumn(earlier: Definition, later: Definition): boolean {
  const lacks = (from: DataType, to: DataType): boolean =>
    childFields(from).some(({ name, type }) => {
      const kept = findField(struct(childFields(to)), name);
      return !kept || lacks(type, kept.type);
    });
  return lacks(physical(earlier).schema, physical(later).schema);
}

/** The rows of an era in the types of `fields`. A value that would not come back the same ends the query. */
export function inTypesOf(name: string, fields: StructField[], rows: Scan): string {
  const values = fields.map((column, index) => {
    const from = present(rows.columns[index]).type;
    const wanted: string[] = [];
    mapLeaves('', toSqlType(column.type), (value, type) => (wanted.push(type), value));
    const value = mapLeaves(`c${index}`, from, (leaf, type) => {
      const to = wanted.shift();
      if (to === type) return leaf;
      const [start, end] = [
        `The changes of ${name} cannot be read: the old value `,
        ` of ${column.name} does not fit ${typeName(column.type)}, its type at the end of the range. Ask for a range on one side of that change.`,
      ];
      const cast = `TRY_CAST(${leaf} AS ${to})`;
      return `CASE WHEN TRY_CAST(${cast} AS ${type}) IS NOT DISTINCT FROM ${leaf} THEN ${cast} ELSE error(concat(${literal(start)}, ${leaf}, ${literal(end)})) END`;
    });
    return `${value} AS ${identifier(column.name)}`;
  });
  return `SELECT ${values.join(', ')} FROM ${byPosition(rows)}`;
}
