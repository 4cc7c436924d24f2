// A table's rows as files that need only a Parquet reader. A data file serves as it is where it holds
// just those rows and columns; any other is copied.
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { sha256 } from '../base/hash.ts';
import type { Session } from '../engine/session.ts';
import { byPosition, typeSql } from '../engine/types.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Metadata } from '../protocol/actions.ts';
import { fieldId, mappingMode, MAX_ID, physical } from '../protocol/schema/column-mapping.ts';
import { type Definition, OLDEST_PROTOCOL, protocolFor, withFeature } from '../protocol/features.ts';
import { MAPPING_MODE } from '../protocol/properties/properties.ts';
import {
  allFields,
  containsType,
  mapFields,
  struct,
  type StructType,
  typeName,
} from '../protocol/schema/schema.ts';
import { rootOf } from '../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { locate } from '../table/scan/file-urls.ts';
import { writeFiles } from '../table/write/write.ts';
import { partitionFields } from '../values/partition-values.ts';
import { sqlOf } from '../values/sql-types.ts';
import { type Footer, footersOf } from './footers.ts';
import type { FilePart } from './parts.ts';

/** What a reader is told that a table is. */
export interface SharedDefinition extends Definition {
  /** The reader has no schema but the files' own, so these must all be alike. */
  isUniform: boolean;
}

export interface PlainFile {
  part: FilePart;
  /** The same for the same bytes. */
  id: string;
  /** This is absent if the part has to be copied. */
  stored?: { store: ObjectStore; key: string; size: number };
}

/** The table with nothing but its columns and their comments, and, as asked for, its partitions and physical names. */
export function shapeOf(table: Definition, { isUniform = false, isMapped = false }): SharedDefinition {
  const isKept = (key: string): boolean =>
    key === 'comment' || (isMapped && /^delta\.columnMapping\.(id|physicalName)$/.test(key));
  const schema = mapFields(table.schema, (field) => ({
    ...field,
    type: field.type === 'void' ? 'string' : field.type,
    metadata: Object.fromEntries(Object.entries(field.metadata).filter(([key]) => isKept(key))),
  })) as StructType;
  const maxId = Math.max(0, ...allFields(schema).map((field) => fieldId(field) ?? 0));
  const metadata: Metadata = {
    id: table.metadata.id,
    description: table.metadata.description ?? undefined,
    format: { provider: 'parquet', options: {} },
    schemaString: JSON.stringify(schema),
    partitionColumns: isUniform ? [] : partitionFields(table).map(({ name }) => name),
    configuration: isMapped ? { [MAPPING_MODE]: 'name', [MAX_ID]: String(maxId) } : {},
  };
  const protocol = protocolFor({ protocol: OLDEST_PROTOCOL, metadata, schema });
  return {
    protocol: isMapped ? withFeature(protocol, 'columnMapping') : protocol,
    metadata,
    schema,
    isUniform,
  };
}

/** The places in the schema of the columns that a file holds. */
function storedPlaces(shape: SharedDefinition): number[] {
  const partitions = partitionFields(shape);
  return shape.schema.fields.flatMap((field, index) => (partitions.includes(field) ? [] : [index]));
}

function fitsShape(snapshot: Snapshot, shape: SharedDefinition): (footer: Footer) => boolean {
  const [held, shown] = [physical(snapshot).schema.fields, physical(shape).schema.fields];
  const places = storedPlaces(shape);
  // A dropped column may have left its name to a new one, so the table must know it by that name in its files too.
  const types = new Map(
    places.flatMap((index): [string, string][] => {
      const [was, is] = [present(held[index]), present(shown[index])];
      const isSame = was.name === is.name && typeName(was.type) === typeName(is.type);
      return isSame && !containsType(is.type, 'variant') ? [[is.name, sqlOf(is.type)]] : [];
    }),
  );
  const names = places.map((index) => shown[index]?.name).join('\0');
  return ({ columns }) =>
    columns.every(({ name, type }) => types.get(name) === typeSql(type)) &&
    (!shape.isUniform || columns.map(({ name }) => name).join('\0') === names);
}

/** Decides for each part whether its data file will do. `withheld` are URLs that must not be handed out. */
export async function plainFiles(
  session: Session,
  snapshot: Snapshot,
  shape: SharedDefinition,
  parts: readonly FilePart[],
  withheld: ReadonlySet<string> = new Set(),
): Promise<PlainFile[]> {
  const stores = parts.some(({ url }) => !url.startsWith(rootOf(snapshot.store)))
    ? await snapshot.neighbours()
    : [];
  const table = { ...snapshot, neighbours: async () => stores };
  const whole = parts.filter(
    ({ isWhole, url }) => isWhole && !withheld.has(url) && mappingMode(snapshot) !== 'id',
  );
  const [footers, fits] = [await footersOf(session, table, whole), fitsShape(snapshot, shape)];
  // Files that are all alike need not be like a copy.
  const areAlike =
    footers.length === parts.length && footers.every(({ layout }) => layout === footers[0]?.layout);
  const serves = (footer: Footer): boolean =>
    fits(footer) && (!shape.isUniform || areAlike || footer.isUsual);
  const fitting = new Set(whole.filter((_, index) => serves(present(footers[index]))));
  const recipe = sha256(
    JSON.stringify([
      [snapshot, shape].map((side) => [typeName(physical(side).schema), allFields(side.schema).map(fieldId)]),
      shape.metadata.partitionColumns,
    ]),
  );
  return inParallel(parts, async (part): Promise<PlainFile> => {
    const name = [snapshot.metadata.id, part.url, part.identity];
    if (!fitting.has(part))
      return { part, id: sha256(JSON.stringify([...name, part.partitionValues, recipe])) };
    const { store, key } = await locate(table, part.url);
    const size = part.size ?? present(await store.head(key)).size;
    return { part, id: sha256(JSON.stringify(name)), stored: { store, key, size } };
  });
}

/** Writes a part to the scratch disk, unless it has no rows. */
export async function writeCopy(
  session: Session,
  shape: SharedDefinition,
  part: FilePart,
): Promise<string | undefined> {
  const places = storedPlaces(shape);
  const definition = {
    protocol: shape.protocol,
    metadata: { ...shape.metadata, partitionColumns: [] },
    schema: struct(places.map((index) => present(shape.schema.fields[index]))),
  };
  // DuckDB makes a column REQUIRED where it can prove that there is no null, which would differ from file to file.
  const values = places.map((place, index) => `CASE WHEN random() < 2 THEN c${place} END AS c${index}`);
  const rows = `SELECT ${values.join(', ')} FROM ${byPosition(await part.read())}`;
  return (await writeFiles(session, definition, rows, 0))[0]?.localPath;
}
