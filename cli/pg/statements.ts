// Sorts a statement by who answers it, and parses those that only PostgreSQL's clients send.
import { shown } from '../../lib/base/errors.ts';
import { QUERY_STARTS } from '../../lib/query/parse/tokens.ts';
import { readsCatalog, withoutDatabase } from './catalog/routing.ts';
import { notSupported, PgError } from './errors.ts';
import { isMark, lex, type Lexeme, nameIn, partOf, type SqlText } from './lexer.ts';
import { settingNamed } from './settings.ts';
import { type CopyFormat, copyFormat } from './values/copy.ts';

export interface Reading {
  kind: 'read' | 'catalog';
  text: SqlText;
}

export type PgStatement =
  | Reading
  | { kind: 'write'; text: SqlText; tag: string; answersWithRows: boolean }
  | { kind: 'begin' | 'setTransaction'; isReadOnly: boolean | undefined }
  | { kind: 'empty' | 'commit' | 'rollback' | 'discard' }
  | { kind: 'savepoint' | 'release' | 'rollbackTo' | 'show'; name: string }
  | { kind: 'use'; text: SqlText }
  /** With no name, these three apply to all. */
  | { kind: 'close' | 'deallocate' | 'reset'; name: string | undefined }
  | { kind: 'set'; name: string; values: string[] | undefined; isLocal: boolean }
  | { kind: 'declare'; name: string; query: Reading; isHeld: boolean; isBinary: boolean }
  | { kind: 'fetch' | 'move'; name: string; count: number }
  | { kind: 'copy'; query: Reading; format: CopyFormat };

const QUERY_WORDS = QUERY_STARTS.map((word) => word.toLowerCase());
const TAG_ONLY =
  /^(INSERT|UPDATE|DELETE|MERGE|TRUNCATE|COMMENT|GRANT|REVOKE|CREATE|ALTER|DROP)\b(?! (USER|RECIPIENT))/;
const BEGIN =
  /^(begin( work| transaction)?|start transaction)( (,|isolation level (serializable|repeatable read|read (un)?committed)|read only|read write|(not )?deferrable))*$/;
const NOT_IN_TAG = ['or', 'replace', 'refresh', 'temp', 'temporary', 'streaming'];

function malformed({ sql }: SqlText, form: string): PgError {
  return new PgError('42601', `${shown(sql)} cannot be parsed. Write ${form}.`);
}

function lastName(text: SqlText, form: string): string {
  const name = text.lexemes.length > 1 ? nameIn(text.lexemes.at(-1)) : undefined;
  if (name === undefined) throw malformed(text, form);
  return name;
}

/** The keywords and symbols, with `?` for all else. */
function shapeOf(lexemes: Lexeme[]): string {
  return lexemes.map((lexeme) => (isMark(lexeme, lexeme.value) ? lexeme.value : '?')).join(' ');
}

function isReadOnlyIn(shape: string): boolean | undefined {
  return shape.includes('read only') ? true : shape.includes('read write') ? false : undefined;
}

function reading(text: SqlText): Reading {
  const [first] = text.lexemes;
  if (isMark(first, ...QUERY_WORDS)) return { kind: readsCatalog(text) ? 'catalog' : 'read', text };
  if (isMark(first, 'show', 'describe', 'desc', 'explain')) return { kind: 'read', text };
  throw new PgError('42601', `${shown(text.sql)} is not a query.`);
}

function writing(text: SqlText): PgStatement {
  const words = text.lexemes.slice(0, 7).filter((lexeme, at) => at === 0 || !isMark(lexeme, ...NOT_IN_TAG));
  const [verb = '', noun = ''] = words.map(({ value }) => value.toUpperCase());
  const object = noun === 'MATERIALIZED' ? 'MATERIALIZED VIEW' : noun;
  const tag = /^(CREATE|ALTER|DROP)$/.test(verb)
    ? `${verb} ${object}`
    : verb === 'TRUNCATE'
      ? 'TRUNCATE TABLE'
      : verb;
  // As in PostgreSQL, a table that is made from a query has the query's tag, with its count of rows.
  if (
    tag === 'CREATE TABLE' &&
    /(?<!always|default) as (\( )*(select|with|from|values) /.test(shapeOf(text.lexemes))
  )
    return { kind: 'write', text, tag: 'SELECT', answersWithRows: false };
  return { kind: 'write', text, tag, answersWithRows: !TAG_ONLY.test(tag) };
}

function parseSet(text: SqlText): PgStatement {
  const isLocal = isMark(text.lexemes[1], 'local');
  const rest = text.lexemes.slice(isMark(text.lexemes[1], 'local', 'session') ? 2 : 1);
  const shape = shapeOf(rest);
  const isReadOnly = isReadOnlyIn(shape);
  if (shape.startsWith('transaction ')) return { kind: 'setTransaction', isReadOnly };
  if (shape.startsWith('characteristics ') && isReadOnly !== undefined)
    return {
      kind: 'set',
      name: 'default_transaction_read_only',
      values: [isReadOnly ? 'on' : 'off'],
      isLocal,
    };
  if (shape.startsWith('characteristics '))
    return { kind: 'set', name: 'default_transaction_isolation', values: undefined, isLocal };
  if (/^(role|authorization)\b/.test(shape))
    throw notSupported(
      "A connection keeps the rights that it began with. Connect with the other user's token.",
    );
  const [words, alias] =
    Object.entries({ 'time zone ': 'timezone', 'names ': 'client_encoding', 'schema ': 'search_path' }).find(
      ([start]) => shape.startsWith(start),
    ) ?? [];
  const at = words ? words.split(' ').length - 2 : rest.findIndex((lexeme) => isMark(lexeme, '=', 'to'));
  const given = rest.slice(at + 1);
  if (at < 0 || given.length === 0) throw malformed(text, 'SET name TO value');
  const values = [''];
  for (const lexeme of given) values.push(isMark(lexeme, ',') ? '' : `${values.pop()}${lexeme.value}`);
  const name =
    alias ??
    rest
      .slice(0, at)
      .map(({ value }) => value)
      .join('');
  return { kind: 'set', name, values: isMark(given[0], 'default', 'local') ? undefined : values, isLocal };
}

function settingIn({ lexemes }: SqlText): string {
  const name = lexemes
    .slice(1)
    .map(({ value }) => value)
    .join('');
  if (name === 'transactionisolationlevel') return 'transaction_isolation';
  return name === 'sessionauthorization' ? 'session_authorization' : name;
}

function parseDeclare(text: SqlText): PgStatement {
  const name = nameIn(text.lexemes[1]);
  const at = text.lexemes.findIndex((lexeme) => isMark(lexeme, 'for'));
  const options = shapeOf(text.lexemes.slice(2, at));
  if (name === undefined || at < 0 || !options.includes('cursor'))
    throw malformed(text, 'DECLARE name CURSOR FOR query');
  if (/(?<!no )scroll/.test(options)) throw notSupported('A cursor can only move forward. Leave out SCROLL.');
  const query = reading(partOf(text, at + 1));
  return {
    kind: 'declare',
    name,
    query,
    isHeld: options.includes('with hold'),
    isBinary: options.includes('binary'),
  };
}

function parseFetch(text: SqlText, kind: 'fetch' | 'move'): PgStatement {
  const name = lastName(text, 'FETCH count FROM cursor');
  const found = /^(?:next|(?:forward ?)?(all|\d+)?) ?(?:from|in)?$/.exec(shapeOf(text.lexemes.slice(1, -1)));
  if (!found) throw new PgError('55000', 'A cursor can only move forward. Write NEXT, ALL or a count.');
  return { kind, name, count: found[1] === 'all' ? Infinity : Number(found[1] ?? 1) };
}

function parseCopy(text: SqlText): PgStatement {
  const { lexemes } = text;
  const to = lexemes.findLastIndex((lexeme, at) => isMark(lexeme, 'to') && isMark(lexemes[at + 1], 'stdout'));
  if (to < 2)
    throw notSupported(
      'Only COPY … TO STDOUT is served. To load rows, use INSERT, silt ingest or the landing folder.',
    );
  const format = copyFormat(lexemes.slice(to + 2));
  if (isMark(lexemes[1], '(')) return { kind: 'copy', query: reading(partOf(text, 2, to - 1)), format };
  const open = lexemes.slice(0, to).findIndex((lexeme) => isMark(lexeme, '('));
  const columns = open < 0 ? '*' : partOf(text, open + 1, to - 1).sql;
  return {
    kind: 'copy',
    query: reading(lex(`SELECT ${columns} FROM ${partOf(text, 1, open < 0 ? to : open).sql}`)),
    format,
  };
}

export function parsePgStatement(written: SqlText): PgStatement {
  const text = withoutDatabase(written);
  const { lexemes } = text;
  const word = shapeOf(lexemes.slice(0, 1));
  const isAll = isMark(lexemes.at(-1), 'all');
  switch (word) {
    case '':
      return { kind: 'empty' };
    case 'begin':
    case 'start':
      if (!BEGIN.test(shapeOf(lexemes))) throw malformed(text, 'BEGIN [ISOLATION LEVEL …] [READ ONLY]');
      return { kind: 'begin', isReadOnly: isReadOnlyIn(shapeOf(lexemes)) };
    case 'commit':
    case 'end':
    case 'rollback':
    case 'abort':
      if (/^\w+( work| transaction)?$/.test(shapeOf(lexemes)))
        return { kind: word === 'commit' || word === 'end' ? 'commit' : 'rollback' };
      if (!/^rollback( work| transaction)? to /.test(shapeOf(lexemes)))
        throw malformed(text, 'COMMIT or ROLLBACK');
      return { kind: 'rollbackTo', name: lastName(text, 'ROLLBACK TO name') };
    case 'savepoint':
    case 'release':
      return { kind: word, name: lastName(text, `${word.toUpperCase()} name`) };
    case 'close':
    case 'deallocate':
      return { kind: word, name: isAll ? undefined : lastName(text, `${word.toUpperCase()} name`) };
    case 'use':
      return { kind: 'use', text };
    case 'set':
      return parseSet(text);
    case 'reset':
      return { kind: 'reset', name: isAll ? undefined : settingIn(text) };
    case 'discard':
      if (!isAll) throw malformed(text, 'DISCARD ALL');
      return { kind: 'discard' };
    case 'show': {
      const name = settingIn(text);
      const isSetting = name === 'all' || settingNamed(name) !== undefined || isMark(lexemes[2], '.');
      return isSetting ? { kind: 'show', name } : reading(text);
    }
    case 'declare':
      return parseDeclare(text);
    case 'fetch':
    case 'move':
      return parseFetch(text, word);
    case 'copy':
      return parseCopy(text);
    default:
      return [...QUERY_WORDS, 'describe', 'desc', 'explain'].includes(word) ? reading(text) : writing(text);
  }
}
