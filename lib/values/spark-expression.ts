// Constraints, defaults and generated columns are Spark SQL. This translates the subset that
// docs/protocol.md lists, and refuses the rest: none of a table's own text reaches DuckDB as SQL.
import { present } from '../base/collections.ts';
import { shown, SiltError } from '../base/errors.ts';
import { literal } from '../base/quote.ts';
import {
  type DataType,
  decimalOf,
  findField,
  isInteger,
  isNumeric,
  isStruct,
  type PrimitiveType,
  type StructType,
} from '../protocol/schema/schema.ts';
import { castTerm, commonType, promoted, SPARK_FUNCTIONS, type Term } from './spark-functions.ts';
import { member } from './sql-types.ts';

export const TOKEN =
  /\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)*`|\d+\.?\d*(?:e[-+]?\d+)?[a-z]*|[\p{L}_][\p{L}\p{N}_]*|<=>|[<>=!]=|<>|\|\||\S)/gisu;
const MAX_TOKENS = 2000;
/** Of brackets, calls and CASEs in each other. Far more would overflow the stack. */
const MAX_DEPTH = 500;
const COMPARISONS: Record<string, string> = {
  '=': '=',
  '==': '=',
  '!=': '<>',
  '<>': '<>',
  '<': '<',
  '<=': '<=',
  '>': '>',
  '>=': '>=',
  '<=>': 'IS NOT DISTINCT FROM',
};
const TYPE_NAMES: Record<string, PrimitiveType> = {
  TINYINT: 'byte',
  BYTE: 'byte',
  SMALLINT: 'short',
  SHORT: 'short',
  INT: 'integer',
  INTEGER: 'integer',
  BIGINT: 'long',
  LONG: 'long',
  FLOAT: 'float',
  DOUBLE: 'double',
  STRING: 'string',
  BOOLEAN: 'boolean',
  DATE: 'date',
  TIMESTAMP: 'timestamp',
  TIMESTAMP_NTZ: 'timestamp_ntz',
};

const INTEGER_SUFFIXES: Record<string, PrimitiveType> = { Y: 'byte', S: 'short', L: 'long' };

const CLOCK_FUNCTIONS = ['now', 'current_timestamp', 'current_date'];
const NAME_START = /^[\p{L}_`]/u;
const NULL: Term = { sql: 'NULL', type: 'void' };

const truth = (sql: string): Term => ({ sql: `(${sql})`, type: 'boolean' });

/** A column, or a field of one, that an expression reads. */
export interface Reference {
  path: string[];
  /** Where its last name stands in the text. */
  span: [start: number, end: number];
}

class Translator {
  readonly references: Reference[] = [];
  readsClock = false;
  readonly #source: string;
  /** Undefined where only the syntax is checked. */
  readonly #schema: StructType | undefined;
  readonly #tokens: string[];
  readonly #ends: number[];
  #at = 0;
  #depth = 0;

  constructor(source: string, schema?: StructType) {
    this.#source = source;
    this.#schema = schema;
    const matches = [...source.matchAll(TOKEN)];
    this.#tokens = matches.map(([, token = '']) => token);
    this.#ends = matches.map((match) => match.index + match[0].length);
  }

  whole(): Term {
    const term = this.#known(this.#tokens.length <= MAX_TOKENS ? this.#or() : undefined);
    return this.#known(this.#at === this.#tokens.length ? term : undefined);
  }

  #known<T>(value: T | undefined | false, why?: string): T {
    if (value) return value;
    const near = this.#tokens.slice(Math.max(0, this.#at - 2), this.#at + 1).join(' ');
    throw new SiltError(
      'unsupported_feature',
      `Siltlake cannot be sure to work out ${shown(this.#source)} as Spark does (${why ?? `near ${shown(near)}`}), so nothing was written. docs/protocol.md lists what a constraint, default or generated column can hold.`,
    );
  }

  /** Refuses an operation that does not take its operands' types, where those are known. */
  #typed(term: Term | undefined | false): Term {
    return this.#schema ? this.#known(term) : NULL;
  }

  #commonType(terms: Term[]): DataType {
    return this.#schema ? this.#known(commonType(terms)) : 'long';
  }

  #call(name: string, terms: Term[]): Term {
    this.readsClock ||= CLOCK_FUNCTIONS.includes(name);
    return this.#typed(this.#known(SPARK_FUNCTIONS.get(name))(terms));
  }

  #take(...words: string[]): string | undefined {
    const word = this.#tokens[this.#at]?.toUpperCase() ?? '';
    return words.includes(word) && ++this.#at ? word : undefined;
  }

  #expect(word: string): void {
    this.#known(this.#take(word));
  }

  #or(): Term {
    this.#known(++this.#depth <= MAX_DEPTH, 'it is nested too deeply');
    let term = this.#and();
    while (this.#take('OR')) term = truth(`${term.sql} OR ${this.#and().sql}`);
    this.#depth--;
    return term;
  }

  #and(): Term {
    let term = this.#not();
    while (this.#take('AND')) term = truth(`${term.sql} AND ${this.#not().sql}`);
    return term;
  }

  #not(): Term {
    return this.#take('NOT', '!') ? truth(`NOT ${this.#not().sql}`) : this.#predicate();
  }

  #comparable(...terms: Term[]): string[] {
    return promoted(terms, this.#commonType(terms));
  }

  #predicate(): Term {
    const left = this.#sum();
    const comparison = this.#take(...Object.keys(COMPARISONS));
    if (comparison) return truth(this.#comparable(left, this.#sum()).join(` ${COMPARISONS[comparison]} `));
    if (this.#take('IS')) return this.#is(left);
    const not = this.#take('NOT') ?? '';
    if (this.#take('IN')) {
      this.#expect('(');
      const [value, ...items] = this.#comparable(left, ...this.#arguments());
      return truth(`${value} ${not} IN (${items.join(', ')})`);
    }
    if (this.#take('BETWEEN')) {
      const low = this.#sum();
      this.#expect('AND');
      const [value, from, to] = this.#comparable(left, low, this.#sum());
      return truth(`${value} ${not} BETWEEN ${from} AND ${to}`);
    }
    if (this.#take('LIKE')) return truth(`${left.sql} ${not} LIKE ${this.#sum().sql} ESCAPE '\\'`);
    if (this.#take('RLIKE', 'REGEXP'))
      return truth(`${not} ${this.#call('regexp_like', [left, this.#sum()]).sql}`);
    return this.#known(not === '' && left);
  }

  #is(left: Term): Term {
    const not = this.#take('NOT') ?? '';
    if (!this.#take('DISTINCT'))
      return truth(`${left.sql} IS ${not} ${this.#known(this.#take('NULL', 'TRUE', 'FALSE'))}`);
    this.#expect('FROM');
    return truth(this.#comparable(left, this.#sum()).join(` IS ${not} DISTINCT FROM `));
  }

  #arithmetic(left: Term, operator: string, right: Term): Term {
    if (operator === '||') return this.#call('concat', [left, right]);
    const type = this.#commonType([left, right]);
    // Spark's decimal division has rules of its own for the digits that it keeps.
    this.#known(isNumeric(type) && !(decimalOf(type) && '/%'.includes(operator)));
    const [a, b] = this.#comparable(left, right);
    const divisor = '/%'.includes(operator) ? `nullif(${b}, 0)` : b;
    return { sql: `(${a} ${operator} ${divisor})`, type: operator === '/' ? 'double' : type };
  }

  #sum(): Term {
    let term = this.#product();
    for (let operator; (operator = this.#take('+', '-', '||'));)
      term = this.#arithmetic(term, operator, this.#product());
    return term;
  }

  #product(): Term {
    let term = this.#operand();
    for (let operator; (operator = this.#take('*', '/', '%'));)
      term = this.#arithmetic(term, operator, this.#operand());
    return term;
  }

  /** Up to and with the closing bracket. */
  #arguments(): Term[] {
    const terms: Term[] = [];
    while (!this.#take(')')) {
      if (terms.length > 0) this.#expect(',');
      terms.push(this.#or());
    }
    return terms;
  }

  #operand(): Term {
    if (this.#take('-')) {
      const term = this.#operand();
      return this.#typed(isNumeric(term.type) && { sql: `(- ${term.sql})`, type: term.type });
    }
    if (this.#take('(')) {
      const [term, ...more] = this.#arguments();
      return this.#known(more.length === 0 && term);
    }
    if (this.#take('CASE')) return this.#case();
    const token = this.#known(this.#tokens[this.#at++]);
    const word = token.toUpperCase();
    if (/^['"]./s.test(token)) return this.#string(token);
    if (/^\d/.test(token)) return this.#number(word);
    if (word === 'NULL') return NULL;
    if (word === 'TRUE' || word === 'FALSE') return truth(word);
    if (/^(DATE|TIMESTAMP(_NTZ)?)$/.test(word) && this.#tokens[this.#at]?.startsWith("'"))
      return this.#known(castTerm(this.#operand(), this.#known(TYPE_NAMES[word])));
    if (this.#take('('))
      return word === 'CAST' ? this.#cast() : this.#call(word.toLowerCase(), this.#arguments());
    return /^CURRENT_(DATE|TIMESTAMP)$/.test(word) ? this.#call(word.toLowerCase(), []) : this.#column(token);
  }

  #string(token: string): Term {
    this.#known(!/\\[^\\'"]/.test(token.replaceAll('\\\\', '')));
    const text = token.slice(1, -1).replace(/\\(.)/gs, '$1');
    return { sql: literal(text), type: 'string', text };
  }

  #number(word: string): Term {
    const [, digits = '', suffix] = this.#known(
      /^(\d+\.?\d*(?:E[-+]?\d+)?)(L|S|Y|D|BD)?$/.exec(word) ?? undefined,
    );
    if (suffix === 'D' || digits.includes('E')) return { sql: `${literal(digits)}::DOUBLE`, type: 'double' };
    if (digits.includes('.') || suffix === 'BD') return { sql: digits, type: 'decimal(38,0)' };
    return {
      sql: digits,
      type: INTEGER_SUFFIXES[suffix ?? ''] ?? (Number(digits) < 2 ** 31 ? 'integer' : 'long'),
    };
  }

  #column(first: string): Term {
    if (!this.#schema) {
      this.#known(NAME_START.test(first));
      while (this.#take('.')) this.#known(NAME_START.test(this.#tokens[this.#at++] ?? ''));
      return NULL;
    }
    const path: string[] = [];
    const step = (type: DataType, token: string): { name: string; index: number; type: DataType } => {
      const name = token.replace(/^`(.*)`$/s, '$1').replaceAll('``', '`');
      const field = this.#known(
        isStruct(type) && findField(type, name),
        `${shown([...path, name].join('.'))} is no column that it can use`,
      );
      const end = present(this.#ends[this.#at - 1]);
      path.push(field.name);
      this.references.push({ path: [...path], span: [end - token.length, end] });
      return { ...field, index: isStruct(type) ? type.fields.indexOf(field) : 0 };
    };
    const column = step(this.#schema, first);
    let term: Term = { sql: `c${column.index}`, type: column.type };
    while (this.#take('.')) {
      const field = step(term.type, this.#tokens[this.#at++] ?? '');
      term = { sql: member(term.sql, field.name, field.index), type: field.type };
    }
    return term;
  }

  #cast(): Term {
    const term = this.#or();
    this.#expect('AS');
    let type = TYPE_NAMES[this.#take(...Object.keys(TYPE_NAMES)) ?? ''];
    if (!type && this.#take('DECIMAL') && this.#take('(')) {
      const [precision, scale] = this.#arguments().map(
        (digits) => this.#known(isInteger(digits.type) && digits).sql,
      );
      type = `decimal(${Number(precision)},${Number(scale ?? 0)})`;
    }
    this.#expect(')');
    // Spark's decimals are not tracked to the digit, so a cast among them is always made.
    return this.#typed(castTerm(term, this.#known(type)));
  }

  #case(): Term {
    const results: Term[] = [];
    const conditions: Term[] = [];
    while (this.#take('WHEN')) {
      conditions.push(this.#or());
      this.#expect('THEN');
      results.push(this.#or());
    }
    results.push(this.#take('ELSE') ? this.#or() : NULL);
    this.#expect('END');
    const type = this.#commonType(results);
    const values = promoted(results, type);
    const clauses = conditions.map(({ sql }, index) => `WHEN ${sql} THEN ${values[index]}`);
    return { sql: `(CASE ${this.#known(clauses.join(' '))} ELSE ${values.at(-1)} END)`, type };
  }
}

/** DuckDB's SQL over the schema's columns as `c0`, `c1`… Times are taken in UTC. */
export function translateSpark(source: string, schema: StructType): string {
  return new Translator(source, schema).whole().sql;
}

/** The same with its type, and with each column and field that it names on the way to a value. */
export function analyzeSpark(
  source: string,
  schema: StructType,
): Term & { references: Reference[]; readsClock: boolean } {
  const translator = new Translator(source, schema);
  return { ...translator.whole(), references: translator.references, readsClock: translator.readsClock };
}

/** Refuses text that would be refused whatever the table's columns. */
export function checkSparkSyntax(source: string): void {
  new Translator(source).whole();
}

/** The constant inside `CAST(constant AS type)`. Any other expression stays as it is. */
export function withoutCast(source: string): string {
  const matches = [...source.matchAll(TOKEN)];
  const tokens = matches.map(([, token]) => token);
  const as = tokens.indexOf('AS');
  const isCast = source.startsWith('CAST(') && as > 2 && !tokens.slice(2, as).includes('(');
  const closesLast = tokens.indexOf(')') >= tokens.length - (tokens[as + 2] === '(' ? 2 : 1);
  return isCast && closesLast ? source.slice('CAST('.length, matches[as]?.index) : source;
}

export function sparkName(name: string): string {
  return `\`${name.replaceAll('`', '``')}\``;
}

export function sparkString(text: string): string {
  return `'${text.replace(/['\\]/g, '\\$&')}'`;
}

export function sparkTypeName(type: PrimitiveType): string {
  return Object.keys(TYPE_NAMES).find((name) => TYPE_NAMES[name] === type) ?? type.toUpperCase();
}
