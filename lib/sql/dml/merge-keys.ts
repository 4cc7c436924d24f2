// Finds the columns that a MERGE's condition equates, by which files are skipped.
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import {
  type DataType,
  findField,
  isFloating,
  isNumeric,
  isStruct,
  sameName,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { type Node, treeOf } from '../../query/parse/query-tree.ts';
import { type MatchKey, SOURCE } from '../../table/rows/edit.ts';

interface Side {
  alias: string;
  schema: StructType;
}

function conjuncts(node: Node): Node[] {
  return node.type === 'CONJUNCTION_AND' ? (node.children ?? []).flatMap(conjuncts) : [node];
}

function columnAt(
  node: Node | undefined,
  { alias, schema }: Side,
  other: Side,
): { path: string[]; type: DataType } | undefined {
  const [first = '', ...rest] = node?.column_names ?? [];
  if (rest.length > 0 && sameName(first, other.alias)) return undefined;
  const path = rest.length > 0 && sameName(first, alias) ? rest : [first, ...rest];
  let type: DataType | undefined = schema;
  for (const name of path) type = type && isStruct(type) ? findField(type, name)?.type : undefined;
  return type && { path, type };
}

/** For any other pair of types a cast stands between the two, and values that differ may be equal. */
function comparesAsIs(a: DataType, b: DataType): boolean {
  return a === b || [a, b].every((type) => isNumeric(type) && !isFloating(type));
}

export async function mergeKeysOf(
  session: Session,
  on: string,
  target: Side,
  source: Side,
): Promise<MatchKey[]> {
  return ((await treeOf(session, `SELECT (${on})`))?.select_list ?? [])
    .flatMap(conjuncts)
    .flatMap(({ type, left, right }) =>
      [
        [left, right],
        [right, left],
      ].flatMap(([one, other]) => {
        const [ours, theirs] = [columnAt(one, target, source), columnAt(other, source, target)];
        const matchesNull = type === 'COMPARE_NOT_DISTINCT_FROM';
        return (matchesNull || type === 'COMPARE_EQUAL') &&
          ours &&
          theirs &&
          comparesAsIs(ours.type, theirs.type)
          ? [{ path: ours.path, value: [SOURCE, ...theirs.path.map(identifier)].join('.'), matchesNull }]
          : [];
      }),
    );
}
