// How SQL reports a value that cannot go into its column, and how that comes back out.
import { hasCode, SiltError, shown } from '../base/errors.ts';
import { literal } from '../base/quote.ts';

const MARKER = 'silt-misfit';

export interface MisfitKind {
  problem: 'type' | 'unknownField' | 'repeatedKey' | 'null' | 'emptyPartition' | 'check';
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

/** An expression that ends the query when it is reached. */
export function raiseMisfit(kind: MisfitKind, value: string, row: string): string {
  return `error(concat(${literal(`${MARKER}\n${JSON.stringify(kind)}\n`)}, ${row}, chr(10), left(${value}::VARCHAR, 300)))`;
}

export function asMisfit(error: unknown): Misfit | undefined {
  if (!hasCode(error, 'query_failed')) return undefined;
  const match = new RegExp(
    `^Invalid Input Error: ${MARKER}\n(\\{"problem":[^\n]*\\})\n(\\d*)\n(.*)`,
    's',
  ).exec(error.message);
  if (!match?.[1]) return undefined;
  return {
    ...(JSON.parse(match[1]) as MisfitKind),
    row: Number(match[2]) || undefined,
    value: match[3] ?? '',
  };
}

/** States the misfit. The caller knows where it came from, and so adds the place and the remedy. */
export function misfitError(
  { problem, path, type, value }: Misfit,
  place: string,
  remedy: string,
): SiltError {
  const column = `column ${shown(path.join('.'))}`;
  const statement = {
    type: `${shown(value)} does not fit ${column}, which is ${type}`,
    unknownField: `${path.length > 0 ? column : 'the table'} has no field ${shown(value)}`,
    repeatedKey: `an object has the same key twice: ${shown(value)}`,
    null: `${column} is NOT NULL, but has no value in the row ${value}`,
    check: `${type} does not hold for the row ${value}`,
    emptyPartition: `Delta would read the empty string in the partition ${column} as null, in the row ${value}`,
  }[problem];
  const code = ['null', 'emptyPartition', 'check'].includes(problem)
    ? 'constraint_violated'
    : 'type_mismatch';
  return new SiltError(code, `${place}: ${statement}. ${remedy}`);
}
