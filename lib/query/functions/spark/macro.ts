// What the definitions of Spark's functions are made of. Each is a DuckDB macro that gives Spark's value or an error.
import { present } from '../../../base/collections.ts';
import { shown, SiltError } from '../../../base/errors.ts';
import { literal } from '../../../base/quote.ts';
import { SPARK_FUNCTIONS, type Term } from '../../../values/spark-functions.ts';
import type { FunctionCall } from '../../check.ts';
import { argumentCount } from '../calls.ts';

/** Gives what follows the name in CREATE MACRO, for a query that makes these calls. */
export type SparkMacro = string | ((calls: FunctionCall[]) => string);

/** Gives a call's last argument, if that is a string constant. */
export function lastText({ node }: FunctionCall): string | undefined {
  const constant = node.arguments?.at(-1)?.expression.literal as { kind: string; text?: string } | undefined;
  return constant?.kind === 'STRING' ? (constant.text ?? '') : undefined;
}

export function inexact(what: string, instead: string): SiltError {
  return new SiltError(
    'unsupported',
    `Siltlake cannot run ${what} exactly as Spark does. In DuckDB's SQL, write ${instead}.`,
  );
}

/** Makes an expression that fails for `value`, and names what to write instead. */
export function refusing(name: string, value: string, instead: string): string {
  const before = literal(`${name} cannot take '`);
  return `error(${before} || ${value} || ${literal(`' as Spark would. In DuckDB's SQL, write ${instead}.`)})`;
}

/**
 * Makes an expression with a branch for each constant that the calls give as their second argument, `p`. A macro cannot
 * translate a pattern itself, and DuckDB drops the other branches before the query runs.
 */
export function byConstant(
  calls: FunctionCall[],
  instead: string,
  branch: (text: string) => string | undefined,
): string {
  const branches = calls
    .filter((call) => argumentCount(call) === 2)
    .map((call) => {
      const text = lastText(call);
      if (text === undefined)
        throw inexact(`${call.name} with a second argument that is no string constant`, instead);
      const sql = branch(text);
      if (sql === undefined) throw inexact(`${call.name} with ${shown(text)}`, instead);
      return `WHEN ${literal(text)} THEN ${sql}`;
    });
  return branches.length > 0 ? `CASE p ${[...new Set(branches)].join(' ')} END` : 'NULL';
}

/** Gives the translation that stored expressions use, such as those of generated columns. */
export function translated(name: string, ...terms: Term[]): string | undefined {
  return present(SPARK_FUNCTIONS.get(name))(terms)?.sql;
}
