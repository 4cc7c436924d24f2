// One route: a pattern of landing paths, and the table that they go to.
import { SiltError, shown } from '../../base/errors.ts';
import { plainName, type TableName } from '../../catalog/names.ts';
import { stemOf } from '../landing/default-table.ts';
import { tableForFolder } from '../landing/landing-path.ts';

/** Each one multiplies the ways in which a path can fail to match. */
const MAX_STARS = 6;
const SYNTAX = /(\*\*\/|\*+|\?|\{[^{}]*\})/;
const CAPTURE = /\{([a-z]\w*)\}/gi;

export interface Route {
  pattern: string;
  /** A table's name, which may hold the pattern's captures. */
  table: string;
  /** A rename made this route. Whatever its pattern, it takes the paths that spell this name, as `schema.table`. */
  formerName?: string;
}

function invalid(pattern: string, why: string): SiltError {
  return new SiltError('invalid_argument', `The route ${shown(pattern)} ${why}`);
}

function literal(text: string): string {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');
}

function capturesOf(text: string): string[] {
  return [...text.matchAll(CAPTURE)].map(([, name = '']) => name.toLowerCase());
}

function sourceOf(pattern: string, part: string): string {
  if (part === '**/') return '(?:.*/)?';
  if (part.startsWith('*')) return part === '*' ? '[^/]*' : '.*';
  if (part === '?') return '[^/]';
  const [name] = capturesOf(part);
  if (name) return `(?<${name}>[^/]+)`;
  if (part.includes(',')) return `(?:${part.slice(1, -1).split(',').map(literal).join('|')})`;
  throw invalid(pattern, `holds ${part}. Write a capture as {table}, and a choice as {a,b}.`);
}

export class RouteMatcher {
  /** Of two routes that match, the one that spells out more of the path wins. */
  readonly precision: number;
  readonly route: Route;
  readonly #expression: RegExp;

  /** Throws where the route could not work. */
  constructor(route: Route) {
    const { pattern, table } = route;
    const parts = pattern.normalize('NFC').replace(/\/$/, '').split(SYNTAX);
    const texts = parts.filter((_, index) => index % 2 === 0);
    const names = capturesOf(pattern);
    if (/^(\/|\.\.?\/|[a-z0-9]+:\/\/|$)|\/\/|\p{Cc}/iu.test(pattern))
      throw invalid(pattern, "is no path under landing/. Write one such as 'acme/orders*'.");
    if (texts.some((text) => /[{}]/.test(text))) throw invalid(pattern, 'has a brace with no partner.');
    if (new Set(names).size < names.length) throw invalid(pattern, 'has two captures of one name.');
    if (parts.filter((part) => part.startsWith('*')).length + names.length > MAX_STARS)
      throw invalid(pattern, `has more than ${MAX_STARS} stars and captures.`);
    const unknown = capturesOf(table).find((name) => !names.includes(name));
    if (unknown) throw invalid(pattern, `captures no {${unknown}}, which its table's name needs.`);
    const example = table.replace(CAPTURE, 'x');
    if (/[{}*/]|\..*\./.test(example))
      throw invalid(pattern, `leads to ${shown(table)}. Write a name such as orders or 'raw.{table}'.`);
    tableForFolder(example);

    const source = parts.map((part, index) => (index % 2 ? sourceOf(pattern, part) : literal(part)));
    // A pattern that matches a folder takes all that is under it.
    this.#expression = new RegExp(`^${source.join('')}(?=/|$)`, 'disu');
    this.route = route;
    this.precision = texts.join('').replaceAll('/', '').length;
  }

  matches(file: string): boolean {
    return this.#expression.test(file.normalize('NFC'));
  }

  /** For a file that matches. Throws where what was captured cannot be a name. */
  tableFor(file: string): TableName {
    const path = file.normalize('NFC');
    const match = this.#expression.exec(path);
    const valueOf = (name: string): string => {
      const [start = 0, end = 0] = match?.indices?.groups?.[name] ?? [];
      const text = path.slice(start, end);
      return plainName(path.includes('/', end) ? text : stemOf(text, end === path.length));
    };
    return tableForFolder(
      this.route.table.replace(CAPTURE, (_, name: string) => valueOf(name.toLowerCase())),
    );
  }
}
