import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readsCatalog, withoutDatabase } from '../../cli/pg/catalog/routing.ts';
import { lex, statementsIn } from '../../cli/pg/lexer.ts';
import { parsePgStatement } from '../../cli/pg/statements.ts';
import { binaryReader, binaryWriter } from '../../cli/pg/values/binary.ts';
import { parameterColumns } from '../../cli/pg/values/parameter-columns.ts';
import { forLake } from '../../cli/pg/values/parameters.ts';
import { Rows } from '../../cli/pg/values/rows.ts';
import { textColumn } from '../../cli/pg/values/types.ts';

const SEEDED = { seed: 19, numRuns: 200 };

// The bytes are what PostgreSQL's own send functions give.
test.each([
  [1700, '-12345.06780', '0003000140000005000109 2902a6'],
  [1700, '0.00001', '0001fffe0000000503e8'],
  [1700, '0.00', '0000000000000002'],
  [1082, '0044-03-15 BC', 'fff49d7b'],
  [1184, '1999-12-31 23:59:59.999999+00', 'ffffffffffffffff'],
  [1114, 'infinity', '7fffffffffffffff'],
  [701, '-0', '8000000000000000'],
  [1007, '{"1",NULL}', '000000010000000100000017 0000000200000001 0000000400000001 ffffffff'],
])('the type %i writes and reads %s in binary', (oid, text, hex) => {
  const bytes = Buffer.from(hex.replaceAll(' ', ''), 'hex');
  expect(binaryWriter(oid)(Buffer.from(text))).toEqual(bytes);
  expect(binaryReader(oid)(bytes)).toBe(text);
});

test.each([
  ['a digit over 9999', '0001 0000 0000 0000 2710', '22P03'],
  ['a negative digit', '0001 0000 0000 0000 ffff', '22P03'],
  ['an unknown sign', '0001 0000 8000 0000 0001', '22P03'],
  ['a negative scale', '0001 0000 0000 ffff 0001', '22P03'],
  ['a huge weight', '0000 7fff 0000 0000', '22003'],
  ['a huge scale', '0000 0000 0000 7fff', '22003'],
])('a binary numeric with %s is refused', (_, hex, state) => {
  const bytes = Buffer.from(hex.replaceAll(' ', ''), 'hex');
  expect(() => binaryReader(1700)(bytes)).toThrow(expect.objectContaining({ state }));
});

test.each(['9'.repeat(38), `0.${'9'.repeat(38)}`])('the widest numeric, %s, is read in binary', (text) => {
  expect(binaryReader(1700)(binaryWriter(1700)(Buffer.from(text)))).toBe(text);
});

test('a numeric is judged in one pass, however many spaces come before it', () => {
  const value = { oid: 1700, bytes: Buffer.from(`${' '.repeat(1e6)}x`), isBinary: false };
  expect(forLake(lex('SELECT $1'), [value], () => undefined).sql).toBe('SELECT ($1::DOUBLE)');
});

test("a setting may be named as one of JavaScript's members", () => {
  expect(parsePgStatement(lex('RESET constructor'))).toEqual({ kind: 'reset', name: 'constructor' });
  expect(parsePgStatement(lex('SHOW __proto__')).kind).toBe('read');
});

test('every binary timestamp survives its text', () => {
  const check = (micros: bigint) => {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64BE(micros);
    expect(binaryWriter(1184)(Buffer.from(binaryReader(1184)(bytes)))).toEqual(bytes);
  };
  fc.assert(fc.property(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), check), SEEDED);
});

test('rows keep any text, and tell it from null', async () => {
  const cell = fc.option(
    fc.string({ unit: fc.constantFrom('\\', 'N', 't', '\t', '\n', '\r', '\0', 'é', 'plain') }),
  );
  const check = async (rows: (string | null)[][]) => {
    const records = await Rows.of(['a', 'b'].map(textColumn), rows).records();
    expect(records.map(({ a = null, b = null }) => [a, b])).toEqual(rows);
  };
  await fc.assert(fc.asyncProperty(fc.array(fc.tuple(cell, cell)), check), SEEDED);
});

test('a semicolon in a quote or a comment ends no statement', () => {
  const statements = ["SELECT ';''', E'\\';', \";\", `;`", 'SELECT $a$;$$;$a$ /* ; /* ; */ ; */ + 1'];
  expect(statementsIn(`${statements.join('; -- ;\n')};;`).map(({ sql }) => sql)).toEqual(statements);
});

test.each([
  ['SELECT * FROM pg_class', true],
  ['SELECT * FROM INFORMATION_SCHEMA.tables', true],
  ["SELECT 't'::regclass", true],
  ['SELECT pg_catalog.version()', false],
  ["SELECT pg_rating, 'pg_class' FROM pg_films -- pg_class", false],
  ['SELECT * FROM main.pg_class', false],
])('%s reads the catalog: %s', (sql, reads) => {
  expect(readsCatalog(lex(sql))).toBe(reads);
});

test('the database is dropped only from a statement that names a table with it', () => {
  const changed = (sql: string) => withoutDatabase(lex(sql)).sql.replace(/ +/g, ' ');
  expect(changed('SELECT lake.s.a.x FROM "lake"."s"."a", lake.s.b')).toBe('SELECT s.a.x FROM "s"."a", s.b');
  for (const sql of ['SELECT lake.place.depth FROM lake', "COMMENT ON COLUMN lake.t.c IS ''"])
    expect(changed(sql)).toBe(sql);
});

test.each([
  ['INSERT INTO s.t VALUES ($1, f($2, $3), $4), ($5, 1, $6 + 1)', { 0: 0, 3: 2, 4: 0 }],
  ['INSERT INTO t ("B", a) VALUES ($1, $2)', { 0: 'b', 1: 'a' }],
  ['UPDATE t SET a = $1, b = $2 + 1 WHERE t.c >= $3 AND 2 * d = $4 AND place.e = $5', { 0: 'a', 2: 'c' }],
  ['SELECT a FROM t AS x WHERE x.a <> $1 LIMIT $2', { 0: 'a' }],
  ['SELECT a FROM t, u WHERE a = $1', {}],
  ['DELETE FROM t WHERE a IN (SELECT a FROM u WHERE b = $1)', {}],
])('the parameters of %s meet the columns %o', (sql, columns) => {
  expect(Object.fromEntries(parameterColumns(lex(sql))?.columns ?? [])).toEqual(columns);
});
