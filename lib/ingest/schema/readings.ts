// Settles how `03/04/2026` and `1.234` are read: by the setting, else the file's one possible
// reading, else what the column's earlier files all showed.
import { type DecimalMark, Kind, NumberTrait, type Observed } from '../../formats/observe/observed.ts';
import type { DateOrder, Reading } from '../../formats/convert/reading.ts';
import type { StructField } from '../../protocol/schema/schema.ts';
import { durationMarks } from './duration-units.ts';
import { SEEN_DATE_ORDER, SEEN_DECIMAL_MARK } from './field-marks.ts';
import { isOnly, NUMERIC, TEMPORAL } from './infer.ts';
import type { Input, InputColumn } from './input.ts';
import { leavesOf } from './stated-text.ts';
import type { IngestSettings } from '../settings.ts';

export interface ColumnReading {
  reading: Reading;
  /** Field metadata that records what this file showed. */
  marks: Record<string, string>;
  notes: string[];
}

function shownOrder(seen: Observed): DateOrder | undefined {
  const shown = isOnly(seen, TEMPORAL) ? seen.kinds & (Kind.dayFirst | Kind.monthFirst) : 0;
  return shown === Kind.dayFirst ? 'DMY' : shown === Kind.monthFirst ? 'MDY' : undefined;
}

function shownMark(seen: Observed): DecimalMark | undefined {
  const readable = (['.', ','] as const).filter(
    (mark) => !(seen.numbers[mark].traits & NumberTrait.unreadable),
  );
  return isOnly(seen, NUMERIC) && seen.kinds & Kind.number && readable.length === 1 ? readable[0] : undefined;
}

function theOnly<T>(values: (T | undefined)[]): T | undefined {
  const distinct = new Set(values.filter((value) => value !== undefined));
  return distinct.size === 1 ? [...distinct][0] : undefined;
}

/** Returns the reading of each of the input's columns, given the table's field for it, if there is one. */
export function readingsOf(
  input: Input,
  settings: IngestSettings,
): (column: InputColumn, field: StructField | undefined) => ColumnReading {
  const { format, columns } = input.source;
  const inFile = input.columns.filter(({ origin }) => origin !== 'folder');
  const fileOrder = theOnly(inFile.flatMap(({ observed }) => leavesOf(observed)).map(shownOrder));
  // A workbook's number cells are always spelled with a point, which says nothing of its text.
  const fileMark = theOnly(
    inFile.filter(({ index }) => !columns[index]?.holdsFractions).map(({ observed }) => shownMark(observed)),
  );
  const stated = {
    order: settings.dateOrder,
    hasDateFormat: settings.dateOrder !== undefined,
    timeZone: settings.timeZone,
    cutsNanoseconds: settings.cutsNanoseconds,
  };

  return ({ origin, index, observed: seen }, field) => {
    const column = origin === 'cell' ? columns[index] : undefined;
    if (column?.durations?.length && field) {
      const marks = durationMarks(column, field, settings);
      return { reading: { ...stated, mark: 'plain', durations: column.durations }, marks, notes: [] };
    }
    if (column && format === 'typed') return { reading: { ...stated, mark: 'plain' }, marks: {}, notes: [] };
    const result: ColumnReading = { reading: { ...stated }, marks: {}, notes: [] };
    const settle = <T extends string>(
      key: string,
      own: T | undefined,
      ofFile: T | undefined,
      isAmbiguous: number,
      what: string,
    ): T | undefined => {
      const earlier = field?.metadata[key] as T | 'mixed' | undefined;
      const shown = own ?? (isAmbiguous ? ofFile : undefined);
      if (shown) result.marks[key] = (earlier ?? shown) === shown ? shown : 'mixed';
      if (shown || !isAmbiguous || earlier === undefined || earlier === 'mixed') return shown;
      result.notes.push(`${field?.name} was read with the ${what} '${earlier}', as in its earlier files.`);
      return earlier;
    };
    const leaves = leavesOf(seen);
    // JSON is looked at before it is matched, so a text column shows dates too, and takes them as they are.
    if (origin === 'key' && field?.type === 'string')
      return { ...result, reading: { ...stated, mark: 'plain' } };
    result.reading.order ??= settle(
      SEEN_DATE_ORDER,
      theOnly(leaves.map(shownOrder)),
      fileOrder,
      Number(leaves.some((leaf) => isOnly(leaf, TEMPORAL) && leaf.kinds & Kind.eitherOrder)),
      'date order',
    );
    const settleMark = (): DecimalMark | undefined =>
      settle(SEEN_DECIMAL_MARK, shownMark(seen), fileMark, seen.kinds & Kind.eitherMark, 'decimal mark');
    if (origin === 'key' || (column && format === 'sheet' && !column.holdsText)) {
      // Their numbers are spelled plainly, and under any other mark 1.234 would be a thousand.
      result.reading.mark = 'plain';
    } else if (column && format === 'sheet') {
      const expected = settings.decimalMark ?? field?.metadata[SEEN_DECIMAL_MARK];
      const hasComma = (seen.kinds & Kind.comma) !== 0;
      const isTyped = field !== undefined && field.type !== 'void';
      if (isTyped && !hasComma && !seen.currencies && (field.metadata[SEEN_DECIMAL_MARK] ?? '.') === '.') {
        // Plain text fits a column of numbers whatever the setting, unless the column has had a decimal comma.
        result.reading.mark = '.';
      } else if (column.holdsFractions) {
        // The number cells allow only a point. Text beside them such as 1,234 may have been meant otherwise.
        const isInDoubt = column.holdsAmbiguousText && (expected ?? (hasComma ? ',' : '.')) !== '.';
        result.reading.mark = isInDoubt ? (isTyped && hasComma ? 'plain' : undefined) : '.';
      } else if (settings.decimalMark) {
        const isUsed = isOnly(seen, NUMERIC) ? settings.decimalMark : undefined;
        result.reading.mark = settle(SEEN_DECIMAL_MARK, isUsed, undefined, 0, '') ?? settings.decimalMark;
      } else {
        result.reading.mark = settleMark();
      }
    } else if (origin === 'folder' || input.source.isCommaSeparated) {
      // Here a comma is a decimal mark only by the setting. Under that setting it never groups digits.
      const isCommaMark = settings.decimalMark === ',' && origin === 'cell';
      result.reading.mark = isCommaMark ? (seen.kinds & Kind.comma ? ',' : 'plain') : '.';
      if (result.reading.mark === '.' && shownMark(seen) === '.')
        settle(SEEN_DECIMAL_MARK, '.', undefined, 0, '');
    } else {
      result.reading.mark = settings.decimalMark ?? settleMark();
    }
    return result;
  };
}
