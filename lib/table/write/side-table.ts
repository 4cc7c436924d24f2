// A table that holds what a write to another one sets aside. It is written first, and keeps its own position.
import { SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import type { Relation } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import { childFields, withPart } from '../../protocol/schema/field-paths.ts';
import {
  assertValidSchema,
  type DataType,
  field,
  findField,
  mapFields,
  struct,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { toDeltaType, toSqlType } from '../../values/sql-types.ts';
import { type Change, writeChange } from '../commit/change.ts';
import { creation } from '../schema/create.ts';
import { newDefinition, withSchema } from '../schema/definition.ts';
import { stageRows } from './insert.ts';
import { shownColumns } from './origins.ts';
import type { StagedFile } from './write.ts';
import { onlyGrew } from '../feed/new-commits.ts';
import { live, type Table } from '../table.ts';
import { transact } from '../commit/transact.ts';

/** The `metaData.id` of the table that it serves. */
export const SIDE_OF = 'silt.sideOf';

export interface SideWrite {
  /** The id of the table that it serves. */
  ownerId: string;
  rows: Relation;
  /** The rows take the place of all that it has. */
  replaces: boolean;
  actions?: Action[];
  /** The versions that the rows came from, where a purge could not tell that from the table that it serves. */
  sources?: string[];
  /** Looks at its newest version before each attempt, and may call the write off. */
  isDue?(side: Snapshot | undefined): boolean | Promise<boolean>;
  /** It commits its actions even with no rows, and is made for that if need be. */
  isAlwaysWritten?: boolean;
  /** Makes the change that adds the files to a table that is there, where that is more than an append. */
  changeOf?(side: Snapshot, definition: Definition, files: StagedFile[]): Promise<Change>;
}

export function isSideOf(latest: Snapshot | undefined, ownerId: string): boolean {
  return live(latest)?.metadata.configuration[SIDE_OF] === ownerId;
}

/** Its newest version, if it has one that serves this table. */
export function servingSide(
  side: Table,
  latest: Snapshot | undefined,
  ownerId: string,
): Snapshot | undefined {
  const found = live(latest);
  const owner = found?.metadata.configuration[SIDE_OF];
  if (!found || owner !== undefined) return owner === ownerId ? found : undefined;
  throw new SiltError(
    'table_exists',
    `The name ${side.name} is needed for rows that are set aside, but a table has it. DROP that, or use another name.`,
  );
}

/** The columns of a query, as a table can store them. */
export function schemaFor(rows: Relation): StructType {
  // Null has no type of its own in a table.
  return struct(
    shownColumns(rows).map(({ name, type }) => field(name, toDeltaType(toSqlType(toDeltaType(type))))),
  );
}

/** `schema` for the table of `base`. A column that stays keeps its comment, and its place in the files. */
export function reshaped({ runtime, limits }: Table, base: Definition, schema: StructType): Definition {
  const carried = (type: DataType, old: DataType): DataType =>
    childFields(type).reduce((whole, part) => {
      const earlier = findField(struct(childFields(old)), part.name);
      return earlier && onlyGrew(withoutIds(earlier.type), part.type)
        ? withPart(whole, part.name, { ...earlier, name: part.name, type: carried(part.type, earlier.type) })
        : whole;
    }, type);
  const definition = withSchema(base, carried(schema, base.schema) as StructType, runtime.uuid);
  if (definition !== base) assertValidSchema(definition.schema, definition.metadata.partitionColumns, limits);
  return definition;
}

export function withoutIds(type: DataType): DataType {
  return mapFields(type, (part) => ({ ...part, metadata: {} }));
}

/** It is made when it first has a row. */
export async function writeSide(
  session: Session,
  side: Table,
  { ownerId, rows, replaces, actions = [], sources, isDue, isAlwaysWritten, changeOf }: SideWrite,
): Promise<void> {
  await transact(side, {}, async (latest, commit) => {
    const base = servingSide(side, latest, ownerId);
    const nothing = { version: latest?.version ?? -1, rows: 0 };
    if ((await isDue?.(base)) === false) return nothing;
    const schema = schemaFor(rows);
    const definition = base
      ? reshaped(side, base, schema)
      : newDefinition(side, latest, { schema, configuration: { [SIDE_OF]: ownerId } });
    const files = await stageRows(session, side.name, definition, { ...rows, inputBytes: 0 });
    const edits = base && !replaces ? changeOf : undefined;
    if (files.length === 0 && !(replaces && live(latest)) && !edits && !isAlwaysWritten) return nothing;
    const change = base
      ? ((await edits?.(base, definition, files)) ??
        writeChange(definition, files, replaces ? 'overwrite' : 'append'))
      : creation(latest, definition, files);
    return commit(session, { sources, ...change, actions: [...(change.actions ?? []), ...actions] });
  });
}
