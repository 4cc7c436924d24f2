// A column of numbers takes amounts of money without their sign, and so only ever in one currency.
import { SiltError } from '../../base/errors.ts';
import { Kind, type Observed } from '../../formats/observe/observed.ts';
import { isNumeric, type StructField } from '../../protocol/schema/schema.ts';
import { CURRENCY } from './field-marks.ts';
import type { ColumnReading } from './readings.ts';

/** How `field` takes the amounts that a file's column showed. Throws where it has had another currency. */
export function currencyReading(
  { currencies = [], kinds }: Observed,
  { name, type, metadata }: StructField,
): Pick<ColumnReading, 'marks' | 'notes'> & Pick<ColumnReading['reading'], 'currency'> {
  const earlier = metadata[CURRENCY] as string | undefined;
  const sign = earlier ?? (currencies.length === 1 ? currencies[0] : undefined);
  if (!isNumeric(type) || currencies.length === 0 || sign === undefined) return { marks: {}, notes: [] };
  // Where the file has the column's sign too, the conversion names the row with the other.
  if (currencies.length === 1 && currencies[0] !== sign)
    throw new SiltError(
      'type_mismatch',
      `The column ${name} holds amounts in ${sign}, but the file has them in ${currencies[0]}. Load it into another table, or give each currency a column of its own.`,
    );
  return {
    currency: { sign, isRequired: !(kinds & Kind.bareNumber) },
    marks: { [CURRENCY]: sign },
    notes: [`${name} has amounts in ${sign}, which were loaded as numbers without the sign.`],
  };
}
