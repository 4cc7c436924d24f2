// Statements for the targets `sql` and `wire`, and the ways to damage one.
import { ODD_TOKENS, STATEMENTS } from '../faults/generated.ts';
import type { Random } from '../simulation/random.ts';
import { EVERY_DEFINITION } from '../support/every-definition.ts';
import { mutateText, mutateValue, ODD_NUMBERS, oddText, spliced } from './mutate.ts';

export const TABLE = `CREATE TABLE t TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true', 'delta.columnMapping.mode' = 'name')
  AS SELECT * FROM (VALUES (1, 'a'), (2, NULL)) AS given(id, v)`;

const MORE = `BEGIN; UPDATE t SET v = 'b' WHERE id = 1; SELECT count(*) FROM t; COMMIT
BEGIN READ ONLY; FROM t LIMIT 1 OFFSET 1; ROLLBACK
CREATE OR REPLACE TEMP TABLE x AS SELECT 1 AS a; INSERT INTO x VALUES (2); FROM x
CREATE TEMP VIEW x AS FROM t; DESCRIBE x; DROP VIEW x
CREATE SCHEMA IF NOT EXISTS s COMMENT 'c'; USE s; SHOW TABLES IN s; USE main; DROP SCHEMA s CASCADE
EXPLAIN ANALYZE SELECT v FROM t WHERE id BETWEEN 1 AND 2 AND v LIKE 'a%'
SELECT id FROM t WHERE id IN (1, 2) OR v > 'a' OR id::DOUBLE < 1.5 ORDER BY 1
FROM t TIMESTAMP AS OF '2026-01-01 10:00:00'
FROM t VERSION AS OF 0
FROM table_changes('t', '2020-01-01', '2099-01-01')
PIVOT t ON v USING sum(id)
SUMMARIZE t
FROM information_schema.columns WHERE table_name = 't'
CREATE OR REPLACE TABLE u LIKE t; ALTER TABLE u RENAME TO y; TRUNCATE TABLE y; DROP TABLE y
CREATE OR REPLACE TABLE u PARTITIONED BY (p) AS SELECT 1 AS n, 'a' AS p, DATE '2026-01-01' AS d; FROM u WHERE p = 'a'
CREATE OR REPLACE TABLE u (a DECIMAL(10, 2) DEFAULT 1, b VARCHAR(3), c TIMESTAMP DEFAULT '2026-01-01'); INSERT INTO u (b) VALUES ('a')
CREATE OR REPLACE TABLE u (n BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 1 INCREMENT BY 1), a INT); INSERT INTO u (a) VALUES (1), (2)
ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '2', 'delta.logRetentionDuration' = 'interval 30 days')
ALTER TABLE t SET TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 7 days', 'delta.dataSkippingNumIndexedCols' = '1'); VACUUM t
ALTER TABLE t SET TBLPROPERTIES ('silt.ingest.timeZone' = 'UTC', 'silt.ingest.key' = 'id')
ALTER TABLE t CLUSTER BY (id); OPTIMIZE t
COMMENT ON COLUMN t.v IS 'c'; COMMENT ON TABLE t IS 'c'; SHOW CREATE TABLE t
DESCRIBE DETAIL t; DESCRIBE EXTENDED t; SHOW COLUMNS IN t; SHOW TBLPROPERTIES t; SHOW TAGS t; SHOW MAINTENANCE t
RESTORE TABLE t TO VERSION AS OF 0
CREATE OR REPLACE MACRO f(a, b := 1) AS a + b; SELECT f(1, b := 2); SHOW MACROS; DROP MACRO f
CREATE OR REPLACE SCHEDULE e EVERY '2 hours' AS SELECT 1; SHOW SCHEDULES; SHOW SCHEDULE HISTORY e; DROP SCHEDULE e
CREATE OR REPLACE SCHEDULE c CRON '5 4 1-3 * 1' AT TIME ZONE 'UTC' AS SELECT 1; SHOW SCHEDULES; RUN SCHEDULE c
CREATE OR REPLACE TEST k ON t AS FROM t WHERE id < 0; RUN TESTS ON t; SHOW TESTS; DROP TEST k
CREATE USER a; GRANT SELECT ON TABLE t TO a; SHOW GRANTS TO a; REVOKE ALL ON TABLE t FROM a; ALTER USER a ROTATE TOKEN; DROP USER a
CREATE RECIPIENT b COMMENT 'c'; ALTER RECIPIENT b ROTATE TOKEN; SHOW RECIPIENTS; DROP RECIPIENT b
CREATE ROUTE 'b/{table}/*' TO 'raw.{table}'; SHOW ROUTES; DROP ROUTE 'b/{table}/*'
SELECT make_timestamp(2026, 1, 2, 3, 4, 5.5), make_date(2026, 1, 2)
SELECT make_timestamp(1700000000), to_timestamp(1700000000), from_unixtime(1700000000, 'yyyy-MM-dd')
SELECT date_format('2026-01-02 03:04:05', 'yyyy-MM-dd HH:mm'), to_date('02.01.2026', 'dd.MM.yyyy')
SELECT date_add(DATE '2026-01-02', 3), add_months('2026-01-31', 1), datediff('2026-01-02', '2025-01-02')
SELECT unix_timestamp('2026-01-02 03:04:05'), timestamp_millis(1), date_trunc('day', TIMESTAMP '2026-01-02')
SELECT get_json_object('{"a":[1]}', '$.a[0]'), nvl(NULL, 1), substring('abc', 1, 2), round(2.5, 1)
SELECT INTERVAL '1' DAY AS i, TIME '10:00:00' AS t, TIMESTAMPTZ '2026-01-02' AS z, [1.5, 2] AS l, {'a': 1} AS s, MAP {'k': 1} AS m`;

/** A word of SQL: a string, a quoted name, a number, a name or a symbol. */
const WORD = /\$a\$[^]*?\$a\$|'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\$?\d+(?:\.\d+)?|\w+|[:<>=|!]+|\S/g;
export const wordsOf = (sql: string): string[] => sql.match(WORD) ?? [];

export const CORPUS = [
  ...STATEMENTS,
  ...MORE.split('\n').map(wordsOf),
  // These then find the table that they name.
  ...EVERY_DEFINITION.split(/;\n/).map((sql) =>
    wordsOf(sql.replace(/(?<=ON |ADD TABLE |ON TABLE )orders/, 't')),
  ),
].filter((words) => words.length > 0);

const NAMES = [
  't',
  'u',
  'id',
  'v',
  'main.t',
  'lake.main.t',
  'T',
  'a.b.c.d',
  '_source_file',
  '_change_type',
  'NULL',
];
const TYPES =
  'INT BIGINT TINYINT STRING DATE TIMESTAMP TIMESTAMP_NTZ BOOLEAN BINARY DOUBLE VARIANT VOID UUID'.split(' ');

/** A word of the same sort, with which the statement may still parse. */
function alike(random: Random, word: string) {
  const quoted = (mark: string, text: string) => mark + text.replaceAll(mark, mark + mark) + mark;
  if (/^\d/.test(word)) return random.pick(ODD_NUMBERS);
  if (word.startsWith("'"))
    return quoted("'", random.pick([mutateValue, mutateText, oddText])(random, word.slice(1, -1)));
  if (TYPES.includes(word)) return random.pick(TYPES);
  return random.chance(0.5) ? random.pick(NAMES) : quoted(random.pick(['"', '`']), oddText(random));
}

function edited(random: Random, words: string[], corpus: string[][]) {
  const values = [...words.keys()].filter(
    (at) => /^['"`\da-z]/.test(words[at]!) || TYPES.includes(words[at]!),
  );
  const constants = values.filter((at) => /^['\d]/.test(words[at]!));
  const at = random.pick(constants.length > 0 && random.chance(0.6) ? constants : values);
  if (at !== undefined && random.chance(0.65)) {
    if (random.chance(0.95)) return words.with(at, alike(random, words[at]!));
    const [open, close] = random.pick(['( )', '[ ]', 'ARRAY< >', '(SELECT( ))', 'abs( )']).split(' ');
    const depth = random.scale(1, 5000);
    return words.with(at, open!.repeat(depth) + words[at] + close!.repeat(depth));
  }
  return spliced(random, words, () => {
    if (random.chance(0.2)) return [random.pick(ODD_TOKENS)];
    const other = random.pick(corpus);
    const from = random.below(other.length);
    return other.slice(from, from + random.scale(1, 8));
  });
}

/** What could name an address, or a path outside the lake. No input that holds it is run. */
export const LEAVES_LAKE = /location|:\/\/|['"`]\s*[/~]|\.\.[/\\]/i;

export function mutateSql(random: Random, sample: string[], corpus: string[][]): string {
  let words = sample;
  do words = edited(random, words, corpus);
  while (random.chance(0.25));
  const sql = random.chance(0.08) ? mutateText(random, sample.join(' ')) : words.join(' ');
  return LEAVES_LAKE.test(sql) ? mutateSql(random, sample, corpus) : sql;
}
