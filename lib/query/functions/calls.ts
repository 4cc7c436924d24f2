// Tells, before anything is read or loaded, which calls DuckDB can take as they are.
import type { FunctionCall } from '../check.ts';
import { isBuiltIn } from './built-in.ts';

/** Spark's functions of these names take two arguments, and DuckDB's three. */
const TWO_IN_SPARK = new Set(['datediff', 'date_diff', 'date_sub']);

/** In `x.f()`, `x` is an argument, unless it is the schema of DuckDB's functions. */
export function argumentCount({ node, qualifier = 'main' }: FunctionCall): number {
  return (node.arguments?.length ?? 0) + Number(qualifier.toLowerCase() !== 'main');
}

/** Some built-in names also take Spark's arguments, where DuckDB would refuse those. */
export function needsNoMacro(call: FunctionCall): boolean {
  const mayBeSpark =
    call.name === 'to_timestamp' || (TWO_IN_SPARK.has(call.name) && argumentCount(call) === 2);
  return isBuiltIn(call.name) && !mayBeSpark;
}
