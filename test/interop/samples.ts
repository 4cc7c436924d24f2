/** For each primitive type, values in SQL at its edges. */
export const SAMPLES: Record<string, string[]> = {
  BOOLEAN: ['true', 'false'],
  TINYINT: ['-128', '127'],
  SMALLINT: ['-32768', '32767'],
  INT: ['-2147483648', '2147483647'],
  BIGINT: ['-9223372036854775808', '9007199254740993', '9223372036854775807'],
  FLOAT: ['-1.5', '0.25'],
  DOUBLE: ['-0.1', '0.30000000000000004', '1e300'],
  'DECIMAL(10,2)': ['0.05', '1.50', '99999999.99'],
  'DECIMAL(38,6)': ['0.000001', '99999999999999999999999999999999.999999'],
  STRING: ['a b', 'a+b', 'a%20b', 'a/b', 'a=b', 'a:b', '100%', 'é😀', 'null', '?#*[x]'],
  BINARY: ['abc', 'a b/c'],
  DATE: ['0001-01-01', '1969-12-31', '9999-12-31'],
  TIMESTAMP: ['1969-12-31 23:59:59.5', '2026-12-01 10:00:00.123456', '9999-12-31 23:59:59'],
  TIMESTAMP_NTZ: ['1969-12-31 23:59:59.5', '2026-12-01 10:00:00.123456'],
};

const IN_QUERIES: Record<string, string> = { TIMESTAMP: 'TIMESTAMPTZ', TIMESTAMP_NTZ: 'TIMESTAMP' };

/** A `VALUES` list of (id, value), which ends with a null. */
export function valuesOf(type: string, texts: string[]) {
  const values = [...texts.map((text) => `'${text}'::${IN_QUERIES[type] ?? type}`), 'NULL'];
  return `VALUES ${values.map((value, id) => `(${id}, ${value})`).join(', ')}`;
}
