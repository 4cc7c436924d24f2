// How SQL reports a value that cannot go into its column, and how that comes back out.
import { type ErrorCode, hasCode, SiltError, shown } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import { type Wording, worded } from '../../base/wording.ts';

const MARKER = 'silt-misfit';

export interface MisfitKind {
  problem: 'type' | 'inexact' | 'unknownField' | 'repeatedKey' | 'null' | 'emptyPartition' | 'check';
  /** The column, then any fields inside it. */
  path: string[];
  /** The column's type; for a check, its name and text. */
  type?: string;
}

export interface Misfit extends MisfitKind {
  /** The value; for a broken rule, the whole row. */
  value: string;
  /** Counts from 1, where the query numbered its rows. */
  row?: number;
}

/** In place of a row's number: the misfit is raised as an error that TRY can catch, and says nothing. */
export const CATCHABLE = 'NULL::BIGINT';

/** In place of a row's number: the misfit is null. */
export const SILENT = 'NULL::INTEGER';

/** In place of a row's number, in SQL that serves many columns: `name` is SQL for the column's name, as JSON. */
export function inColumn(row: string, name: string): string {
  return `concat(${row}, ${name})`;
}

/** An expression that ends the query when it is reached. */
export function raiseMisfit(kind: MisfitKind, value: string, row: string): string {
  if (row === SILENT) return 'NULL';
  // The cast fails. The list gives it the type of NULL, in a form that the optimizer does not see through.
  if (row === CATCHABLE) return `list_resize([NULL], concat('!', left(${value}::VARCHAR, 1))::INTEGER)[1]`;
  return `error(concat(${literal(`${MARKER}\n${JSON.stringify(kind)}\n`)}, ${row}, chr(10), left(${value}::VARCHAR, 300)))`;
}

export function asMisfit(error: unknown): Misfit | undefined {
  if (!hasCode(error, 'query_failed')) return undefined;
  const match = new RegExp(
    `^Invalid Input Error: ${MARKER}\n(\\{"problem":[^\n]*\\})\n(\\d*)("[^\n]*")?\n(.*)`,
    's',
  ).exec(error.message);
  if (!match?.[1]) return undefined;
  const kind = JSON.parse(match[1]) as MisfitKind;
  return {
    ...kind,
    path: match[3] ? [JSON.parse(match[3]) as string, ...kind.path.slice(1)] : kind.path,
    row: Number(match[2]) || undefined,
    value: match[4] ?? '',
  };
}

/** `inRow` shows the row, where a rule is broken. */
export function misfitText({ problem, path, type, value }: Misfit, inRow = ` in the row ${value}`): string {
  const column = `column ${shown(path.join('.'))}`;
  return {
    type: `${shown(value)} does not fit ${column}, which is ${type}`,
    inexact: `${shown(value)} is floating-point and too large for its last digits to be sure, so it does not fit ${column}, which is ${type}`,
    unknownField: `${path.length > 0 ? column : 'the table'} has no field ${shown(value)}`,
    repeatedKey: `an object has the same key twice: ${shown(value)}`,
    null: `${column} is NOT NULL, but has no value${inRow}`,
    check: `${type} does not hold${inRow.replace(' in ', ' for ')}`,
    emptyPartition: `Delta would read the empty string in the partition ${column} as null${inRow && `,${inRow}`}`,
  }[problem];
}

export function misfitCode({ problem }: Misfit): ErrorCode {
  return ['null', 'emptyPartition', 'check'].includes(problem) ? 'constraint_violated' : 'type_mismatch';
}

/** States the misfit. The caller knows where it came from, and so adds the place and the remedy. */
export function misfitError(misfit: Misfit, place: string, remedy: Wording): SiltError {
  return new SiltError(misfitCode(misfit), worded`${place}: ${misfitText(misfit)}. ${remedy}`);
}
