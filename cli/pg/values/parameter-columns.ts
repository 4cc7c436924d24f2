// Finds the column that a parameter is stored in or compared with, which gives a type to one that came with none.
import { depthsOf, isMark, type Lexeme, nameIn, partOf, type SqlText } from '../lexer.ts';

export interface ParameterColumns {
  /** As the statement spells it. */
  table: string;
  /** For each parameter's index, a column's name in lower case, or its position. */
  columns: Map<number, string | number>;
}

function indexOf({ value }: Lexeme): number {
  return Number(value.slice(1)) - 1;
}

function inValues({ lexemes }: SqlText, depths: number[], from: number): ParameterColumns['columns'] {
  const columns: ParameterColumns['columns'] = new Map();
  const start = lexemes.findIndex((lexeme, at) => depths[at] === 0 && isMark(lexeme, 'values'));
  const list = lexemes.slice(from, start);
  if (start < 0 || (list.length > 0 && (!isMark(list[0], '(') || !isMark(list.at(-1), ')')))) return columns;
  const names = list.flatMap((lexeme) => nameIn(lexeme)?.toLowerCase() ?? []);
  for (let at = start, position = 0; at < lexemes.length; at++) {
    const lexeme = lexemes[at] as Lexeme;
    if (depths[at] === 0) position = 0;
    if (depths[at] !== 1) continue;
    if (isMark(lexeme, ',')) position++;
    if (lexeme.kind === 'parameter' && isMark(lexemes[at - 1], '(', ',') && isMark(lexemes[at + 1], ',', ')'))
      columns.set(indexOf(lexeme), names[position] ?? position);
  }
  return columns;
}

/** Finds `column = $1` and the like, where neither side is part of a larger expression. */
function inComparisons(
  { lexemes }: SqlText,
  qualifiers: (string | undefined)[],
): ParameterColumns['columns'] {
  const columns: ParameterColumns['columns'] = new Map();
  for (const [at, lexeme] of lexemes.entries()) {
    const next = lexemes[at + 1];
    if (lexeme.kind !== 'parameter' || (next && next.kind !== 'word' && !isMark(next, ',', ')'))) continue;
    let left = at - 1;
    while (isMark(lexemes[left], '=', '<', '>', '!')) left--;
    const isQualified = isMark(lexemes[left - 1], '.') && qualifiers.includes(nameIn(lexemes[left - 2]));
    const name = nameIn(lexemes[left]);
    if (
      name &&
      left < at - 1 &&
      isMark(lexemes[left - (isQualified ? 3 : 1)], 'where', 'and', 'or', 'not', 'set', '(', ',')
    )
      columns.set(indexOf(lexeme), name.toLowerCase());
  }
  return columns;
}

/** It reads only statements on one table, where a column's name can mean nothing else. */
export function parameterColumns(text: SqlText): ParameterColumns | undefined {
  const { lexemes } = text;
  const depths = depthsOf(lexemes);
  const find = (from: number, ...words: string[]): number =>
    lexemes.findIndex((lexeme, at) => at >= from && depths[at] === 0 && isMark(lexeme, ...words));
  const isInsert = isMark(lexemes[0], 'insert') && isMark(lexemes[1], 'into');
  if (!isInsert && !isMark(lexemes[0], 'select', 'update', 'delete')) return undefined;
  if (lexemes.slice(1).some((lexeme) => isMark(lexeme, 'select', 'join', 'using', 'of'))) return undefined;
  const start = find(0, 'into', 'update', 'from') + 1;
  const end = start + (isMark(lexemes[start + 1], '.') ? 3 : 1);
  if (start === 0 || nameIn(lexemes[start]) === undefined || find(start, 'from') >= 0) return undefined;
  const table = partOf(text, start, end).sql;
  if (isInsert) return { table, columns: inValues(text, depths, end) };
  const clause = find(end, 'where', 'set');
  const alias = lexemes.slice(end, clause);
  if (clause < 0 || !alias.every(nameIn)) return undefined;
  return { table, columns: inComparisons(text, [lexemes[end - 1], ...alias].map(nameIn)) };
}
