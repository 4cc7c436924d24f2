import { SiltError } from '../base/errors.ts';
import type { Metadata, Protocol } from './actions.ts';
import { allFields, containsType, type StructType } from './schema.ts';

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

const READABLE = ['timestampNtz', 'vacuumProtocolCheck'];
const WRITABLE = [...READABLE, 'appendOnly', 'changeDataFeed', 'domainMetadata'];

export interface Definition {
  protocol: Protocol;
  metadata: Metadata;
  schema: StructType;
}

function anyFieldHas(prefix: string): (table: Definition) => boolean {
  return ({ schema }) =>
    allFields(schema).some(({ metadata }) => Object.keys(metadata).some((key) => key.startsWith(prefix)));
}

/** Features that ask nothing of us until the table makes use of them. */
const IN_USE: Record<string, (table: Definition) => boolean> = {
  invariants: anyFieldHas('delta.invariants'),
  generatedColumns: anyFieldHas('delta.generationExpression'),
  identityColumns: anyFieldHas('delta.identity.'),
  checkConstraints: ({ metadata }) =>
    Object.keys(metadata.configuration).some((key) => key.startsWith('delta.constraints.')),
  columnMapping: ({ metadata }) => (metadata.configuration['delta.columnMapping.mode'] ?? 'none') !== 'none',
};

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

function lacking(table: Definition, features: string[], supported: string[]): string[] {
  return features
    .filter((feature) => !supported.includes(feature) && (IN_USE[feature]?.(table) ?? true))
    .map((feature) => `the table feature ${feature}`);
}

export function assertReadable(name: string, table: Definition): void {
  const version = table.protocol.minReaderVersion;
  refuse(name, 'read', version > 3 ? [`reader version ${version}`] : []);
  refuse(name, 'read', lacking(table, readerFeatures(table.protocol), READABLE));
}

export function assertWritable(name: string, table: Definition): void {
  assertReadable(name, table);
  const version = table.protocol.minWriterVersion;
  refuse(name, 'write', version > 7 ? [`writer version ${version}`] : []);
  refuse(name, 'write', lacking(table, writerFeatures(table.protocol), WRITABLE));
}

/** The oldest protocol, no older than `protocol`, that serves the schema and properties. */
export function protocolFor({ protocol, metadata, schema }: Definition): Protocol {
  let needed = protocol;
  const need = (feature: string, forReaders: boolean): void => {
    if (writerFeatures(needed).includes(feature)) return;
    const forWriters = { minWriterVersion: 7, writerFeatures: [...writerFeatures(needed), feature] };
    needed = forReaders
      ? { ...forWriters, minReaderVersion: 3, readerFeatures: [...readerFeatures(needed), feature] }
      : { ...needed, ...forWriters };
  };
  if (containsType(schema, 'timestamp_ntz')) need('timestampNtz', true);
  if (metadata.configuration['delta.appendOnly'] === 'true') need('appendOnly', false);
  return needed;
}
