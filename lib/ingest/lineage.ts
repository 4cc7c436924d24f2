// The two columns that say which load a row came from.
import { field, sameName, type StructField } from '../protocol/schema.ts';

export const SOURCE_FILE = '_source_file';
const INGESTED_AT = '_ingested_at';

export const LINEAGE_FIELDS: StructField[] = [field(SOURCE_FILE, 'string'), field(INGESTED_AT, 'timestamp')];

export function isLineage({ name, type }: StructField): boolean {
  return LINEAGE_FIELDS.some((lineage) => sameName(lineage.name, name) && lineage.type === type);
}

export function dataFields(fields: readonly StructField[]): StructField[] {
  return fields.filter((candidate) => !isLineage(candidate));
}
