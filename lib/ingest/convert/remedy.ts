// What to do about a value that does not fit its column. The remedy that loses nothing comes first.
import { identifier, literal } from '../../base/quote.ts';
import { type Wording, worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { convertText } from '../../formats/convert/convert-text.ts';
import { type Misfit, SILENT } from '../../formats/convert/misfit.ts';
import type { Reading } from '../../formats/convert/reading.ts';
import { amountIn } from '../../formats/convert/text-amounts.ts';
import { setting, type Source } from '../../formats/source.ts';
import { findPath } from '../../protocol/schema/field-paths.ts';
import {
  DEFAULT,
  findField,
  isNumeric,
  isTemporal,
  type PrimitiveType,
} from '../../protocol/schema/schema.ts';
import { usesOf } from '../../table/schema/column-uses.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import { CURRENCY } from '../schema/field-marks.ts';
import type { Target } from '../schema/plan.ts';
import type { IngestSettings } from '../settings.ts';

/** Only such words are offered for `nullValues`, which would destroy any other. */
const MEANS_NOTHING =
  /^(#?n[./]?a\.?|n\.?d\.?|null|\(null\)|nil|none|nan|nat|unknown|missing|undefined|\\N|[-–—?.]+)$/i;

type Aim = Pick<Target, 'definition' | 'settings'>;

/** A name as a statement needs it: quoted, unless it is plain. */
export function pasteable(name: string): string {
  return /^[a-z_]\w*$/.test(name) ? name : identifier(name);
}

/** The statement after which the column, or the field at `path`, takes any value as it is written. */
function asText({ definition }: Aim, path: string[]): Wording | undefined {
  const [name] = path;
  if (name === undefined) return undefined;
  const column = findField(definition.schema, name);
  // A field that only this file brings cannot be altered, but what holds it can.
  const known = path.findLastIndex((_, index) => findPath(definition.schema, path.slice(0, index + 1)));
  const altered = path.slice(0, Math.max(0, known) + 1);
  const isGenerated = usesOf(definition, altered).some(({ key }) => key === undefined);
  if (column && (isGenerated || (isFilled(column) && !(DEFAULT in column.metadata)))) return undefined;
  const spelled = altered.map(pasteable).join('.');
  // Another file may have brought the column by the time that someone reads this.
  const add = column ? [] : [`ADD COLUMNS IF NOT EXISTS (${spelled} STRING)`];
  return [{ clauses: [...add, `ALTER COLUMN ${spelled} TYPE STRING`] }];
}

export function keepAsText(target: Aim, path: string[]): Wording {
  const statement = asText(target, path);
  return statement
    ? worded`To keep every value as text, use ${statement}.`
    : 'Mend the value, and send the file again.';
}

interface Choice {
  name: 'dateFormat' | 'decimalMark';
  value: string;
  reading: Partial<Reading>;
}

/** The settings that the table has yet to state, and that bear on text of this type. */
function choicesFor(
  type: PrimitiveType,
  source: Source,
  { dateOrder, decimalMark }: IngestSettings,
): Choice[] {
  if (isTemporal(type) && !dateOrder)
    return (['DMY', 'MDY', 'YMD'] as const).map((order) => ({
      name: 'dateFormat',
      value: order,
      reading: { order, hasDateFormat: true },
    }));
  if (!isNumeric(type) || decimalMark || source.format === 'json' || source.format === 'typed') return [];
  return ([',', '.'] as const).map((mark) => ({ name: 'decimalMark', value: mark, reading: { mark } }));
}

/** Those under which the text can be read, found by reading it. None if it is read alike with no setting. */
async function helpfulChoices(
  session: Session,
  text: string,
  type: PrimitiveType,
  choices: Choice[],
): Promise<Choice[]> {
  if (choices.length === 0) return [];
  const reads = (reading: Partial<Reading>, as: PrimitiveType): string =>
    `${convertText('written', as, { path: [], reading: { ...reading, timeZone: 'UTC' }, row: SILENT })} IS NOT NULL`;
  // A column of whole numbers may widen, once the fraction can be read.
  const widest = isNumeric(type) ? 'double' : type;
  const { fits } = await session.row<{ fits: boolean[] }>(
    `SELECT [${[{}, ...choices.map(({ reading }) => reading)].map((reading) => reads(reading, widest)).join(', ')}] AS fits
    FROM (SELECT ${literal(text)} AS written)`,
  );
  const helpful = choices.filter((_, index) => fits[index + 1]);
  return fits[0] && helpful.length === choices.length ? [] : helpful;
}

function stated([first, ...others]: Choice[]): Wording {
  const alternatives = others.map(({ value }) => `, or ${literal(value)}`);
  return first ? worded`${setting(first.name, first.value)}${alternatives.join('')}` : '';
}

async function typeRemedy(session: Session, misfit: Misfit, source: Source, target: Aim): Promise<Wording> {
  const text = misfit.value.trim().replace(/^"(.*)"$/s, '$1');
  const type = (misfit.type ?? 'string') as PrimitiveType;
  const keep = keepAsText(target, misfit.path);
  // In JSON, `nullValues` holds only for a record's own keys.
  if (MEANS_NOTHING.test(text) && source.format !== 'typed' && misfit.path.length === 1)
    return worded`${keep} If it means "no value", say so instead with ${setting('nullValues', text)}.`;
  if (isTemporal(type) && /:\d\d\.\d{6}0*[1-9]/.test(text) && !target.settings.cutsNanoseconds)
    return worded`${keep} To drop the digits below a microsecond instead, use ${setting('cutNanoseconds', 'true')}.`;
  const amount = amountIn(text);
  if (amount && isNumeric(type) && source.format !== 'json') {
    const sign = findField(target.definition.schema, misfit.path[0] ?? '')?.metadata[CURRENCY] ?? amount.sign;
    if (sign !== amount.sign)
      return `The column holds amounts in ${sign as string}. Give each currency a column or a table of its own.`;
    const marks = await helpfulChoices(
      session,
      amount.number,
      type,
      choicesFor(type, source, target.settings),
    );
    const isInDoubt = marks.length > 1 && !source.isCommaSeparated;
    // Money seldom has three decimals, so the mark in `$1,234` most likely groups digits.
    const likeliestFirst = amount.number.includes(',') ? marks.toReversed() : marks;
    return isInDoubt
      ? worded`Its decimal mark could be read in two ways. State it with ${stated(likeliestFirst)}.`
      : keep;
  }
  const choices = await helpfulChoices(session, text, type, choicesFor(type, source, target.settings));
  if (choices.length === 0)
    return isNumeric(type) && /^-?(0|[1-9]\d*)(\.\d+)?$/.test(text)
      ? worded`${keep} A wider type of number may do instead.`
      : keep;
  // A value with one reading is in no doubt. It disagrees with the column's others, which a setting would misread.
  if (isNumeric(type))
    return choices.length > 1
      ? worded`Its decimal mark could be read in two ways. State it with ${stated(choices)}.`
      : worded`${keep} If this feed has changed its decimal mark, state that instead with ${stated(choices)}.`;
  return choices.length > 1 || !/(?<!\d)\d{4}(?!\d)/.test(text)
    ? worded`Its day, month or century is in doubt. Say how this feed writes dates with ${stated(choices)}.`
    : worded`${keep} If this feed has changed how it writes dates, state that instead with ${stated(choices)}.`;
}

export async function remedyFor(
  session: Session,
  misfit: Misfit,
  source: Source,
  target: Aim,
): Promise<Wording> {
  const { problem, path } = misfit;
  if (problem === 'type') return typeRemedy(session, misfit, source, target);
  if (problem === 'inexact') return 'Export the column as integers, and send the file again.';
  if (problem === 'unknownField' && target.settings.newColumns === 'reject')
    return worded`Let the table take new fields with ${setting('newColumns', 'add')}.`;
  const isInObject = (problem === 'unknownField' || problem === 'repeatedKey') && path.length > 0;
  return isInObject ? keepAsText(target, path) : 'Mend the row and send the file again.';
}
