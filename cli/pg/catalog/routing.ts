// Tells a query of PostgreSQL's catalog from one of the lake's tables.
import { literal } from '../../../lib/base/quote.ts';
import { VERSION } from '../../../lib/base/version.ts';
import { depthsOf, type Edit, edited, isMark, lex, type Lexeme, nameIn, type SqlText } from '../lexer.ts';
import { SERVER_VERSION, type Settings, settingNamed } from '../settings.ts';

export const DATABASE = 'lake';

/** A lake's table may have a name that starts with `pg_`, so only these count without their schema. */
const RELATIONS =
  /^pg_(am|attrdef|attribute|auth_members|authid|available_extensions|cast|class|collation|constraint|conversion|database|depend|description|enum|event_trigger|extension|foreign_\w+|group|index|indexes|inherits|language|locks|matviews|namespace|opclass|operator|partitioned_table|policies|policy|proc|publication\w*|range|rewrite|roles|sequences?|settings|shadow|shdescription|stat_\w+|statio_\w+|stats|tables|tablespace|timezone_abbrevs|trigger|type|user|views)$/;
const FUNCTIONS =
  /^(pg_(?!backend_pid$|typeof$|timezone_names$)\w+|to_reg\w+|format_type|has_\w+_privilege|\w+_description|current_schemas|set_config)$/;
const TYPES = /^(reg(class|type|proc|procedure|namespace|role)|oid)$/;

export function readsCatalog({ lexemes }: SqlText): boolean {
  return lexemes.some((lexeme, at) => {
    const [name = '', before, after] = [nameIn(lexeme), lexemes[at - 1], lexemes[at + 1]];
    if (name === 'information_schema') return isMark(after, '.');
    if (isMark(before, '::')) return TYPES.test(name);
    const isQualified = isMark(before, '.');
    if (isQualified && nameIn(lexemes[at - 2]) !== 'pg_catalog') return false;
    if (name === 'current_setting') return isMark(after, '(') && !isOwnSetting(lexemes, at);
    if (isMark(after, '(')) return FUNCTIONS.test(name);
    return isQualified ? name.startsWith('pg_') || TYPES.test(name) : RELATIONS.test(name);
  });
}

function isOwnSetting(lexemes: Lexeme[], at: number): boolean {
  const { kind, value = '' } = lexemes[at + 2] ?? {};
  return (
    kind === 'string' &&
    isMark(lexemes[at + 3], ')') &&
    (settingNamed(value) !== undefined || value.includes('.'))
  );
}

export interface SessionFacts {
  settings: Settings;
  processId: number;
}

function constantAt(lexemes: Lexeme[], at: number, { settings, processId }: SessionFacts): Edit | undefined {
  const { kind, value: name } = lexemes[at] ?? {};
  if (kind !== 'word') return undefined;
  if (name === 'current_setting' && isMark(lexemes[at + 1], '(') && isOwnSetting(lexemes, at))
    return { text: literal(settings.get(lexemes[at + 2]?.value ?? '')), count: 4 };
  const count = isMark(lexemes[at + 1], '(') && isMark(lexemes[at + 2], ')') ? 3 : 1;
  if (count === 1 && isMark(lexemes[at - 1], 'as')) return undefined;
  if (name === 'current_schema') return { text: literal(settings.get('search_path')), count };
  if (name === (count === 1 ? 'current_catalog' : 'current_database'))
    return { text: literal(DATABASE), count };
  if (name === 'pg_backend_pid' && count > 1) return { text: literal(processId), count };
  if (name === 'version' && count > 1)
    return { text: literal(`PostgreSQL ${SERVER_VERSION} (Siltlake ${VERSION})`), count };
  return undefined;
}

/**
 * Answers the functions that ask about the session, such as `version()`. Most drivers call some as they connect, and
 * that alone should not start the catalog.
 */
export function sessionConstants(
  { lexemes }: SqlText,
  facts: SessionFacts,
): (at: number) => Edit | undefined {
  const depths = depthsOf(lexemes);
  const from = lexemes.findIndex((lexeme, at) => depths[at] === 0 && isMark(lexeme, 'from'));
  return (at) => {
    // psql 15 and 16 list databases by a column that later servers have renamed.
    if (isMark(lexemes[at], 'daticulocale') && isMark(lexemes[at - 1], '.'))
      return { text: 'datlocale', count: 1 };
    if (isMark(lexemes[at - 1], '.')) return undefined;
    const skipped = isMark(lexemes[at], 'pg_catalog') && isMark(lexemes[at + 1], '.') ? 2 : 0;
    const constant = constantAt(lexemes, at + skipped, facts);
    if (!constant) return undefined;
    const count = skipped + constant.count;
    const next = lexemes[at + count];
    const isColumn =
      depths[at] === 0 &&
      (from < 0 || at < from) &&
      isMark(lexemes[at - 1], 'select', ',') &&
      (!next || isMark(next, ',', 'from'));
    return { text: ` ${constant.text}${isColumn ? ` AS "${lexemes[at + skipped]?.value}"` : ''} `, count };
  };
}

const BEFORE_TABLE =
  'from join into using update table view exists truncate describe desc history detail like copy'.split(' ');

/**
 * Drops the database from names such as `lake.main.orders`, since the lake takes two parts. Only a statement that names
 * a table so is changed, because `lake` may also be a schema, an alias or a column.
 */
export function withoutDatabase(text: SqlText): SqlText {
  const { lexemes } = text;
  const hasParts = (at: number, count: number): boolean =>
    nameIn(lexemes[at]) === DATABASE &&
    !isMark(lexemes[at - 1], '.') &&
    Array.from({ length: count - 1 }).every((_, part) => isMark(lexemes[at + 1 + 2 * part], '.'));
  const namesTable = (at: number): boolean =>
    isMark(lexemes[at - 1], 'column')
      ? hasParts(at, 4)
      : isMark(lexemes[at - 1], ...BEFORE_TABLE) && hasParts(at, 3);
  if (!lexemes.some((_, at) => namesTable(at))) return text;
  return lex(edited(text, (at) => (hasParts(at, 3) ? { text: ' ', count: 2 } : undefined)));
}
