// Reads the filters out of DuckDB's optimized plan. What is not understood filters nothing.
import { literal } from '../../base/quote.ts';
import { ANY_ROW, type Comparison, type Filter } from '../../table/scan/skipping.ts';

export interface PlanType {
  id: string;
  type_info?: {
    width?: string;
    scale?: string;
    collation?: string;
    /** JSON is a VARCHAR with an alias. */
    alias?: string;
    child_types?: { first: string; second: PlanType }[];
  };
}

/** Numbers in a plan are kept as their text. */
interface Constant {
  type: PlanType;
  is_null: boolean;
  value?: string | boolean | { upper: string; lower: string };
}

export interface Expression {
  expression_class: string;
  type: string;
  index?: string;
  value?: Constant;
  children?: Expression[];
}

export interface TableFilter {
  filter_type: string;
  comparison_type?: string;
  constant?: Constant;
  values?: Constant[];
  child_filters?: TableFilter[];
  child_filter?: TableFilter;
  child_idx?: string;
  expr?: Expression;
}

/** A leaf is a column of the table, or a field inside one. */
export interface Leaf {
  path: string[];
  type: PlanType;
}

const COMPARISONS: Record<string, [Comparison, mirrored: Comparison]> = {
  COMPARE_EQUAL: ['=', '='],
  COMPARE_NOTEQUAL: ['<>', '<>'],
  COMPARE_LESSTHAN: ['<', '>'],
  COMPARE_LESSTHANOREQUALTO: ['<=', '>='],
  COMPARE_GREATERTHAN: ['>', '<'],
  COMPARE_GREATERTHANOREQUALTO: ['>=', '<='],
};

function constantSql({ type, value = '' }: Constant): string | undefined {
  if (type.id === 'DECIMAL') {
    const unscaled =
      typeof value === 'object' ? (BigInt(value.upper) << 64n) + BigInt(value.lower) : BigInt(value);
    const scale = Number(type.type_info?.scale ?? 0);
    const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
    const point = digits.length - scale;
    return `'${unscaled < 0n ? '-' : ''}${digits.slice(0, point)}.${digits.slice(point)}0'::DECIMAL(${Number(type.type_info?.width)},${scale})`;
  }
  if (typeof value === 'object') return undefined;
  if (/^(BOOLEAN|TINYINT|SMALLINT|INTEGER|BIGINT|DOUBLE|VARCHAR)$/.test(type.id))
    return `${literal(String(value))}::${type.id}`;
  if (type.id === 'FLOAT') return `${literal(String(value))}::DOUBLE::FLOAT`;
  if (type.id === 'DATE') return `try(DATE '1970-01-01' + ${literal(value)}::INTEGER)`;
  if (type.id === 'TIMESTAMP') return `try(make_timestamp(${literal(value)}::BIGINT))`;
  return type.id === 'TIMESTAMP WITH TIME ZONE'
    ? `try(make_timestamptz(${literal(value)}::BIGINT))`
    : undefined;
}

/** Where the types differ, a cast or collation stands between the column and the constant. */
function isSameType(a: PlanType, b: PlanType | undefined): boolean {
  return a.id === b?.id && a.type_info?.scale === b.type_info?.scale && !a.type_info?.collation;
}

function comparison(
  leaf: Leaf | undefined,
  op: Comparison | undefined,
  constants: (Constant | undefined)[],
): Filter {
  const values = constants
    .filter((constant) => !constant?.is_null)
    .map((constant) =>
      constant && isSameType(constant.type, leaf?.type) ? constantSql(constant) : undefined,
    );
  if (!leaf || !op || values.length === 0 || values.includes(undefined)) return ANY_ROW;
  return { op, path: leaf.path, values: values as string[] };
}

export function fromExpression(expression: Expression, leafAt: (index: number) => Leaf | undefined): Filter {
  const { type, children = [] } = expression;
  const [left, right] = children;
  const leafOf = (node: Expression | undefined): Leaf | undefined =>
    node?.expression_class === 'BOUND_REF' ? leafAt(Number(node.index)) : undefined;
  if (type === 'CONJUNCTION_AND' || type === 'CONJUNCTION_OR') {
    return {
      op: type === 'CONJUNCTION_AND' ? 'and' : 'or',
      filters: children.map((child) => fromExpression(child, leafAt)),
    };
  }
  const leaf = leafOf(left);
  if (leaf && (type === 'OPERATOR_IS_NULL' || type === 'OPERATOR_IS_NOT_NULL'))
    return { op: type === 'OPERATOR_IS_NULL' ? 'isNull' : 'isNotNull', path: leaf.path };
  if (type === 'COMPARE_IN')
    return comparison(
      leaf,
      '=',
      children.slice(1).map((child) => child.value),
    );
  if (type === 'OPERATOR_NOT' && left?.type === 'COMPARE_IN') {
    const [column, ...items] = left.children ?? [];
    return {
      op: 'and',
      filters: items.slice(0, 100).map((item) => comparison(leafOf(column), '<>', [item.value])),
    };
  }
  const bare = leafOf(type === 'OPERATOR_NOT' ? left : expression);
  if (bare)
    return comparison(bare, '=', [
      { type: { id: 'BOOLEAN' }, is_null: false, value: type !== 'OPERATOR_NOT' },
    ]);
  const [op, mirrored] = COMPARISONS[type] ?? [];
  return leaf ? comparison(leaf, op, [right?.value]) : comparison(leafOf(right), mirrored, [left?.value]);
}

export function fromTableFilter(filter: TableFilter, leaf: Leaf | undefined): Filter {
  const filters = (filter.child_filters ?? []).map((child) => fromTableFilter(child, leaf));
  if (!leaf) return ANY_ROW;
  switch (filter.filter_type.replace(/^LEGACY_/, '')) {
    case 'CONSTANT_COMPARISON':
      return comparison(leaf, COMPARISONS[filter.comparison_type ?? '']?.[0], [filter.constant]);
    case 'IN_FILTER':
      return comparison(leaf, '=', filter.values ?? []);
    case 'IS_NULL':
      return { op: 'isNull', path: leaf.path };
    case 'IS_NOT_NULL':
      return { op: 'isNotNull', path: leaf.path };
    case 'CONJUNCTION_AND':
      return { op: 'and', filters };
    case 'CONJUNCTION_OR':
      return { op: 'or', filters };
    case 'OPTIONAL_FILTER':
      return filter.child_filter ? fromTableFilter(filter.child_filter, leaf) : ANY_ROW;
    case 'STRUCT_EXTRACT': {
      const child = leaf.type.type_info?.child_types?.[Number(filter.child_idx)];
      const inner = child && { path: [...leaf.path, child.first], type: child.second };
      return filter.child_filter ? fromTableFilter(filter.child_filter, inner) : ANY_ROW;
    }
    case 'EXPRESSION_FILTER':
      return filter.expr ? fromExpression(filter.expr, () => leaf) : ANY_ROW;
    default:
      return ANY_ROW;
  }
}
