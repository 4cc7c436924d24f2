// What the kernel is to make of a group of text files.
import { present, sum } from '../../base/collections.ts';
import type { Limits } from '../../base/limits.ts';
import type { ChunkFileColumn } from '../../formats/kernel/chunk-file.ts';
import type { TextFiles } from '../../formats/kernel/chunks.ts';
import {
  jsonEncoding,
  kernelEncoding,
  parquetElementOf,
  RAW_TEXT,
} from '../../formats/kernel/column-types.ts';
import type { KernelColumn } from '../../formats/kernel/task.ts';
import { Kind } from '../../formats/observe/observed.ts';
import { fieldId, mappingMode, physical } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { type DataType, isInteger, sameName, type StructField } from '../../protocol/schema/schema.ts';
import { bloomTagOf } from '../../table/write/bloom-filters.ts';
import { needsQuery } from '../../table/write/rules.ts';
import { partitionFields } from '../../values/partition-values.ts';
import { isLineage, SOURCE_FILE } from '../place/lineage.ts';
import type { FilePlan } from '../schema/plan.ts';
import { type Conversion, seenIn } from './convert.ts';

/** Those whose values the log spells as SQL prints them. */
const PARTITION_KINDS = new Set<KernelColumn['kind'] | undefined>(['string', 'integer', 'date', 'boolean']);

export interface PlannedColumn extends KernelColumn {
  /** Its `index` among the input's columns. */
  index: number;
  /** The type of its values, unless they are raw. */
  type: DataType;
}

export interface TextPlan extends TextFiles {
  columns: PlannedColumn[];
  /** Set where a chunk whose values are all plain is a row group of the table's data file as it stands. */
  stored?: (ChunkFileColumn & StructField)[];
  /** With `stored`, the table's partition columns, which a data file lacks. */
  partitions: (StructField & { from: number })[];
}

function plannedColumn(
  group: readonly FilePlan[],
  { name, type }: StructField,
  { settings }: Conversion,
): PlannedColumn[] {
  const { columns, readings } = present(group[0]);
  const column = columns.get(name.toLowerCase());
  if (!column || column.origin === 'folder') return [];
  // Trying such a column as plain would only have each chunk read twice. A quoted empty cell counts as unusual, but is plain.
  const isUnusual =
    (seenIn(group, name).kinds & (Kind.unusual | Kind.blank)) === Kind.unusual &&
    (isInteger(type) || type === 'date' || type === 'boolean');
  const reading = present(readings.get(name.toLowerCase()));
  const encoding =
    isUnusual || settings.nullValues.length > 0
      ? RAW_TEXT
      : column.origin === 'key'
        ? jsonEncoding(type, reading, seenIn(group, name))
        : kernelEncoding(type, reading);
  return [{ ...encoding, header: column.header, index: column.index, type }];
}

function storedColumns(
  definition: Definition,
  group: readonly FilePlan[],
  { fields, ingestedAtMs }: Conversion,
  planned: readonly PlannedColumn[],
): Pick<TextPlan, 'stored' | 'partitions'> | undefined {
  const first = present(group[0]);
  const { columns } = first;
  const twins = physical(definition).schema.fields;
  const isAlike = (twin: StructField, at: number): boolean =>
    twin.type === (fields[at]?.type === 'void' ? 'string' : fields[at]?.type) &&
    !!parquetElementOf(twin.type);
  if (needsQuery(definition) || twins.length !== fields.length || !twins.every(isAlike)) return undefined;
  if (bloomTagOf(definition) !== undefined) return undefined;
  if ([...columns.values()].some(({ origin }) => origin === 'folder')) return undefined;
  const sourceOf = (field: StructField): ChunkFileColumn['from'] => {
    if (isLineage(field))
      return group.map(({ input }) =>
        sameName(field.name, SOURCE_FILE) ? input.file : BigInt(ingestedAtMs) * 1000n,
      );
    const column = columns.get(field.name.toLowerCase());
    return column && planned.findIndex(({ index }) => index === column.index);
  };
  const all = twins.map((twin, at) => ({ ...twin, from: sourceOf(present(fields[at])) }));
  const partitionNames = partitionFields(physical(definition)).map(({ name }) => name);
  const partitions = partitionNames.flatMap((name) => {
    const { from, ...twin } = present(all.find((column) => column.name === name));
    return typeof from === 'number' && PARTITION_KINDS.has(planned[from]?.kind) ? [{ ...twin, from }] : [];
  });
  const canSort =
    group.length === 1 &&
    first.input.source.text?.framing !== 'array' &&
    planned.every(({ kind }) => kind !== 'raw');
  if (partitionNames.length > 0 && (!canSort || partitions.length < partitionNames.length)) return undefined;
  const stored = all
    .filter(({ name }) => !partitionNames.includes(name))
    .map((twin) => ({ ...twin, fieldId: mappingMode(definition) === 'none' ? undefined : fieldId(twin) }));
  return stored.length > 0 ? { stored, partitions } : undefined;
}

/** Undefined where the files are not for the kernel. */
export function planText(
  definition: Definition,
  group: readonly FilePlan[],
  conversion: Conversion,
  { lineBytes }: Limits,
): TextPlan | undefined {
  const first = present(group[0]);
  const { text: layout, columns: cells } = first.input.source;
  if (!layout || group.some(({ input }) => !input.source.text)) return undefined;
  if ([...first.columns.values()].some(({ spellings = [] }) => spellings.length > 1)) return undefined;
  const own = conversion.fields.flatMap((field) =>
    isLineage(field) ? [] : plannedColumn(group, field, conversion),
  );
  const byIndex = new Map(own.map((column) => [column.index, column]));
  const columns =
    layout.framing === 'csv'
      ? cells.map(({ header }, index): PlannedColumn => ({
          ...RAW_TEXT,
          index,
          type: 'string',
          ...byIndex.get(index),
          header,
        }))
      : own.toSorted((a, b) => a.index - b.index);
  if (own.length === 0 || byIndex.size < own.length) return undefined;
  return {
    layout,
    columns,
    paths: group.map(({ input }) => input.source.path),
    size: sum(group.map(({ input }) => input.source.size)),
    lineBytes,
    ...(storedColumns(definition, group, conversion, columns) ?? { partitions: [] }),
  };
}
