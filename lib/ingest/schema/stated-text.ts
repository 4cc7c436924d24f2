// JSON's strings and a workbook's text cells are text by their format's own word. They become dates or numbers only
// where that needs no guess and loses nothing, and otherwise stay text where a CSV would be rejected.
import type { Reading } from '../../formats/convert/reading.ts';
import { Kind, NumberTrait, type Observed } from '../../formats/observe/observed.ts';
import type { SourceColumn } from '../../formats/source.ts';
import { isOnly, NUMERIC, TEMPORAL } from './infer.ts';

/** The values at the bottom of any objects and arrays. */
export function leavesOf(seen: Observed): Observed[] {
  const children = [...(seen.fields?.values() ?? []), seen.element ?? [], seen.values ?? []].flat();
  return children.length > 0 ? children.flatMap(leavesOf) : [seen];
}

function isDateInDoubt({ kinds }: Observed, { order, hasDateFormat }: Reading): boolean {
  if (kinds & Kind.shortYear && !hasDateFormat) return true;
  const refused = {
    DMY: Kind.monthFirst,
    MDY: Kind.dayFirst,
    none: Kind.dayFirst | Kind.monthFirst | Kind.eitherOrder,
  };
  return (kinds & refused[order === 'DMY' || order === 'MDY' ? order : 'none']) !== 0;
}

/** Why values that all look like dates, or all like numbers, stay text. */
function doubtAbout(seen: Observed, reading: Reading): string | undefined {
  if (isOnly(seen, TEMPORAL) && isDateInDoubt(seen, reading))
    return 'their day, month or century is in doubt';
  // JSON's numbers are no text, and its strings are never numbers.
  if (!isOnly(seen, NUMERIC) || reading.mark === 'plain') return undefined;
  if (!reading.mark && seen.kinds & Kind.eitherMark) return 'their decimal mark is in doubt';
  return seen.numbers[reading.mark ?? '.'].traits & NumberTrait.trailingZero
    ? 'as numbers they would lose a trailing zero'
    : undefined;
}

/** What a column with no type yet is to take its type from, and why any of it stays text. */
export function withDoubtsAsText(
  column: Observed,
  reading: Reading,
  { holdsCodes, holdsText }: Partial<SourceColumn>,
): { seen: Observed; doubt?: string } {
  let doubt: string | undefined;
  const settled = (seen: Observed): Observed => {
    const own = holdsCodes ? undefined : doubtAbout(seen, reading);
    doubt ??= own;
    return {
      ...seen,
      kinds: own || holdsCodes || (holdsText && seen.kinds & Kind.boolean) ? Kind.text : seen.kinds,
      fields: seen.fields && new Map([...seen.fields].map(([key, child]) => [key, settled(child)])),
      element: seen.element && settled(seen.element),
      values: seen.values && settled(seen.values),
    };
  };
  return { seen: settled(column), doubt };
}
