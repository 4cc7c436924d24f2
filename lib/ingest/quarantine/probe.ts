// Finds every row of a file that cannot go into the table, where a conversion stops at the first.
import { present } from '../../base/collections.ts';
import { bound } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { CATCHABLE, type MisfitKind, SILENT } from '../../formats/convert/misfit.ts';
import type { Reading } from '../../formats/convert/reading.ts';
import { jsonScalar, valueAtAny } from '../../formats/json/json-sql.ts';
import type { Definition } from '../../protocol/features.ts';
import {
  type DataType,
  isNumeric,
  isTemporal,
  type StructField,
  typeName,
} from '../../protocol/schema/schema.ts';
import { filledRows } from '../../table/write/filled-columns.ts';
import { ROW_NUMBER, rulesOf } from '../../table/write/rules.ts';
import { columnSql, type Conversion, omittedFrom, rowGuards, sourceRows } from '../convert/convert.ts';
import { INFERRED } from '../schema/field-marks.ts';
import type { InputColumn } from '../schema/input.ts';
import type { FilePlan } from '../schema/plan.ts';

export interface Hit {
  /** Counts from 1. */
  row: number;
  /** Absent where the row as a whole does not fit the columns. */
  kind?: MisfitKind;
  value: string;
}

export interface Probe {
  file: FilePlan;
  definition: Definition;
  conversion: Conversion;
  /** Finds only the cells that no wider type could hold. They keep a column from widening for its other cells. */
  isLenient: boolean;
}

function widerTypes({ type, metadata }: StructField): DataType[] {
  if (metadata[INFERRED] !== true) return [];
  return isNumeric(type)
    ? ['double', 'decimal(38,0)', 'decimal(38,18)']
    : type === 'date'
      ? ['timestamp']
      : [];
}

/** A value that is in doubt is not bad: the file is rejected for it, and a setting mends that. */
function readingsLike(reading: Reading, type: DataType): Reading[] {
  if (isNumeric(type) && !reading.mark) return (['.', ','] as const).map((mark) => ({ ...reading, mark }));
  if (!isTemporal(type) || reading.hasDateFormat) return [reading];
  return (reading.order ? [reading.order] : (['DMY', 'MDY'] as const)).map((order) => ({
    ...reading,
    order,
    hasDateFormat: true,
  }));
}

/** Outside a CASE, DuckDB would move what two of these share out of their TRY. */
function caught(value: string): string {
  return `CASE WHEN ${ROW_NUMBER} > 0 THEN try(${value}) END`;
}

function cellOf({ origin, index, header, spellings = [header] }: InputColumn): string {
  return { cell: `c${index}`, key: valueAtAny('entries', spellings), folder: "''" }[origin];
}

/** SQL for a struct that holds the column's value, and is null where the cell does not fit. */
function tried({ file, conversion }: Probe, field: StructField, reading?: Reading): string {
  const key = field.name.toLowerCase();
  const readings = reading ? new Map([[key, reading]]) : file.readings;
  const value = (misfit: string, type = field.type): string =>
    columnSql([{ ...file, readings }], { ...field, type }, conversion, misfit);
  const column = file.columns.get(key);
  const isScalar = isNumeric(field.type) || isTemporal(field.type) || field.type === 'boolean';
  if (!column || !isScalar) return caught(`{'value': ${value(CATCHABLE)}}`);
  // Each error under TRY is slow, and a scalar can do without: it is null only if it misfits or is blank.
  const isTyped = file.input.source.format === 'typed' && column.origin === 'cell';
  const isBlank = isTyped
    ? `${cellOf(column)} IS NULL`
    : `coalesce(trim(${value(SILENT, 'string')}), '') = ''`;
  return bound(
    'tried',
    value(SILENT),
    (result) => `CASE WHEN ${result} IS NOT NULL OR ${isBlank} THEN {'value': ${result}} END`,
  );
}

interface Test {
  kind?: MisfitKind;
  isBroken: string;
  value?: string;
}

function cellTest(probe: Probe, field: StructField, index: number): Test[] {
  const key = field.name.toLowerCase();
  const column = probe.file.columns.get(key);
  if (!column || (probe.isLenient && typeof field.type !== 'string')) return [];
  const types = [field.type, ...(probe.isLenient ? widerTypes(field) : [])];
  const others = types.flatMap((type) =>
    readingsLike(present(probe.file.readings.get(key)), type).map(
      (reading) => `WHEN ${tried(probe, { ...field, type }, reading)} IS NOT NULL THEN false`,
    ),
  );
  return [
    {
      kind: { problem: 'type', path: [field.name], type: typeName(field.type) },
      isBroken: `CASE WHEN d${index} IS NOT NULL THEN false ${others.join(' ')} ELSE true END`,
      value: `left(${column.origin === 'key' ? jsonScalar(cellOf(column)) : `${cellOf(column)}::VARCHAR`}, 300)`,
    },
  ];
}

function firstOf(tests: readonly Test[], offset: number): string {
  return `CASE WHEN false THEN NULL ${tests
    .map(
      ({ isBroken, value = 'NULL' }, index) =>
        `WHEN ${isBroken} THEN {'test': ${offset + index}, 'value': ${value}::VARCHAR}`,
    )
    .join(' ')} ELSE NULL::STRUCT(test INTEGER, value VARCHAR) END`;
}

/** The first `limit` such rows, in order, each with its first fault. */
export async function probeRows(session: Session, probe: Probe, limit: number): Promise<Hit[]> {
  const { file, definition, conversion, isLenient } = probe;
  const { fields } = conversion;
  const omitted = omittedFrom(file, fields);
  const guards = isLenient ? [] : rowGuards(file, CATCHABLE);
  const cells: Test[] = [
    ...fields.flatMap((field, index) => cellTest(probe, field, index)),
    ...guards.map((guard) => ({ isBroken: `${caught(guard)} IS NULL` })),
  ];
  // A value in doubt is null here, and breaks no rule for that.
  const isConverted = fields.map((_, index) => `d${index} IS NOT NULL`).join(' AND ');
  const rules: Test[] = (isLenient ? [] : rulesOf(definition, omitted)).map(({ kind, isBroken }) => ({
    kind,
    isBroken: `is_converted AND (${isBroken})`,
  }));
  const values = fields.map((field, index) => `${tried(probe, field)} AS d${index}`);
  const converted = `SELECT ${fields.map((_, index) => `d${index}.value AS c${index}`).join(', ')}, ${ROW_NUMBER}, fault, is_converted
    FROM (SELECT *, ${firstOf(cells, 0)} AS fault, ${isConverted} AS is_converted
      FROM (SELECT *, ${values.join(', ')} FROM (${sourceRows([file], true)})))`;
  const hits = await session.rows<{ row: number; test: number; value: string | null }>(`
    SELECT ${ROW_NUMBER}::DOUBLE AS row, found.test, found.value
    FROM (SELECT ${ROW_NUMBER}, coalesce(fault, ${firstOf(rules, cells.length)}) AS found FROM (${filledRows(definition, { sql: converted, omitted })}))
    WHERE found IS NOT NULL ORDER BY row LIMIT ${limit}`);
  const tests = [...cells, ...rules];
  return hits.map(({ row, test, value }) => ({ row, kind: tests[test]?.kind, value: value ?? '' }));
}
