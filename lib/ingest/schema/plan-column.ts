// What one of a file's columns does to the table's: its type, how its values are read, and what is remembered of them.
import type { Reading } from '../../formats/convert/reading.ts';
import type { Source } from '../../formats/source.ts';
import { field, type StructField, typeName } from '../../protocol/schema/schema.ts';
import { currencyReading } from './currencies.ts';
import { INFERRED, ONLY_NULLS, SPELLED_HEADER } from './field-marks.ts';
import { inferType, isPartlyTyped, showsValues } from './infer.ts';
import type { InputColumn } from './input.ts';
import { hasHadOnlyNulls, heldValuesKey } from './only-nulls.ts';
import type { ColumnReading } from './readings.ts';
import { withDoubtsAsText } from './stated-text.ts';
import { widen, type Widening } from './widen.ts';

interface FileContext extends Pick<Widening, 'canAddFields' | 'cannotWiden'> {
  source: Source;
  readingOf(column: InputColumn, field: StructField | undefined): ColumnReading;
  /** The table's files may be rewritten, as a change of type needs. */
  canRewrite: boolean;
}

interface ColumnPlan {
  field: StructField;
  reading: Reading;
  notes: string[];
  /** A new column is text because only some of its values are numbers or dates. */
  isMixed: boolean;
}

/** `known` is the table's column, if it has one. */
export function planColumn(
  column: InputColumn & { name: string; isRepeated?: boolean },
  known: StructField | undefined,
  context: FileContext,
): ColumnPlan {
  const canWiden = context.canRewrite && known?.metadata[INFERRED] === true;
  const hasValues = showsValues(column.observed);
  const isRetyped =
    canWiden && hasValues && hasHadOnlyNulls(known) && !context.cannotWiden.has(heldValuesKey(known.name));
  const isUntyped = !known || known.type === 'void' || isRetyped;
  const { reading, marks, notes } = context.readingOf(column, isRetyped ? undefined : known);
  const mark = reading.mark === ',' ? ',' : '.';

  const cell = column.origin === 'cell' ? context.source.columns[column.index] : undefined;
  // In JSON even a typed column can have parts with no type yet, since an object may gain a field.
  const isStatedText = column.origin === 'key' || (isUntyped && (cell?.holdsText || cell?.holdsCodes));
  const { seen, doubt } = isStatedText
    ? withDoubtsAsText(column.observed, reading, cell ?? {})
    : { seen: column.observed, doubt: undefined };
  const type =
    !known || isRetyped
      ? inferType(seen, mark)
      : widen(known.type, seen, [known.name], { ...context, mark, canWiden });
  const typed = { ...(known ?? field(column.name, type, { [INFERRED]: true })), type };

  const amounts = currencyReading(seen, typed);
  const metadata: StructField['metadata'] = { ...typed.metadata, ...marks, ...amounts.marks };
  if (column.isRepeated) metadata[SPELLED_HEADER] ??= column.header;
  if (hasValues) delete metadata[ONLY_NULLS];
  else if (isUntyped && type !== 'void' && seen.nullsOf) metadata[ONLY_NULLS] = true;

  const isChanged = !known || typeName(type) !== typeName(known.type);
  if (known && known.type !== 'void' && isChanged)
    notes.push(`${known.name} went from ${typeName(known.type)} to ${typeName(type)}.`);
  if (doubt && isChanged) notes.push(`Values of ${typed.name} stay text, since ${doubt}.`);
  return {
    field: { ...typed, metadata },
    reading: { ...reading, currency: amounts.currency },
    notes: [...notes, ...amounts.notes],
    isMixed: !known && type === 'string' && isPartlyTyped(seen),
  };
}
