// Protocol versions and table features: which ones Siltlake can read and write, and which a definition needs.
import { SiltError } from '../base/errors.ts';
import type { Metadata, Protocol } from './actions.ts';
import { CONSTRAINT_PREFIX, isEnabled, TYPE_WIDENING } from './properties/properties.ts';
import { containsType, DEFAULT, GENERATION, IDENTITY_STEP, type StructType } from './schema/schema.ts';

export const OLDEST_PROTOCOL: Protocol = { minReaderVersion: 1, minWriterVersion: 2 };

/** No other engine knows this writer feature, so none writes to a log that a rename has closed or left behind. */
export const RENAME_FEATURE = 'siltlakeRename';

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
  RENAME_FEATURE,
];

export interface Definition {
  protocol: Protocol;
  metadata: Metadata;
  schema: StructType;
}

function readerFeatures({ minReaderVersion, readerFeatures: listed }: Protocol): string[] {
  return minReaderVersion === 2 ? ['columnMapping'] : (listed ?? []);
}

export function writerFeatures(protocol: Protocol): string[] {
  if (protocol.minWriterVersion >= 7) return protocol.writerFeatures ?? [];
  return LEGACY_WRITER_FEATURES.slice(0, protocol.minWriterVersion + 1)
    .flat()
    .filter((feature) => feature !== 'columnMapping' || protocol.minReaderVersion > 1);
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

/** The oldest protocol, no older than `protocol`, that has the feature. */
export function withFeature(protocol: Protocol, feature: string): Protocol {
  if (hasFeature(protocol, feature) || hasFeature(protocol, `${feature}-preview`)) return protocol;
  const legacyVersion = LEGACY_WRITER_FEATURES.findIndex((features) => features.includes(feature));
  const raised =
    legacyVersion >= 0 && protocol.minWriterVersion < 7
      ? { ...protocol, minWriterVersion: Math.max(legacyVersion, protocol.minWriterVersion) }
      : { ...protocol, minWriterVersion: 7, writerFeatures: [...writerFeatures(protocol), feature] };
  if (!READABLE.includes(feature)) return raised;
  return feature === 'columnMapping' && protocol.minReaderVersion < 3
    ? { ...raised, minReaderVersion: 2 }
    : { ...raised, minReaderVersion: 3, readerFeatures: [...readerFeatures(protocol), feature] };
}

/** `protocol` with the features of `other` too, but for `omitted`. */
export function withFeaturesOf(
  protocol: Protocol,
  other: Protocol,
  omitted: readonly string[] = [],
): Protocol {
  const isLegacy = (feature: string): number => Number(LEGACY_WRITER_FEATURES.flat().includes(feature));
  return [...readerFeatures(other), ...writerFeatures(other)]
    .filter((feature) => !omitted.includes(feature) && feature !== RENAME_FEATURE)
    .toSorted((a, b) => isLegacy(a) - isLegacy(b))
    .reduce(withFeature, protocol);
}

/** The protocol that a table starts from, in a log that ends with `base`. */
export function protocolAfter(base: Definition | undefined): Protocol {
  return base && !hasFeature(base.protocol, RENAME_FEATURE) ? base.protocol : OLDEST_PROTOCOL;
}

/** The features that a numbered version stands for. */
export function legacyFeatures(minReaderVersion: number, minWriterVersion: number): string[] {
  const protocol = { minReaderVersion, minWriterVersion };
  return [...readerFeatures(protocol), ...writerFeatures(protocol)];
}

/** The oldest protocol, no older than `protocol`, that serves the schema and properties. */
export function protocolFor({
  protocol,
  metadata: { configuration, partitionColumns },
  schema,
}: Definition): Protocol {
  const anyColumnHas = (key: string): boolean => schema.fields.some(({ metadata }) => key in metadata);
  // Those that need a list come first: a higher legacy version would put unused features in it.
  const needs = {
    timestampNtz: containsType(schema, 'timestamp_ntz'),
    variantType: containsType(schema, 'variant'),
    deletionVectors: isEnabled(configuration, 'delta.enableDeletionVectors'),
    typeWidening: isEnabled(configuration, TYPE_WIDENING),
    allowColumnDefaults: anyColumnHas(DEFAULT),
    appendOnly: isEnabled(configuration, 'delta.appendOnly'),
    checkConstraints: Object.keys(configuration).some((key) => key.startsWith(CONSTRAINT_PREFIX)),
    changeDataFeed: isEnabled(configuration, 'delta.enableChangeDataFeed'),
    generatedColumns: anyColumnHas(GENERATION),
    identityColumns: anyColumnHas(IDENTITY_STEP),
  };
  return Object.entries(needs).reduce(
    (needed, [feature, isNeeded]) => (isNeeded ? withFeature(needed, feature) : needed),
    partitionColumns.length > 0 ? withoutClustering(protocol) : protocol,
  );
}

/** No table may have both. Only writers heed the feature, so a partitioned table that follows a clustered one can leave it behind. */
function withoutClustering(protocol: Protocol): Protocol {
  return protocol.writerFeatures?.includes('clustering')
    ? { ...protocol, writerFeatures: protocol.writerFeatures.filter((feature) => feature !== 'clustering') }
    : protocol;
}
