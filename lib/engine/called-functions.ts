// Asks DuckDB's parser what an expression calls, so that a string or a column's name is never taken for a function.

/** SQL for the list of functions that the expression in `text`, itself SQL for a string, calls. */
export function calledFunctions(text: string): string {
  return `json_extract_string(json_serialize_sql('SELECT ' || ${text}), '$..function_name')`;
}
