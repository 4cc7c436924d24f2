// A temporary table of every version that is known of the rows that some envelopes name: theirs, and the table's.
// It has `c<n>` for the table's nth column, and `sent`, a map to the position of each value that is not its row's own.
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { isNumeric, isTemporal, type StructField } from '../../protocol/schema/schema.ts';
import { filesToEdit, inSets } from '../../table/rows/editor.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { targetRows } from '../../table/rows/target.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import { opAt } from './envelope.ts';
import { POSITION_COLUMN } from './rows.ts';

const SENT = 'MAP(VARCHAR, VARCHAR)';

/** The types of what rows.ts stages in the position column. */
const EVENT = {
  position: 'VARCHAR',
  turn: 'BIGINT',
  isOpening: 'BOOLEAN',
  origin: {
    database: 'VARCHAR',
    isPlaced: 'BOOLEAN',
    madeMs: 'DOUBLE',
    binlog: 'VARCHAR',
    server: 'VARCHAR',
    gtidSource: 'VARCHAR',
    gtidNumber: 'DOUBLE',
  },
  readMs: 'DOUBLE',
  unsent: ['VARCHAR'],
  source: 'VARCHAR',
};

/** SQL for the prefix that names a position's log, if it has one. */
function logOf(position: string): string {
  return `regexp_extract(${position}, '^[^.]*\\.')`;
}

/** SQL for a position up to the end of its first number. */
function startOf(position: string): string {
  return `regexp_extract(${position}, '^[^-:]*')`;
}

/** A column of which some version lacks the value. */
export interface SparseColumn {
  /** In lower case. */
  name: string;
  cell: string;
}

/** SQL for the link to the delete at a position. It sorts below every position. */
export function linkAt(position: string): string {
  return `'!' || split_part(split_part(${position}, ':', 1), '-', 2)`;
}

interface Wanted {
  /** SQL over a row's cells and `key`. */
  where: string;
  /** They are the table's present rows. */
  isHeld: boolean;
  /** By default, all. */
  columns?: string[];
}

export class Versions {
  readonly keys: StructField[];
  readonly #session: Session;
  readonly #fields: StructField[];
  table = '';
  patchy: SparseColumn[] = [];

  constructor(session: Session, fields: StructField[], keys: string[]) {
    this.#session = session;
    this.#fields = fields;
    this.keys = keys.flatMap((key) => fields.filter(({ name }) => name === key));
  }

  cell(name: string): string {
    return `c${this.#fields.findIndex((known) => known.name.toLowerCase() === name.toLowerCase())}`;
  }

  /** SQL for the position of a version's value. */
  sentAt({ name }: SparseColumn): string {
    return `coalesce(sent[${literal(name)}], position)`;
  }

  async addEvents(staged: string): Promise<void> {
    this.table = await this.#session.temporary(`
      SELECT * EXCLUDE (event), if(${opAt('event.position')} = 't', NULL, ${this.#keyText()}) AS key, ${opAt('event.position')} AS op,
        event.position AS position, event.turn AS turn, event.source AS source, event.isOpening AS is_opening, false AS is_held,
        event.origin AS origin, event.readMs AS read_ms, false AS is_in_doubt,
        map(event.unsent, list_transform(event.unsent, lambda name: if(op = 'c', ${linkAt('event.position')}, '')))::${SENT} AS sent
      FROM (SELECT *, from_json(${this.cell(POSITION_COLUMN)}, ${literal(JSON.stringify(EVENT))}) AS event FROM (${this.#numbered(staged)}))`);
  }

  addDeletes(markers: string): Promise<void> {
    return this.#session.run(
      `INSERT INTO ${this.table} BY NAME SELECT key, position, 'd' AS op, false AS is_held FROM (${markers})`,
    );
  }

  /** Adds the table's rows that the events name, and those that wait for a value of one that they delete. */
  async addHeld(editing: Editing): Promise<void> {
    const { since } = await this.#session.row<{ since: string | null }>(
      `SELECT ${startOf('min(position)')} AS since FROM ${this.table} WHERE op = 'd'`,
    );
    const among = this.keys.map(({ name }): Filter => ({
      op: 'among',
      path: [name],
      query: `SELECT ${this.cell(name)} FROM ${this.table}`,
    }));
    const newer: Filter[] =
      since === null ? [] : [{ op: '>=', path: [POSITION_COLUMN], values: [literal(since)] }];
    const filter: Filter = { op: 'or', filters: [{ op: 'and', filters: among }, ...newer] };
    const reading = { ...editing, edit: { ...editing.edit, filter } };
    const where = `key IN (SELECT key FROM ${this.table}) OR regexp_extract(${this.cell(POSITION_COLUMN)}, '(![^!"]*)"', 1)
      IN (SELECT ${linkAt('position')} FROM ${this.table} WHERE op = 'd')`;
    // Most batches need only the keys and positions.
    await this.addRows(reading, {
      where,
      isHeld: true,
      columns: [...this.keys.map(({ name }) => name), POSITION_COLUMN],
    });
    const names = await this.#session.rows<{ name: string }>(
      `SELECT DISTINCT unnest(map_keys(sent)) AS name FROM ${this.table} ORDER BY name`,
    );
    const fields = names.flatMap(({ name }) =>
      this.#fields.filter((known) => known.name.toLowerCase() === name),
    );
    this.patchy = fields.map(({ name }) => ({ name: name.toLowerCase(), cell: this.cell(name) }));
    if (fields.length > 0) {
      // A late version may fill a gap in a row that is otherwise kept.
      await this.#session.run(`DELETE FROM ${this.table} WHERE is_held`);
      await this.addRows(reading, { where, isHeld: true });
    }
  }

  async addRows(editing: Editing, { where, isHeld, columns }: Wanted): Promise<void> {
    const stamp = this.cell(POSITION_COLUMN);
    for (const set of inSets(editing.table, await filesToEdit(editing))) {
      await this.#session.step(async () => {
        const rows = await targetRows(
          editing,
          set.map((file, position) => ({ ...file, position })),
          columns,
        );
        await this.#session.run(`
          INSERT INTO ${this.table} BY NAME
          SELECT *, coalesce(split_part(${stamp}, ' ', 1), '') AS position, ${isHeld} AS is_held, 'u' AS op,
            from_json(nullif(regexp_extract(${stamp}, ' (.*)', 1), ''), '"${SENT}"') AS sent
          FROM (SELECT *, ${this.#keyText()} AS key FROM (${this.#numbered(`FROM ${rows}`)})) WHERE ${where}`);
      });
    }
  }

  /** The first transaction to commit after a snapshot is newer than it, wherever its changes lie in the log. */
  liftOpening(): Promise<void> {
    return this.#session.run(`
      UPDATE ${this.table} AS event SET position = other.start || event.position[len(${startOf('event.position')}) + 1:]
      FROM (
        SELECT key, ${logOf('position')} AS log, ${startOf('min(position)')} AS start
        FROM ${this.table} WHERE is_opening IS NOT true GROUP BY key, log) AS other
      WHERE event.is_opening AND event.key = other.key AND ${logOf('event.position')} = other.log AND event.position < other.start`);
  }

  #numbered(rows: string): string {
    return `SELECT ${this.#fields.map(({ name }, index) => `${identifier(name)} AS c${index}`).join(', ')} FROM (${rows})`;
  }

  /** The same for a number or a date whose column has since widened. */
  #keyText(): string {
    const parts = this.keys.map(({ name, type }) => {
      const text = `${this.cell(name)}::VARCHAR`;
      return isNumeric(type) || isTemporal(type)
        ? `regexp_replace(${text}, '\\.0+$|(\\.\\d*[1-9])0+$| 00:00:00(\\+00)?$', '\\1')`
        : text;
    });
    return `to_json([${parts.join(', ')}])::VARCHAR`;
  }
}
