// Reads and replaces the rows of some keys, in an AS CHANGES table and its side tables.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { findField } from '../../protocol/schema/schema.ts';
import type { Change } from '../../table/commit/change.ts';
import { keyFilter, sharedKeys } from '../../table/rows/edit.ts';
import { noRows, scanTable } from '../../table/scan/scan.ts';
import { sqlOf } from '../../values/sql-types.ts';
import type { Refreshing } from '../refreshing.ts';
import { IS_DELETE, listed, liveRows, type Rules } from './outcome.ts';
import { patched } from '../changes/take-out.ts';

export async function assertSequenced(
  { session, table }: Refreshing,
  events: string,
  rules: Rules,
): Promise<void> {
  const first = present(rules.sequenceBy[0]);
  const [row] = await session.shownRows(
    `SELECT ${listed(rules.own.map(({ name }) => name))} FROM ${events} WHERE ${identifier(first)} IS NULL`,
  );
  if (row)
    throw new SiltError(
      'constraint_violated',
      `${table.name} was not refreshed: the change ${row} has no ${first}, and so no place in the order. Mend it in the source, or drop such rows with an expectation.`,
    );
}

/** A query for those of `rows` whose keys the table `events` has. */
export function withKeysOf(rows: string, events: string, keys: string[]): string {
  const on = keys.map((key) => `known.${identifier(key)} IS NOT DISTINCT FROM events.${identifier(key)}`);
  return `SELECT known.* FROM (${rows}) AS known SEMI JOIN ${events} AS events ON ${on.join(' AND ')}`;
}

/** The same for the rows of a table. With no `events`, it gives all of them. */
export async function rowsOfKeys(
  session: Session,
  snapshot: Snapshot,
  events: string | undefined,
  keys: string[],
): Promise<string> {
  if (events === undefined) return (await scanTable(session, snapshot)).sql;
  const filter = await keyFilter(session, sharedKeys(keys), events);
  return withKeysOf((await scanTable(session, snapshot, { filter, isJoined: true })).sql, events, keys);
}

/** The events in the types of the table. */
export function typedEvents({ schema }: Definition, { own }: Rules, events: string): string {
  const values = own.map(
    ({ name }) =>
      `${identifier(name)}::${sqlOf(present(findField(schema, name)).type)} AS ${identifier(name)}`,
  );
  return `SELECT ${values.join(', ')}, ${IS_DELETE} FROM ${events}`;
}

/** Gives the keys in `touched` the rows that follow from `events`, which are all the events that they have. */
export async function replacedKeys(
  { session, table, base: held }: Refreshing,
  definition: Definition,
  rules: Rules,
  touched: string | undefined,
  events: string,
): Promise<Change | undefined> {
  const base = present(held);
  const snapshot = { ...base, ...definition };
  const { columns } = noRows(snapshot);
  const rows = liveRows(rules, typedEvents(definition, rules, `(${events})`));
  const after = {
    sql: `SELECT ${listed(columns.map(({ name }) => name))} FROM (${rows})`,
    columns,
    inputBytes: 0,
  };
  const before = await rowsOfKeys(session, snapshot, touched, rules.keys);
  return patched({ session, table, base, definition }, before, after);
}
