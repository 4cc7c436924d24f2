// SQL for the rows of an AS CHANGES table. They follow from all the events of a key, in the order of their sequence.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Column, SqlType } from '../../engine/types.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { member, packed } from '../../values/sql-types.ts';
import { type ChangeRules, DELETES } from '../derivation.ts';

export const [START, END] = ['__START_AT', '__END_AT'];
export const IS_DELETE = identifier(DELETES);
const [LIFE, STARTS, RUN] = ['"silt life"', '"silt starts"', '"silt run"'];

/** The rules, with the names as the query spells them. */
export interface Rules extends Omit<ChangeRules, 'tracked'> {
  /** The columns that the table keeps. */
  own: Column[];
  /** Only a change to one of these starts a new row. Without it, each event does. */
  tracked?: string[];
}

export function listed(names: readonly string[]): string {
  return names.map(identifier).join(', ');
}

export function rulesFor(tableName: string, changes: ChangeRules | undefined, columns: Column[]): Rules {
  const { keys, sequenceBy, tracked, ...rest } = present(changes);
  const own = columns.filter(({ name }) => name !== DELETES);
  const spelled = (name: string): string => {
    const found = [name, `__SEQUENCE_${name}`].flatMap((one) =>
      own.filter((column) => sameName(column.name, one)),
    );
    if (found[0]) return found[0].name;
    throw new SiltError(
      'column_mismatch',
      `The changes for ${tableName} have no column ${shown(name)}. KEYS, SEQUENCE BY and TRACK HISTORY ON name columns that the table keeps.`,
    );
  };
  const rules = { ...rest, own, keys: keys.map(spelled), sequenceBy: sequenceBy.map(spelled) };
  if (!tracked) return rules;
  const named = tracked.names.map(spelled);
  // The sequence differs in every event, so with it among them, each would start a row.
  const untracked = [...named, ...rules.sequenceBy];
  const others = own.map(({ name }) => name).filter((name) => !untracked.includes(name));
  return { ...rules, tracked: tracked.isExcept ? others : named };
}

/** The columns that tell one event from another. */
export function eventKey({ keys, sequenceBy }: Rules): string[] {
  return [...new Set([...keys, ...sequenceBy])];
}

function inOrder({ sequenceBy }: Rules, direction: 'ASC NULLS FIRST' | 'DESC NULLS LAST'): string {
  return sequenceBy.map((name) => `${identifier(name)} ${direction}`).join(', ');
}

/** A window over a key's events so far, and those of only one `part` of them. */
function soFar(rules: Rules, ...part: string[]): string {
  const partition = [listed(rules.keys), ...part].join(', ');
  return `(PARTITION BY ${partition} ORDER BY ${inOrder(rules, 'ASC NULLS FIRST')} ROWS UNBOUNDED PRECEDING)`;
}

/** Gives each null the last value that the key had since its last delete, also within a struct. */
function filled(rules: Rules, events: string): string {
  const last = (value: string, type: SqlType): string => {
    const known = `last_value(CASE WHEN NOT ${IS_DELETE} THEN ${value} END IGNORE NULLS) OVER life`;
    if (type.kind !== 'struct') return known;
    return packed(
      known,
      type.fields.map(({ name, type: inner }, index) => [name, last(member(value, name, index), inner)]),
    );
  };
  const values = rules.own.map(({ name, type }) =>
    eventKey(rules).includes(name)
      ? identifier(name)
      : `${last(`events.${identifier(name)}`, type)} AS ${identifier(name)}`,
  );
  return `SELECT ${values.join(', ')}, ${IS_DELETE}
    FROM (SELECT *, count(*) FILTER (${IS_DELETE}) OVER ${soFar(rules)} AS ${LIFE} FROM (${events})) AS events
    WINDOW life AS ${soFar(rules, LIFE)}`;
}

/** Makes one row of each run of events that agree in the tracked columns: the last one, from the time of the first. */
function collapsed(rules: Rules, tracked: string[], events: string): string {
  const differs = tracked.map(identifier).map((name) => `${name} IS DISTINCT FROM lag(${name}) OVER earlier`);
  const starts = [IS_DELETE, `lag(${IS_DELETE}, 1, true) OVER earlier`, ...differs].join(' OR ');
  return `SELECT * EXCLUDE (${STARTS}, ${RUN}) REPLACE (first_value(${START}) OVER ${soFar(rules, RUN)} AS ${START})
    FROM (SELECT *, count(*) FILTER (${STARTS}) OVER ${soFar(rules)} AS ${RUN}
      FROM (SELECT *, ${starts} AS ${STARTS} FROM (${events}) WINDOW earlier AS ${soFar(rules)}))
    QUALIFY row_number() OVER (PARTITION BY ${listed(rules.keys)}, ${RUN} ORDER BY ${inOrder(rules, 'DESC NULLS LAST')}) = 1`;
}

/** The rows that some events give, among them those that are deletes. `events` has the kept columns and IS_DELETE. */
export function outcome(rules: Rules, events: string): string {
  const { own, keys, sequenceBy, keepsHistory, ignoresNulls, tracked } = rules;
  const newestFirst = `PARTITION BY ${listed(keys)} ORDER BY ${inOrder(rules, 'DESC NULLS LAST')}`;
  // Of events that tie, the same one wins whenever each came.
  const ties = `${IS_DELETE} DESC, ${own.map(({ name }) => `${identifier(name)} DESC`).join(', ')}`;
  const distinct = `FROM (${events}) QUALIFY row_number() OVER (PARTITION BY ${listed(eventKey(rules))} ORDER BY ${ties}) = 1`;
  const whole = ignoresNulls ? filled(rules, distinct) : undefined;
  if (!keepsHistory)
    return `FROM (${whole ?? events}) QUALIFY row_number() OVER (${newestFirst}, ${ties}) = 1`;
  const sequence = sequenceBy.length === 1 ? listed(sequenceBy) : `struct_pack(${listed(sequenceBy)})`;
  const started = `SELECT *, ${sequence} AS ${START} FROM (${whole ?? distinct})`;
  return `SELECT *, lag(${START}) OVER (${newestFirst}) AS ${END} FROM (${tracked ? collapsed(rules, tracked, started) : started})`;
}

/** The same without the deletes, and so with just the table's columns. */
export function liveRows(rules: Rules, events: string): string {
  return `SELECT * EXCLUDE (${IS_DELETE}) FROM (${outcome(rules, events)}) WHERE NOT ${IS_DELETE}`;
}
