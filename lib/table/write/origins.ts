// A streaming table whose query cannot be repeated notes which source row each of its rows came from.
// The notes are columns of its data files that its schema does not name, so no reader shows them.
import type { Column, Relation } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { field, struct, type StructField } from '../../protocol/schema/schema.ts';

/** Ends the name of the `txn` by which a table says that its files have origins. */
export const ORIGINS_ID = 'origins';

/** A hash of the source row; and, to tell equal rows apart, the version at which it was taken and its place there. */
const PARTS = ['hash', 'version', 'position'] as const;

/** What a query calls them. */
export const ORIGIN_COLUMNS = PARTS.map((part) => `silt origin ${part}`);

/** What the data files call them. */
export const ORIGIN_FIELDS: StructField[] = PARTS.map((part) => ({
  ...field(`_silt_origin_${part}`, 'long'),
  metadata: { 'silt.isOrigin': true },
}));

export function isOriginField({ metadata }: StructField): boolean {
  return 'silt.isOrigin' in metadata;
}

export function hasOrigins({ txns }: Snapshot): boolean {
  return [...txns.values()].some(
    ({ appId, version }) =>
      version >= 0 && appId.startsWith('silt.refresh/') && appId.endsWith(`/${ORIGINS_ID}`),
  );
}

/** The table as its files have it. This is for reading and writing those, and is never committed. */
export function withOrigins<T extends Definition>(definition: T): T {
  const schema = struct([...definition.schema.fields, ...ORIGIN_FIELDS]);
  return {
    ...definition,
    schema,
    metadata: { ...definition.metadata, schemaString: JSON.stringify(schema) },
  };
}

/** The columns that the table shows. Origins come after them. */
export function shownColumns({ columns }: Relation): Column[] {
  return columns.filter(({ name }) => !ORIGIN_COLUMNS.includes(name));
}
