// A recipient's hints, as a filter on files. What is not understood filters nothing.
import { literal } from '../base/quote.ts';
import { findField, INTEGER_DIGITS, type StructType } from '../protocol/schema/schema.ts';
import { ANY_ROW, type Comparison, type Filter } from '../table/scan/skipping.ts';
import { sqlOf } from '../values/sql-types.ts';

const MAX_NODES = 500;
const MAX_DEPTH = 32;

export interface Hints {
  predicateHints?: string[];
  jsonPredicateHints?: string;
  limitHint?: number;
}

interface Predicate {
  op?: string;
  children?: Predicate[];
  name?: string;
  value?: string;
  valueType?: string;
}

const COMPARISONS = new Map<string | undefined, Comparison>([
  ['equal', '='],
  ['lessThan', '<'],
  ['lessThanOrEqual', '<='],
  ['greaterThan', '>'],
  ['greaterThanOrEqual', '>='],
]);
const NEGATED = { '=': '<>', '<>': '=', '<': '>=', '<=': '>', '>': '<=', '>=': '<' } as const;
const MIRRORED = { '=': '=', '<>': '<>', '<': '>', '<=': '>=', '>': '<', '>=': '<=' } as const;

/** By a column's type, the value types that compare as it does, and the spellings that no cast would round. */
const READINGS: Record<string, [valueTypes: string[], spelling: RegExp]> = {
  ...Object.fromEntries(Object.keys(INTEGER_DIGITS).map((type) => [type, [['int', 'long'], /^-?\d+$/]])),
  boolean: [['bool'], /^(true|false)$/i],
  float: [['float'], /^-?\d+(\.\d+)?(e-?\d+)?$/i],
  double: [['double', 'long'], /^-?\d+(\.\d+)?(e-?\d+)?$/i],
  string: [['string'], /^[^\0\p{Cs}]*$/u],
  date: [['date', 'string'], /^\d{4}-\d\d-\d\d$/],
  timestamp: [['timestamp'], /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)$/],
};

function leafFilter(schema: StructType, { op, children = [] }: Predicate, isNegated: boolean): Filter {
  const isMirrored = children[0]?.op === 'literal';
  const [column, constant] = isMirrored ? children.toReversed() : children;
  const found = column?.op === 'column' ? findField(schema, String(column.name)) : undefined;
  if (!found || typeof found.type !== 'string') return ANY_ROW;
  const path = [found.name];
  if (op === 'isNull') return { op: isNegated ? 'isNotNull' : 'isNull', path };
  const [valueTypes = [], spelling] = READINGS[found.type] ?? [];
  const [comparison, value] = [COMPARISONS.get(op), constant?.op === 'literal' && constant.value];
  const isAlike = children.every(
    ({ valueType }) => valueType === undefined || valueTypes.includes(valueType),
  );
  if (!comparison || typeof value !== 'string' || !isAlike || !spelling?.test(value)) return ANY_ROW;
  const facing = isMirrored ? MIRRORED[comparison] : comparison;
  const values = [`TRY_CAST(${literal(value)} AS ${sqlOf(found.type)})`];
  return { op: isNegated ? NEGATED[facing] : facing, path, values };
}

function sqlOperand(text: string): Predicate {
  const [, type = 'string', quoted] = /^(date)? ?'([^'\\]*)'$/i.exec(text) ?? [];
  if (quoted !== undefined) return { op: 'literal', value: quoted, valueType: type.toLowerCase() };
  if (/^(true|false)$/i.test(text)) return { op: 'literal', value: text, valueType: 'bool' };
  if (/^-?\d+L?$/.test(text)) return { op: 'literal', value: text.replace('L', ''), valueType: 'long' };
  if (/^-?\d+\.\d+D?$/.test(text))
    return { op: 'literal', value: text.replace('D', ''), valueType: 'double' };
  const name = /^`([^`]+)`$|^([a-z_]\w*)$/i.exec(text);
  return name ? { op: 'column', name: name[1] ?? name[2] } : {};
}

function not(child: Predicate): Predicate {
  return { op: 'not', children: [child] };
}

/** The protocol's SQL is one comparison of a column with a constant, or a test for null. */
function sqlPredicate(hint: string): Predicate {
  const text = hint.trim().replace(/^\((.*)\)$/s, '$1');
  const [, tested, isNot] = /^(\S+) IS (NOT )?NULL$/i.exec(text) ?? [];
  const isNull = { op: 'isNull', children: [sqlOperand(tested ?? '')] };
  if (tested) return isNot ? not(isNull) : isNull;
  const [, left = '', sign, right = ''] = /^([^<>=]+)(<>|<=|>=|<|>|=)(.+)$/s.exec(text) ?? [];
  const children = [left, right].map((side) => sqlOperand(side.trim()));
  if (sign === '<>') return not({ op: 'equal', children });
  return { op: [...COMPARISONS].find(([, spelled]) => spelled === sign)?.[0], children };
}

export function hintedFilter(schema: StructType, { predicateHints = [], jsonPredicateHints }: Hints): Filter {
  let nodes = 0;
  const filterOf = (node: Predicate, isNegated: boolean, depth: number): Filter => {
    const { op, children = [] } = node;
    if (++nodes > MAX_NODES || depth > MAX_DEPTH || children.length === 0) return ANY_ROW;
    if (op === 'not') return filterOf(children[0] ?? {}, !isNegated, depth + 1);
    if (op !== 'and' && op !== 'or') return leafFilter(schema, node, isNegated);
    if (children.length > MAX_NODES) return ANY_ROW;
    const filters = children.map((child) => filterOf(child, isNegated, depth + 1));
    return { op: (op === 'and') === isNegated ? 'or' : 'and', filters };
  };
  try {
    const given = jsonPredicateHints ? [JSON.parse(jsonPredicateHints) as Predicate] : [];
    return filterOf({ op: 'and', children: [...given, ...predicateHints.map(sqlPredicate)] }, false, 0);
  } catch {
    // The protocol has a server pass over a hint that it cannot parse.
    return ANY_ROW;
  }
}
