// A shortcut that writes a few rows from a program straight to Parquet, without DuckDB.
import type { SchemaElement } from 'hyparquet';
import type { Session } from '../../engine/session.ts';
import type { FewRows, StoredValue } from '../../formats/few-rows.ts';
import { boundText, PARQUET_TYPES } from '../../formats/parquet/types.ts';
import type { Definition } from '../../protocol/features.ts';
import type { DataType, PrimitiveType } from '../../protocol/schema/schema.ts';
import type { ColumnBounds } from '../../protocol/statistics.ts';
import { hasRules } from './rules.ts';
import { type StagedFile, statisticsOf } from './write.ts';

function boundsOf(data: StoredValue[], type: DataType): ColumnBounds {
  // Delta orders strings by their UTF-8 bytes, and JavaScript does not.
  const compare = (a: NonNullable<StoredValue>, b: NonNullable<StoredValue>): number =>
    type === 'string'
      ? Buffer.compare(Buffer.from(String(a)), Buffer.from(String(b)))
      : Number(a > b) - Number(a < b);
  const sorted = data.filter((value) => value !== null).toSorted(compare);
  const [min, max] = [sorted[0], sorted.at(-1)].map((value) =>
    value === undefined ? undefined : boundText(value, type),
  );
  return { min, max, nullCount: data.length - sorted.length };
}

/** Writes rows that need no conversion and break no rule, without the engine. Undefined leaves them to `stageFiles`. */
export async function stageFewRows(
  session: Session,
  definition: Definition,
  { count, columns }: FewRows,
): Promise<StagedFile[] | undefined> {
  const { fields } = definition.schema;
  if (
    count === 0 ||
    hasRules(definition) ||
    ![...columns.keys()].every((name) => fields.some((field) => field.name === name))
  )
    return undefined;
  const schema: SchemaElement[] = [{ name: 'schema', num_children: fields.length }];
  const columnData: { name: string; data: StoredValue[]; offsetIndex: false }[] = [];
  for (const { name, type, nullable } of fields) {
    const element = typeof type === 'string' ? PARQUET_TYPES[type] : undefined;
    const values = columns.get(name) ?? ((): StoredValue[] => Array.from({ length: count }, () => null));
    const data = element && values(type as PrimitiveType);
    if (!data || (!nullable && data.includes(null))) return undefined;
    schema.push({ ...element, name, repetition_type: 'OPTIONAL' });
    columnData.push({ name, data, offsetIndex: false });
  }
  const { parquetWriteBuffer } = await import('hyparquet-writer');
  const bytes = new Uint8Array(
    parquetWriteBuffer({ columnData, schema, statistics: false } as Parameters<typeof parquetWriteBuffer>[0]),
  );
  const localPath = await session.newFile(bytes);
  const bounds = new Map(
    fields.map(({ name, type }, index) => [name, boundsOf(columnData[index]?.data ?? [], type)]),
  );
  return [
    {
      localPath,
      rows: count,
      size: bytes.length,
      partitionValues: {},
      ...statisticsOf(definition, fields, count, ([name = '']) => bounds.get(name)),
    },
  ];
}
