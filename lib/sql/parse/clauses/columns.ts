// Parses a column's definition with its clauses, and the expressions that a table stores.
import { present } from '../../../base/collections.ts';
import { SiltError } from '../../../base/errors.ts';
import {
  DEFAULT,
  field,
  GENERATION,
  IDENTITY_STEP,
  type StructField,
} from '../../../protocol/schema/schema.ts';
import {
  depthChange,
  inserted,
  is,
  nameOf,
  stringOf,
  textOf,
  type Token,
} from '../../../query/parse/tokens.ts';
import type { Constraint } from '../../../table/schema/expressions.ts';
import { checkSparkSyntax, sparkName, sparkString, sparkTypeName } from '../../../values/spark-expression.ts';
import { Cursor } from '../cursor.ts';
import { parseOrigin, parseType } from './types.ts';

const CLAUSE_STARTS = 'NOT NULL COMMENT CHECK CONSTRAINT DEFAULT GENERATED FIRST AFTER'.split(' ');
const UNENFORCED = ['PRIMARY', 'UNIQUE', 'REFERENCES', 'FOREIGN'];

/** Finds the start of the operand that ends `tokens`: a constant, a path, a call or a bracket. */
function operandStart(tokens: readonly Token[]): number {
  let at = tokens.length - 1;
  for (let depth = depthChange(tokens[at]); depth < 0 && at > 0;) depth += depthChange(tokens[--at]);
  if (is(tokens[at], '(') && !tokens[at]?.isSpaced && tokens[at - 1]?.kind === 'word') at--;
  while (at > 1 && is(tokens[at - 1], '.')) at -= 2;
  return at;
}

/** Spark 3 does not know `x::DATE`. */
function withCasts(tokens: readonly Token[]): Token[] {
  const at = tokens.findIndex((token) => is(token, '::'));
  if (at < 1) return [...tokens];
  const [start, cursor] = [operandStart(tokens.slice(0, at)), new Cursor(tokens.slice(at + 1))];
  const type = parseType(cursor);
  if (typeof type !== 'string') return [...tokens];
  const symbol = (text: string): Token => ({ kind: 'symbol', text, isSpaced: false });
  return withCasts([
    ...tokens.slice(0, start),
    { ...present(tokens[start]), kind: 'word', text: 'CAST' },
    symbol('('),
    ...tokens.slice(start, at).map((token, index) => (index > 0 ? token : { ...token, isSpaced: false })),
    inserted(`AS ${sparkTypeName(type)}`, 'word'),
    symbol(')'),
    ...cursor.rest(),
  ]);
}

/** Spells our names, strings and casts as Spark does. */
function sparkText(tokens: readonly Token[]): string {
  const text = textOf(
    withCasts(tokens).map((token) => {
      const content = stringOf(token);
      if (content !== undefined) return { ...token, text: sparkString(content) };
      return token.kind === 'quoted' ? { ...token, text: sparkName(present(nameOf(token))) } : token;
    }),
  );
  checkSparkSyntax(text);
  return text;
}

function parseBracketed(cursor: Cursor): string {
  cursor.expect('(');
  const tokens = cursor.until('an expression');
  cursor.expect(')');
  return sparkText(cursor.bound(tokens));
}

export function parseDefault(cursor: Cursor): string {
  const isNull = cursor.take('NULL');
  return isNull
    ? 'NULL'
    : sparkText(cursor.bound(cursor.until('a value', ',', ...CLAUSE_STARTS, ...UNENFORCED)));
}

/** Gives undefined where no constraint comes next. A column may be named `check` or `constraint`. */
export function parseConstraint(cursor: Cursor): Constraint | undefined {
  const isNamed = cursor.sees('CONSTRAINT') && is(cursor.peek(2), 'CHECK', ...UNENFORCED);
  const name = isNamed && cursor.take('CONSTRAINT') ? cursor.name('a name') : undefined;
  if (cursor.sees('CHECK', '(') && cursor.take('CHECK')) return { name, expression: parseBracketed(cursor) };
  if (isNamed || (is(cursor.peek(), ...UNENFORCED) && is(cursor.peek(1), 'KEY', '(')))
    throw unenforced(cursor);
  return undefined;
}

function unenforced(cursor: Cursor): SiltError {
  return new SiltError(
    'unsupported',
    `Delta cannot enforce keys, so leave the ${cursor.peek()?.text.toUpperCase()} clause out. MERGE and upserts keep a key unique.`,
  );
}

function parseGenerated(cursor: Cursor): StructField['metadata'] {
  const isExplicit = cursor.take('BY', 'DEFAULT');
  if (!isExplicit) cursor.expect('ALWAYS');
  cursor.expect('AS');
  if (!isExplicit && cursor.sees('(')) {
    const expression = parseBracketed(cursor);
    cursor.take('STORED');
    return { [GENERATION]: expression };
  }
  cursor.expect('IDENTITY');
  const signed = (): number => (cursor.takeSymbol('-') ? -1 : 1) * cursor.integer('a whole number');
  let [start, step] = [1, 1];
  if (cursor.take('(')) {
    while (!cursor.take(')')) {
      if (cursor.take('START', 'WITH')) start = signed();
      else if (cursor.take('INCREMENT', 'BY')) step = signed();
      else throw cursor.unexpected('START WITH or INCREMENT BY');
    }
  }
  if (step === 0) throw new SiltError('invalid_schema', 'An identity cannot INCREMENT BY 0.');
  return {
    'delta.identity.start': start,
    [IDENTITY_STEP]: step,
    'delta.identity.allowExplicitInsert': isExplicit,
  };
}

/** Parses what follows a column's name. Its CHECK clauses go to `constraints`. */
export function parseColumn(cursor: Cursor, name: string, constraints: Constraint[]): StructField {
  cursor.take(':');
  const type = parseType(cursor);
  const column = field(name, type, parseOrigin(cursor, type));
  for (;;) {
    const constraint = parseConstraint(cursor);
    if (constraint) constraints.push(constraint);
    else if (cursor.take('NOT', 'NULL')) column.nullable = false;
    else if (cursor.take('COMMENT')) column.metadata.comment = cursor.text('a comment');
    else if (cursor.take('DEFAULT')) column.metadata[DEFAULT] = parseDefault(cursor);
    else if (cursor.take('GENERATED')) Object.assign(column.metadata, parseGenerated(cursor));
    else if (is(cursor.peek(), ...UNENFORCED)) throw unenforced(cursor);
    else if (!cursor.take('NULL')) return column;
  }
}

/** Parses the columns of CLUSTER BY or ZORDER BY, whose brackets may be left out. */
export function parseColumnPaths(cursor: Cursor): string[][] {
  if (cursor.sees('(')) return cursor.list(() => cursor.columnPath());
  const columns = [cursor.columnPath()];
  while (cursor.take(',')) columns.push(cursor.columnPath());
  return columns;
}
