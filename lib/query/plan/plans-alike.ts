// Tells whether a query binds and plans the same way each time, given the same definitions.

/** DuckDB folds these into constants as it plans, and they differ from one transaction or session to the next. */
const FOLDED_FUNCTIONS =
  /\b(now|today|age|ago|(get_)?current_\w+|localtime(stamp)?|transaction_timestamp|pg_\w+_time|txid_current|in_search_path|getvariable)\b/i;

/** A PIVOT learns its columns from the data. */
const PIVOT = /\bpivot(_wider)?\b/i;

/** `sql` holds the query and all the views and macros that it names. A column or string that is spelled so also counts. */
export function plansAlike(sql: string): boolean {
  return !FOLDED_FUNCTIONS.test(sql) && !PIVOT.test(sql);
}
