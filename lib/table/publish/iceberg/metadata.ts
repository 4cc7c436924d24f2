// Iceberg's table metadata file, and which snapshots it keeps.
import { present } from '../../../base/collections.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { heldTags, isKept } from '../../versions/kept-versions.ts';
import type { NameMapping } from './name-mapping.ts';
import type { IcebergStruct, PartitionField } from './schema.ts';

/** The file is written whole each time, so it lists only this many snapshots, and the tagged ones. */
const MAX_SNAPSHOTS = 1000;
/** A snapshot's id is its Delta version. An id must be positive, so version 0 has this one. */
const ID_OF_VERSION_0 = 10 ** 15;

export const NAME_MAPPING = 'schema.name-mapping.default';

export interface IcebergSnapshot {
  'snapshot-id': number;
  'parent-snapshot-id'?: number;
  /** One more than the Delta version. */
  'sequence-number': number;
  'timestamp-ms': number;
  'manifest-list': string;
  summary: Record<string, string>;
  'schema-id': number;
}

/** The part of the metadata that each version adds to. */
export interface History {
  schemas: (IcebergStruct & { 'schema-id': number })[];
  'partition-specs': [{ 'spec-id': 0; fields: PartitionField[] }];
  snapshots: IcebergSnapshot[];
}

export interface TableMetadata extends History {
  'format-version': 2;
  'table-uuid': string;
  location: string;
  'last-sequence-number': number;
  'last-updated-ms': number;
  'last-column-id': number;
  'current-schema-id': number;
  'default-spec-id': 0;
  'last-partition-id': number;
  'sort-orders': [{ 'order-id': 0; fields: [] }];
  'default-sort-order-id': 0;
  properties: Record<string, string>;
  'current-snapshot-id': number;
  refs: Record<string, { 'snapshot-id': number; type: 'branch' | 'tag' }>;
  'snapshot-log': Pick<IcebergSnapshot, 'snapshot-id' | 'timestamp-ms'>[];
  'metadata-log': { 'metadata-file': string; 'timestamp-ms': number }[];
}

export function parseMetadata(bytes: Buffer): TableMetadata {
  return JSON.parse(bytes.toString()) as TableMetadata;
}

export function snapshotIdOf(version: number): number {
  return version || ID_OF_VERSION_0;
}

export function versionOf(snapshot: IcebergSnapshot): number {
  return snapshot['sequence-number'] - 1;
}

type Given = Pick<TableMetadata, 'table-uuid' | 'location' | 'metadata-log'>;

/** The metadata of `latest`, which is the last snapshot of `history`. */
export function metadataOf(
  latest: Snapshot,
  history: History,
  mapping: NameMapping,
  given: Given,
  nowMs: number,
): TableMetadata {
  const current = present(history.snapshots.at(-1));
  const tags = heldTags(latest);
  const tagged = new Set(tags.map(({ version }) => version));
  const snapshots = history.snapshots.filter(
    (snapshot, index, all) =>
      snapshot === current ||
      (isKept(latest, versionOf(snapshot)) &&
        (index >= all.length - MAX_SNAPSHOTS || tagged.has(versionOf(snapshot)))),
  );
  const versions = new Set(snapshots.map(versionOf));
  // A reader takes a snapshot for current until the time of the next, which is wrong where versions lie between.
  const unbroken = snapshots.slice(
    snapshots.findLastIndex((snapshot) => !versions.has(versionOf(snapshot) - 1)),
  );
  const schemaIds = new Set(snapshots.map((snapshot) => snapshot['schema-id']));
  const refs = tags
    .filter(({ version }) => versions.has(version))
    .map(({ name, version }) => [name, { 'snapshot-id': snapshotIdOf(version), type: 'tag' }] as const);
  const { description } = latest.metadata;
  return {
    'format-version': 2,
    ...given,
    'last-sequence-number': current['sequence-number'],
    'last-updated-ms': Math.max(
      nowMs,
      current['timestamp-ms'],
      given['metadata-log'].at(-1)?.['timestamp-ms'] ?? 0,
    ),
    'last-column-id': mapping.lastId,
    'current-schema-id': current['schema-id'],
    schemas: history.schemas.filter((schema) => schemaIds.has(schema['schema-id'])),
    'default-spec-id': 0,
    'partition-specs': history['partition-specs'],
    'last-partition-id': history['partition-specs'][0].fields.at(-1)?.['field-id'] ?? 999,
    'default-sort-order-id': 0,
    'sort-orders': [{ 'order-id': 0, fields: [] }],
    properties: {
      ...(description && { comment: description }),
      [NAME_MAPPING]: mapping.json,
      // The files are Delta's, and no Iceberg engine may delete one.
      'gc.enabled': 'false',
      // Otherwise Spark answers min and max from the bounds, and the log's are rounded outwards.
      'write.metadata.metrics.default': 'counts',
    },
    'current-snapshot-id': current['snapshot-id'],
    refs: { ...Object.fromEntries(refs), main: { 'snapshot-id': current['snapshot-id'], type: 'branch' } },
    snapshots,
    'snapshot-log': unbroken.map(({ 'snapshot-id': id, 'timestamp-ms': at }) => ({
      'snapshot-id': id,
      'timestamp-ms': at,
    })),
  };
}
