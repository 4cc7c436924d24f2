// Reads the CSV file in which Athena stores a result. It quotes every value, and leaves a NULL empty.
import { MIB } from '../../base/limits.ts';
import { identifier, literal } from '../../base/quote.ts';

export interface AthenaColumn {
  name: string;
  /** This has no arguments: `decimal`, `timestamp`, `array`. */
  type: string;
  precision: number;
  scale: number;
}

/** Athena's rows have up to 32 MB, and quoting can double that. */
const MAX_LINE_BYTES = 64 * MIB;
const MICROSECOND_DIGITS = 6;

const PLAIN_TYPES = new Map([
  ...['boolean', 'tinyint', 'smallint', 'integer', 'bigint', 'double', 'float', 'date'].map(
    (name): [string, string] => [name, name],
  ),
  ['real', 'float'],
]);

/** Any other type stays Athena's text: that of an array, map or row quotes nothing, so it cannot be read back. */
function valueSql(text: string, { type, precision, scale }: AthenaColumn): string {
  const plain = PLAIN_TYPES.get(type);
  if (plain) return `${text}::${plain}`;
  if (type === 'decimal') return `${text}::DECIMAL(${precision}, ${scale})`;
  if (type === 'varbinary') return `unhex(replace(${text}, ' ', ''))`;
  if (precision > MICROSECOND_DIGITS) return text;
  if (type === 'timestamp') return `${text}::TIMESTAMP`;
  // DuckDB wants a space before a zone's name, and none before an offset.
  if (type === 'timestamp with time zone')
    return `replace(replace(${text}, ' +', '+'), ' -', '-')::TIMESTAMPTZ`;
  return text;
}

export function athenaRowsSql(path: string, columns: readonly AthenaColumn[]): string {
  const values = columns.map(
    (column, index) => `${valueSql(`c${index}`, column)} AS ${identifier(column.name)}`,
  );
  const texts = columns.map((_, index) => `c${index}: 'VARCHAR'`);
  return `SELECT ${values.join(', ')} FROM read_csv(${literal(path)}, columns = {${texts.join(', ')}},
    auto_detect = false, header = true, delim = ',', quote = '"', escape = '"', allow_quoted_nulls = false,
    max_line_size = ${MAX_LINE_BYTES}, buffer_size = ${MAX_LINE_BYTES + MIB})`;
}
