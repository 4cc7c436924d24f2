// Writes the lines of a Delta Sharing response, in the protocol's two formats.
import { mappingMode } from '../protocol/schema/column-mapping.ts';
import { type Definition, withFeature } from '../protocol/features.ts';
import { findField } from '../protocol/schema/schema.ts';
import { Refusal } from './grants.ts';
import { type SharedDefinition, shapeOf } from './plain-files.ts';
import type { SharedTable } from './registry.ts';
import type { SharedFile } from './shared-files.ts';

export interface Presentation {
  format: 'parquet' | 'delta';
  shape: SharedDefinition;
}

/** By the header `delta-sharing-capabilities`. Given the choice, the delta format serves only where it spares copies or types need it. */
export function presentationOf(table: Definition, capabilities = ''): Presentation {
  const entries = capabilities.toLowerCase().replaceAll(' ', '').split(';');
  const valuesOf = (key: string): string[] | undefined =>
    entries
      .find((entry) => entry.startsWith(`${key}=`))
      ?.slice(key.length + 1)
      .split(',');
  const formats = valuesOf('responseformat') ?? ['parquet'];
  const isMapped = mappingMode(table) === 'name' && !!valuesOf('readerfeatures')?.includes('columnmapping');
  const shape = shapeOf(table, { isMapped });
  if (formats.includes('delta') && (shape.protocol.minReaderVersion > 1 || !formats.includes('parquet')))
    return { format: 'delta', shape };
  if (formats.includes('parquet')) return { format: 'parquet', shape: shapeOf(table, {}) };
  throw new Refusal(400, 'responseformat must be parquet or delta.');
}

/** Changes can be read wherever history is shared, whether or not the table keeps change files. */
export function headLines(
  { format, shape: { protocol, metadata } }: Presentation,
  { name, comment, hasHistory }: SharedTable,
  version: number,
  datesProtocol = false,
): object[] {
  const named = { ...metadata, name, description: comment ?? metadata.description };
  if (format === 'parquet') {
    const configuration = hasHistory ? { enableChangeDataFeed: 'true' } : {};
    const metaData = { ...named, format: { provider: 'parquet' }, configuration, version };
    return [{ protocol: { minReaderVersion: 1 } }, { metaData }];
  }
  const configuration = {
    ...metadata.configuration,
    ...(hasHistory && { 'delta.enableChangeDataFeed': 'true' }),
  };
  const deltaProtocol = hasHistory ? withFeature(protocol, 'changeDataFeed') : protocol;
  return [
    { protocol: { deltaProtocol, ...(datesProtocol && { version }) } },
    { metaData: { deltaMetadata: { ...named, configuration }, version } },
  ];
}

/** The parquet format spells a time with no `T` and no zone. */
function plainPartitions({ schema }: SharedDefinition, values: SharedFile['partitionValues']): object {
  return Object.fromEntries(
    Object.entries(values).map(([name, value]) => [
      name,
      value && findField(schema, name)?.type === 'timestamp'
        ? value.replace(/^(.+)T(.+?)(?:\.0+)?Z$/, '$1 $2')
        : value,
    ]),
  );
}

export function fileLine(
  { format, shape }: Presentation,
  { action, id, stored: { size }, partitionValues, stats, version, timestamp }: SharedFile,
  url: string,
  expirationTimestamp: number,
): object {
  const file = { id, version, timestamp, expirationTimestamp };
  if (format === 'parquet')
    return {
      [action]: { url, ...file, partitionValues: plainPartitions(shape, partitionValues), size, stats },
    };
  const common = { path: url, partitionValues, size, dataChange: action !== 'cdf' };
  const deltaSingleAction =
    action === 'cdf'
      ? { cdc: common }
      : action === 'remove'
        ? { remove: { ...common, deletionTimestamp: timestamp, extendedFileMetadata: true } }
        : { add: { ...common, modificationTime: timestamp ?? 0, stats } };
  return { file: { ...file, size, deltaSingleAction } };
}
