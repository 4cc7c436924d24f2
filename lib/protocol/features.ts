import { SiltError } from '../base/errors.ts';
import type { Metadata, Protocol } from './actions.ts';
import { containsType, type StructType } from './schema.ts';

export const OLDEST_PROTOCOL: Protocol = { minReaderVersion: 1, minWriterVersion: 2 };

/** The features that each writer version before 7 brought. */
const LEGACY_WRITER_FEATURES = [
  [],
  [],
  ['appendOnly', 'invariants'],
  ['checkConstraints'],
  ['changeDataFeed', 'generatedColumns'],
  ['columnMapping'],
  ['identityColumns'],
];

const READABLE = [
  'columnMapping',
  'deletionVectors',
  'timestampNtz',
  'typeWidening',
  'typeWidening-preview',
  'v2Checkpoint',
  'vacuumProtocolCheck',
  'variantShredding',
  'variantShredding-preview',
  'variantType',
  'variantType-preview',
];
const WRITABLE = [
  ...READABLE,
  ...LEGACY_WRITER_FEATURES.flat(),
  'allowColumnDefaults',
  'clustering',
  'domainMetadata',
  'inCommitTimestamp',
  'rowTracking',
];

export interface Definition {
  protocol: Protocol;
  metadata: Metadata;
  schema: StructType;
}

function readerFeatures({ minReaderVersion, readerFeatures: listed }: Protocol): string[] {
  return minReaderVersion === 2 ? ['columnMapping'] : (listed ?? []);
}

export function writerFeatures({ minWriterVersion, writerFeatures: listed }: Protocol): string[] {
  return minWriterVersion >= 7
    ? (listed ?? [])
    : LEGACY_WRITER_FEATURES.slice(0, minWriterVersion + 1).flat();
}

function refuse(name: string, verb: string, needs: string[]): void {
  if (needs.length === 0) return;
  throw new SiltError(
    'unsupported_feature',
    `Siltlake cannot ${verb} ${name}: it needs ${needs.join(', ')}.`,
  );
}

export function hasFeature(protocol: Protocol, feature: string): boolean {
  return [...readerFeatures(protocol), ...writerFeatures(protocol)].includes(feature);
}

function lacking(features: string[], supported: string[]): string[] {
  return features
    .filter((feature) => !supported.includes(feature))
    .map((feature) => `the table feature ${feature}`);
}

export function assertReadable(name: string, table: Definition): void {
  const version = table.protocol.minReaderVersion;
  refuse(name, 'read', version > 3 ? [`reader version ${version}`] : []);
  refuse(name, 'read', lacking(readerFeatures(table.protocol), READABLE));
}

export function assertWritable(name: string, table: Definition): void {
  assertReadable(name, table);
  const version = table.protocol.minWriterVersion;
  refuse(name, 'write', version > 7 ? [`writer version ${version}`] : []);
  refuse(name, 'write', lacking(writerFeatures(table.protocol), WRITABLE));
}

/** The oldest protocol, no older than `protocol`, that serves the schema and properties. */
export function protocolFor({ protocol, metadata, schema }: Definition): Protocol {
  let needed = protocol;
  const need = (feature: string, forReaders: boolean): void => {
    if (hasFeature(needed, feature) || hasFeature(needed, `${feature}-preview`)) return;
    const legacyVersion = LEGACY_WRITER_FEATURES.findIndex((features) => features.includes(feature));
    if (legacyVersion >= 0 && needed.minWriterVersion < 7) {
      needed = { ...needed, minWriterVersion: legacyVersion };
      return;
    }
    const forWriters = { minWriterVersion: 7, writerFeatures: [...writerFeatures(needed), feature] };
    needed = forReaders
      ? { ...forWriters, minReaderVersion: 3, readerFeatures: [...readerFeatures(needed), feature] }
      : { ...needed, ...forWriters };
  };
  if (containsType(schema, 'timestamp_ntz')) need('timestampNtz', true);
  if (containsType(schema, 'variant')) need('variantType', true);
  if (metadata.configuration['delta.enableChangeDataFeed'] === 'true') need('changeDataFeed', false);
  if (metadata.configuration['delta.appendOnly'] === 'true') need('appendOnly', false);
  return needed;
}
