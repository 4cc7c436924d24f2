// Each case runs in Spark and in a lake, over the same rows.
import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';
import type { Peer } from '../peer.ts';

const quoted = (text: string | null) =>
  text === null ? 'CAST(NULL AS STRING)' : `decode_hex('${Buffer.from(text).toString('hex')}')`;
const texts = (...values: (string | null)[]) => [...values, null].map(quoted);
const typed = (type: string, ...values: (string | number)[]) =>
  [...values.map((value) => `'${value}'`), 'NULL'].map((value) => `CAST(${value} AS ${type})`);
const each = (make: (item: string) => string, ...items: string[]) => items.map(make);

const TO_DAYS = [
  'to_date(x)',
  "datediff(x, '2024-01-31')",
  "date_diff(DATE '2024-03-01', x)",
  'date_sub(x, 40)',
  'dateadd(x, -400)',
  'add_months(x, 1)',
  'add_months(x, -13)',
  "months_between(x, '2023-01-31 12:00:00')",
  "months_between('2021-07-15', x)",
  "next_day(x, 'Mon')",
  "next_day(x, 'SU')",
  "next_day(x, 'thursday')",
  'to_timestamp(x)',
  ...each(
    (pattern) => `date_format(x, '${pattern}')`,
    'yyyy-MM-dd HH:mm:ss.SSSSSS',
    'yy M d H m s SSS',
    'EEEE, MMMM d; E MMM',
    'hh h a D DDD %',
    'yyyyMMdd XXX Z',
  ),
];
const parsing = (pattern: string) =>
  each((name) => `${name}(x, '${pattern}')`, 'to_date', 'to_timestamp', 'unix_timestamp');

/** The values of `x`, and the expressions over it. `[…]` is a list. */
const CASES: [string[], string[]][] = [
  [
    texts(
      '2024-02-29',
      '2024-1-5',
      '1969-12-31 23:59:59.5',
      '2024-01-31T23:30:00-05:00',
      '2023-12-31 13:05',
      '2024-06-30T00:00:00.123456789Z',
    ),
    TO_DAYS,
  ],
  [
    typed('DATE', '2024-02-29', '1969-12-31', '0999-01-01'),
    [...TO_DAYS, 'unix_date(x)', 'unix_timestamp(x)', ...parsing('MM/dd')],
  ],
  [
    typed('TIMESTAMP', '2024-02-29 12:00:00.987654', '1969-12-31 23:59:59.5', '2027-01-03 00:07:09'),
    [...TO_DAYS, 'unix_seconds(x)', 'unix_millis(x)', 'unix_micros(x)', 'unix_timestamp(x)'],
  ],
  [texts('2024-02-29 01:02:03', '1969-12-31 23:59:59'), ['unix_timestamp(x)', 'to_unix_timestamp(x)']],
  [texts('02/29/2024', '12/31/1969'), parsing('MM/dd/yyyy')],
  [texts('20240229235959'), parsing('yyyyMMddHHmmss')],
  [texts('5 jan 2024 1:05 pm', '15 DEC 1999 12:00 AM'), parsing('d MMM yyyy h:mm a')],
  [texts('March 3, 2021'), parsing('MMMM d, yyyy')],
  [texts('2024-03', '1950-12'), parsing('yyyy-MM')],
  [
    texts('2024-01-31T23:30:00'),
    [...parsing("yyyy-MM-dd''T''HH:mm:ss"), "date_format(x, 'H ''h, o''''clock''')"],
  ],
  [texts('{"k y": {"a.b": 1}}'), ["get_json_object(x, '$[''k y''][''a.b'']')"]],
  [texts('13:59'), parsing('HH:mm')],
  [
    texts('2024-01-31 23:30:00.5Z', '2024-01-31 23:30:00.123-05:30', '1969-12-31 23:59:59.5Z'),
    parsing('yyyy-MM-dd HH:mm:ss.SSSXXX'),
  ],
  [texts('10/Oct/2000:13:55:36 -0700'), parsing('dd/MMM/yyyy:HH:mm:ss Z')],
  [
    typed('INT', -7, 0, 3, 86_401),
    [
      'from_unixtime(x)',
      "from_unixtime(x, 'dd.MM.yyyy HH')",
      'timestamp_seconds(x)',
      'timestamp_millis(x)',
      'timestamp_micros(x)',
      'date_from_unix_date(x)',
      'nvl(x, -1)',
      "nvl2(x, 'a', 'b')",
      'zeroifnull(x)',
      'nullifzero(x)',
      'isnull(x)',
      'isnotnull(x)',
      'equal_null(x, NULL)',
      'pmod(x, 3)',
      'pmod(x, -4)',
      'negative(x)',
      'positive(x)',
      'signum(x)',
      'space(x % 5)',
      'get([1, 2, 3, 4], x)',
      "array_repeat('a', x % 5)",
      'array_repeat(x, 2)',
      "locate('a', 'banana', x)",
      "locate('', 'banana', x)",
      "substring_index('a.b..d.e', '.', x)",
      'map_contains_key(map_of_three, x)',
      'size(map_of_three)',
      'current_timezone()',
    ],
  ],
  [typed('DOUBLE', -1.5, 1_700_000_000.75), ['from_unixtime(x)', 'timestamp_seconds(x)', 'pmod(x, 2)']],
  [typed('DOUBLE', 'NaN', 2.5), ['nanvl(x, 7)', 'signum(x)']],
  [
    texts('', 'a', ' b,añ😀a ,', 'www.a.org\n'),
    [
      "startswith(x, 'a')",
      "endswith(x, '')",
      'btrim(x)',
      "btrim(x, ' ,b')",
      "locate('a', x)",
      "locate('a', x, 5)",
      "locate('', x)",
      "substring_index(x, 'a', 1)",
      "substring_index(x, '.a', -1)",
      "find_in_set('añ😀a ', x)",
      "find_in_set('', x)",
      "find_in_set('b,a', x)",
      'sha(x)',
      'sha2(x, 256)',
      "regexp_like(x, '^w+.a')",
      "rlike(x, 'org$')",
      "regexp(x, '[a-c]')",
    ],
  ],
  [
    ['[3, NULL, 1, 3, NULL]', '[2, 5]', '[]', '[CAST(NULL AS INT)]', 'NULL'],
    [
      'size(x)',
      'array_size(x)',
      'array_max(x)',
      'array_min(x)',
      'array_compact(x)',
      'array_remove(x, 3)',
      'array_union(x, [5, 1, NULL])',
      'array_union([1], x)',
      'array_except(x, [1])',
      'array_except([5, NULL, 5, 2], x)',
      'arrays_overlap(x, [5])',
      'arrays_overlap([NULL, 1], x)',
      'sort_array(x)',
      'sort_array(x, false)',
    ],
  ],
  [
    ["['a', NULL, '']", '[CAST(NULL AS STRING)]', 'NULL'],
    ["array_join(x, '-')", "array_join(x, '-', '?')"],
  ],
  [
    texts(
      String.raw`{"a": {"b": [1, 2.50, {"c": "x\"é\n😀\u001f\/"}], "n": null}, "k y": true, "big": 12345678901234567890123, "s": "nan, ]"}`,
      '{"a": "te\\"xt😀", "A": 1e3, "big": -0.25}',
      '[{"a": 1}, [7]]',
      '{"a": {"b": 1}, "c',
      '{"a": 1,}',
      '{"a": NaN}',
      'no json',
      '{bad}',
      '',
      '12',
    ),
    each(
      (path) => `get_json_object(x, ${path})`,
      "'$.a'",
      "'$.A'",
      "'$.a.b[1]'",
      "'$.a.b[2].c'",
      "'$.a.b[9]'",
      "'$.a.n'",
      "'$.big'",
      "'$[0].a'",
      "'$[1][0]'",
      "'$.s'",
      "'$'",
    ),
  ],
];

const NUMBERS = '(VALUES (1, 2), (1, NULL), (1, 2), (1, 1), (2, NULL)) AS t(k, x)';
const LISTS = '(VALUES (1, [1, NULL]), (2, []), (3, NULL)) AS t(k, x)';
const QUERIES = [
  `SELECT sort_array(collect_list(x)) AS a, sort_array(collect_set(x)) AS b, every(x > 1) AS c, round(std(x), 9) AS d FROM ${NUMBERS} GROUP BY k ORDER BY k`,
  `SELECT collect_list(x) OVER (PARTITION BY k ORDER BY x NULLS FIRST) AS a FROM ${NUMBERS} ORDER BY k, x NULLS FIRST`,
  `SELECT k, explode(x) AS item FROM ${LISTS} ORDER BY k, item NULLS FIRST`,
  `SELECT k, explode_outer(x) AS item FROM ${LISTS} ORDER BY k, item NULLS FIRST`,
  'SELECT col FROM explode([2, 1]) ORDER BY col',
  ...CASES.map(([values, expressions]) => {
    const columns = expressions.map((sql, index) => `${sql} AS c${index}`);
    return `SELECT ${columns.join(', ')} FROM (VALUES ${values.map((value, index) => `(${index}, ${value})`).join(', ')}) AS t(n, x) ORDER BY n`;
  }),
];

function inSpark(sql: string) {
  return sql
    .replace(/'[^']*'|[[\]]/g, (text) => ({ '[': 'array(', ']': ')' })[text] ?? text)
    .replaceAll('decode_hex(', 'string(unhex(')
    .replace(/unhex\('\w*'\)/g, '$&)')
    .replaceAll('map_of_three', "map(3, 'a')");
}

function inLake(sql: string) {
  return sql
    .replace(/decode_hex(\('\w*'\))/g, 'decode(unhex$1)')
    .replaceAll('map_of_three', "MAP {3: 'a'}")
    .replaceAll('AS TIMESTAMP)', 'AS TIMESTAMPTZ)');
}

/** Spark's peer gives each number as text. */
function spelled(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(spelled);
  return typeof value === 'number'
    ? String(value)
    : typeof value === 'string'
      ? value.replace(/^(-?\d+)\.0$/, '$1')
      : value;
}

export function functionTests({ spark }: { spark: Peer }) {
  test("gives Spark's values", async () => {
    const t = testLake();
    for (const sql of QUERIES) {
      const named = (rows: Record<string, unknown>[]) =>
        rows.map((row) =>
          Object.entries(row).map(([name, value]) => `${name}: ${JSON.stringify(spelled(value))}`),
        );
      const theirs = await spark('query(sql)', { sql: inSpark(sql) });
      expect.soft(named(await t.rows(inLake(sql))), sql).toEqual(named(theirs));
    }
  });
}
