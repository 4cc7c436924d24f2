// The only way that a name or a value enters SQL text.

export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export type Literal = string | number | bigint | boolean | null | undefined | readonly Literal[];

export function literal(value: Literal): string {
  if (value === null || value === undefined) return 'NULL';
  if (typeof value === 'object') return `[${value.map(literal).join(', ')}]`;
  if (typeof value === 'string') {
    const quoted = `'${value.replaceAll("'", "''")}'`;
    // A NUL would end the statement on its way through the C API.
    return value.includes('\0') ? `(${quoted.replaceAll('\0', "' || chr(0) || '")})` : quoted;
  }
  if (typeof value === 'number' && !Number.isFinite(value)) return `'${value}'::DOUBLE`;
  const text = String(value);
  return text.startsWith('-') ? `(${text})` : text;
}

/** Escapes the characters that DuckDB would expand in a file name. */
export function globEscaped(path: string): string {
  return path.replace(/[*?[]/g, '[$&]');
}

export function fileListLiteral(paths: readonly string[]): string {
  return literal(paths.map(globEscaped));
}

/** Evaluates `value` once and names it, also where SQL has no room for a subquery. */
export function bound(name: string, value: string, body: (name: string) => string): string {
  return `list_transform([${value}], lambda ${name}: ${body(name)})[1]`;
}
