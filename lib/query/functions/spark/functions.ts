// Gives a query those of Spark's functions that it calls, as macros. Only such a query loads this file.
import { present } from '../../../base/collections.ts';
import { bound } from '../../../base/quote.ts';
import type { Session } from '../../../engine/session.ts';
import type { Term } from '../../../values/spark-functions.ts';
import { type FunctionCall, folded } from '../../check.ts';
import { nodesIn, treeOf } from '../../parse/query-tree.ts';
import { DATE_MACROS } from './dates.ts';
import { getJsonObject } from './json.ts';
import { byConstant, inexact, type SparkMacro, translated } from './macro.ts';
import { SPELLINGS } from './spellings.ts';

const text = (sql: string): Term => ({ sql: `${sql}::VARCHAR`, type: 'string' });
const any = (sql: string): Term => ({ sql, type: 'void' });

function regexpLike(calls: FunctionCall[]): string {
  const matches = (pattern: string): string | undefined =>
    translated('regexp_like', text('x'), { ...text('p'), text: pattern });
  return `(x, p) AS ${byConstant(calls, 'regexp_matches(text, pattern)', matches)}`;
}

/** Keeps the first of equal items, and one null. DuckDB's list_distinct keeps neither the order nor a null. */
function inOrderOnce(list: string): string {
  return bound('items', list, () => 'list_filter(items, lambda item, n: list_position(items, item) = n)');
}

/** Spark's size takes a list or a map. DuckDB picks the second form for a map of any types. */
const SIZE = '(x) AS array_length(x)::INTEGER, (x MAP(VARCHAR, VARCHAR)) AS cardinality(x)::INTEGER';
const OR_ONE_NULL = 'unnest(CASE WHEN len(x) > 0 THEN x ELSE [NULL] END)';

const MACROS = new Map(
  Object.entries<SparkMacro>({
    ...DATE_MACROS,
    get_json_object: getJsonObject,

    nvl: `(a, b) AS ${present(translated('nvl', any('a'), any('b')))}`,
    nvl2: '(a, b, c) AS CASE WHEN a IS NOT NULL THEN b ELSE c END',
    nanvl: '(a, b) AS CASE WHEN isnan(a) THEN b ELSE a END',
    zeroifnull: '(x) AS coalesce(x, 0)',
    nullifzero: '(x) AS CASE WHEN x = 0 THEN NULL ELSE x END',
    isnull: `(x) AS ${present(translated('isnull', any('x')))}`,
    isnotnull: `(x) AS ${present(translated('isnotnull', any('x')))}`,
    equal_null: '(a, b) AS a IS NOT DISTINCT FROM b',
    raise_error: '(x) AS error(x)',

    pmod: "(a, b) AS CASE WHEN b = 0 AND a IS NOT NULL THEN error('pmod cannot divide by zero.') WHEN a % b < 0 THEN (a % b + b) % b ELSE a % b END",
    negative: '(x) AS -x',
    positive: '(x) AS +x',
    signum: '(x) AS CASE WHEN isnan(x::DOUBLE) THEN x::DOUBLE ELSE sign(x)::DOUBLE END',

    startswith: `(a, b) AS ${present(translated('startswith', text('a'), text('b')))}`,
    endswith: `(a, b) AS ${present(translated('endswith', text('a'), text('b')))}`,
    btrim: `(x) AS ${present(translated('trim', text('x')))}, (x, cut) AS trim(x, cut)`,
    space: "(n) AS repeat(' ', n)",
    locate: `(part, x) AS instr(x, part)::INTEGER, (part, x, start) AS (CASE WHEN start IS NULL THEN 0
      WHEN part IS NULL OR x IS NULL THEN NULL WHEN start < 1 THEN 0 WHEN part = '' THEN 1
      ELSE coalesce(nullif(instr(x[start:], part), 0) + start - 1, 0) END)::INTEGER`,
    substring_index: `(x, mark, n) AS CASE WHEN x IS NULL OR mark IS NULL OR n IS NULL THEN NULL WHEN n = 0 OR mark = '' THEN ''
      WHEN list_bool_or(list_transform(range(1, length(mark)), lambda "silt n": ends_with(mark, mark[:"silt n"])))
      THEN error('substring_index cannot take a delimiter that can overlap itself. In DuckDB''s SQL, write split_part or string_split.')
      WHEN n > 0 THEN array_to_string(string_split(x, mark)[:n], mark)
      ELSE array_to_string(string_split(x, mark)[greatest(len(string_split(x, mark)) + n + 1, 1):], mark) END`,
    find_in_set:
      "(part, x) AS CASE WHEN part IS NOT NULL AND x IS NOT NULL THEN coalesce(list_position(string_split(x, ','), part), 0) END",
    sha: '(x) AS sha1(x)',
    sha2: "(x, bits) AS CASE WHEN bits IN (0, 256) THEN sha256(x) WHEN bits IS NOT NULL THEN error('sha2 has only 256 bits here. In DuckDB''s SQL, write sha256(text).') END",
    regexp_like: regexpLike,
    regexp: regexpLike,
    rlike: regexpLike,

    size: SIZE,
    array_size: SIZE,
    get: '(x, n) AS CASE WHEN n >= 0 THEN list_extract(x, n + 1) END',
    array_max: '(x) AS list_max(x)',
    array_min: '(x) AS list_min(x)',
    array_join: `(x, mark) AS CASE WHEN x IS NOT NULL AND mark IS NOT NULL THEN coalesce(array_to_string(x, mark), '') END,
      (x, mark, filler) AS CASE WHEN x IS NOT NULL AND mark IS NOT NULL AND filler IS NOT NULL
      THEN coalesce(array_to_string(list_transform(x, lambda "silt item": coalesce("silt item"::VARCHAR, filler)), mark), '') END`,
    array_compact: '(x) AS list_filter(x, lambda item: item IS NOT NULL)',
    array_remove:
      '(x, gone) AS CASE WHEN gone IS NOT NULL THEN list_filter(x, lambda "silt item": "silt item" IS DISTINCT FROM gone) END',
    array_repeat: '(x, n) AS repeat([x], n)',
    array_union: `(a, b) AS ${inOrderOnce('a || b')}`,
    array_except: `(a, b) AS CASE WHEN b IS NOT NULL THEN ${inOrderOnce('list_filter(a, lambda "silt item": list_position(b, "silt item") IS NULL)')} END`,
    arrays_overlap: `(a, b) AS CASE WHEN list_has_any(a, b) THEN true WHEN a IS NULL OR b IS NULL THEN NULL
      WHEN len(a) = 0 OR len(b) = 0 OR list_count(a || b) = len(a || b) THEN false END`,
    sort_array: `(x) AS list_sort(x, 'ASC', 'NULLS FIRST'),
      (x, rises) AS CASE rises WHEN true THEN list_sort(x, 'ASC', 'NULLS FIRST') WHEN false THEN list_sort(x, 'DESC', 'NULLS LAST') END`,
    map_contains_key: '(x, wanted) AS map_contains(x, wanted)',
    explode: '(x) AS unnest(x)',
    explode_outer: `(x) AS ${OR_ONE_NULL}`,

    collect_list: '(x) AS coalesce(list(x) FILTER (WHERE x IS NOT NULL), [])',
    collect_set: '(x) AS coalesce(list(DISTINCT x) FILTER (WHERE x IS NOT NULL), [])',
    every: '(x) AS bool_and(x)',
    std: '(x) AS stddev_samp(x)',
  }),
);

const TABLE_MACROS = new Map([
  ['explode', '(x) AS TABLE SELECT unnest(x) AS col'],
  ['explode_outer', `(x) AS TABLE SELECT ${OR_ONE_NULL} AS col`],
]);

/** A macro takes no DISTINCT, FILTER or ORDER BY, so these are named for such a call. */
const AGGREGATES = new Map([
  ['collect_list', 'list(x) FILTER (WHERE x IS NOT NULL)'],
  ['collect_set', 'list(DISTINCT x) FILTER (WHERE x IS NOT NULL)'],
  ['every', 'bool_and(x)'],
  ['std', 'stddev_samp(x)'],
]);

export interface SparkDefinition {
  name: string;
  /** This is what follows the name in CREATE MACRO. */
  sql: string;
  isAggregate: boolean;
}

/** Tells whether a call is of a function that Spark has and Siltlake gives, and refuses one that it cannot give. */
export function isSparkCall({ name, isTable, node }: FunctionCall): boolean {
  const hasClause =
    node.distinct || (node.filter ?? node.filter_expr) || (node.order_bys as { orders?: unknown })?.orders;
  const spelling = SPELLINGS.get(name) ?? (hasClause ? AGGREGATES.get(name) : undefined);
  if (spelling)
    throw inexact(SPELLINGS.has(name) ? name : `${name} with DISTINCT, FILTER or ORDER BY`, spelling);
  return (isTable ? TABLE_MACROS : MACROS).has(name);
}

/** Of two in one SELECT, Spark gives every pair of items, where DuckDB would set them side by side. */
export async function assertOneExplodeEach(session: Session, sql: string): Promise<void> {
  for (const { select_list: list } of nodesIn(await treeOf(session, sql))) {
    const names = nodesIn(list, (node) => node.cte_map !== undefined).map(({ function_name: name = '' }) =>
      folded(name),
    );
    const explodes = names.filter((name) => TABLE_MACROS.has(name)).length;
    if (explodes > (names.includes('unnest') ? 0 : 1))
      throw inexact('explode beside another in one SELECT', 'FROM t, unnest(a) AS x(a), unnest(b) AS y(b)');
  }
}

export function sparkDefinitions(calls: readonly FunctionCall[]): SparkDefinition[] {
  return [...new Set(calls.map(({ name }) => name))].flatMap((name) => {
    const macro = present(MACROS.get(name));
    const sql = typeof macro === 'string' ? macro : macro(calls.filter((call) => call.name === name));
    return [sql, TABLE_MACROS.get(name)].flatMap((body) =>
      body ? { name, sql: body, isAggregate: AGGREGATES.has(name) } : [],
    );
  });
}
