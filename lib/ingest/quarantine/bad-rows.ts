// The table beside a feed that holds its quarantined rows. They go in before the good rows are committed, in
// place of those from any earlier try at the same bytes, so no crash or race can lose or double them.
import { writeFile } from 'node:fs/promises';
import { sum } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Load, LoadPart, TimeSpan } from '../../protocol/actions.ts';
import { field, findField, struct } from '../../protocol/schema/schema.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import { creation } from '../../table/schema/create.ts';
import { newDefinition } from '../../table/schema/definition.ts';
import { stageQuery } from '../../table/write/insert.ts';
import { editRows } from '../../table/rows/editor.ts';
import { ANY_ROW, type Filter } from '../../table/scan/skipping.ts';
import { live, type Table } from '../../table/table.ts';
import { transact } from '../../table/commit/transact.ts';
import { sqlOf } from '../../values/sql-types.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import { ingestedAt } from '../place/lineage.ts';
import type { BadRow } from './split-bad-rows.ts';

export const BAD_ROWS_SCHEMA = struct([
  field('file', 'string'),
  field('line', 'long'),
  field('column_name', 'string'),
  field('reason', 'string'),
  field('text', 'string'),
  field('sha256', 'string'),
  field('quarantined_at', 'timestamp'),
]);

/** Some bytes under some name. With `earlierMs`, also the shorter bytes that they have grown from. */
type Identity = Partial<Pick<LoadPart, 'file' | 'sha256'>> & { earlierMs?: TimeSpan[] };

export function badRowsName(table: string): string {
  return `${table}_bad_rows`;
}

/** The files of these loads that had bad rows, but for those that have grown into one of `kept`. */
export function withBadRows(
  entries: readonly ReceiptEntry[],
  kept: readonly Pick<Load, 'growth' | 'formerly' | 'ingestedMs'>[],
): Identity[] {
  const spans = kept.flatMap(({ growth, formerly = [] }) => [
    ...(growth?.earlierMs ?? []),
    ...formerly.flatMap(({ ingestedMs, earlierMs = [] }): TimeSpan[] => [
      ...earlierMs,
      [ingestedMs, ingestedMs],
    ]),
  ]);
  const stay = [...spans, ...kept.map(({ ingestedMs = 0 }): TimeSpan => [ingestedMs, ingestedMs])];
  const overlaps = ([from, to]: TimeSpan, others: TimeSpan[]): boolean =>
    others.some(([start, end]) => start <= to && from <= end);
  return entries
    .filter(({ ingestedMs = 0 }) => !overlaps([ingestedMs, ingestedMs], spans))
    .flatMap(
      (entry): (Identity & { badRows?: number })[] =>
        // A receipt does not list all the loads of a file that has grown many times.
        entry.parts ?? [
          {
            ...entry,
            ...entry.loadedAs,
            earlierMs: entry.growth?.earlierMs.filter((span) => !overlaps(span, stay)),
          },
        ],
    )
    .filter(({ badRows }) => badRows);
}

function isOneOf(identities: readonly Identity[]): string {
  const grown = identities.flatMap(({ file, earlierMs = [] }) =>
    earlierMs.map(
      ([from, to]) =>
        `file = ${literal(file)} AND quarantined_at BETWEEN ${ingestedAt(from)} AND ${ingestedAt(to)}`,
    ),
  );
  const names = identities.map(({ file, sha256 }) => literal(`${sha256}${file}`));
  return [`concat(sha256, file) IN (${names.join(', ')})`, ...new Set(grown)].join(' OR ');
}

interface Swap {
  /** Whose rows go. By default, everyone's. */
  of?: readonly Identity[];
  /** SQL that they must meet too. */
  where?: string;
  rows?: { path: string; size: number };
}

export class BadRowsTable {
  readonly #session: Session;
  readonly #owner: Table;

  constructor(session: Session, owner: Table) {
    this.#session = session;
    this.#owner = owner;
  }

  async put(files: (Identity & { badRows: BadRow[] })[], nowMs: number): Promise<void> {
    const at = new Date(nowMs).toISOString();
    const lines = files.flatMap(({ file, sha256, badRows }) =>
      badRows.map(
        ({ column, ...row }) =>
          `${JSON.stringify({ file, sha256, ...row, column_name: column, quarantined_at: at })}\n`,
      ),
    );
    const path = this.#session.newPath();
    await writeFile(path, lines);
    await this.#swap({
      of: files,
      rows: lines.length > 0 ? { path, size: sum(lines.map((line) => line.length)) } : undefined,
    });
  }

  /** Takes out the rows of files that are no longer in the feed. A later load of the same bytes keeps its own. */
  async clear(of: readonly Identity[] | undefined, beforeMs?: number): Promise<void> {
    const where = beforeMs === undefined ? undefined : `quarantined_at < ${ingestedAt(beforeMs)}`;
    if (of?.length !== 0) await this.#swap({ of, where });
  }

  /**
   * After a commit at `ingestedMs`, takes out the rows of earlier tries at these files that never committed,
   * as when a process died and the file then grew or was moved. Before the commit, such a try might still have won.
   */
  async clearAbandoned(committed: readonly OpenReceipt[], ingestedMs: number): Promise<void> {
    const conditions = committed
      .filter(({ isGrown, receipt }) => isGrown === true || Object.keys(receipt.loading ?? {}).length > 1)
      .map(({ content, receipt }) => {
        const lastMs = Math.max(0, ...receipt.entries.map((entry) => entry.ingestedMs ?? 0));
        const files = content.parts.map(({ file }) => literal(file));
        return `file IN (${files.join(', ')}) AND quarantined_at > ${ingestedAt(lastMs)}`;
      });
    const moved = committed.flatMap(({ abandoned = [] }) => abandoned);
    if (moved.length > 0) conditions.push(isOneOf(moved));
    if (conditions.length > 0)
      await this.#swap({
        where: `(${conditions.join(' OR ')}) AND quarantined_at < ${ingestedAt(ingestedMs)}`,
      });
  }

  /** Takes out one row of the load that was made at `ingestedMs`. */
  async clearLine(file: string, line: number, ingestedMs: number): Promise<void> {
    await this.#swap({
      where: `file = ${literal(file)} AND line = ${literal(line)} AND quarantined_at = ${ingestedAt(ingestedMs)}`,
    });
  }

  async #swap({ of, where = 'true', rows }: Swap): Promise<void> {
    const [session, table] = [this.#session, await this.#owner.beside(badRowsName(''))];
    const names = BAD_ROWS_SCHEMA.fields.map(({ name }) => name);
    const condition = `(${of ? isOneOf(of) : 'true'}) AND ${where}`;
    const filter: Filter = of
      ? { op: '=', path: ['file'], values: of.map(({ file }) => literal(file)) }
      : ANY_ROW;
    await transact(table, {}, async (base, commit) => {
      const current = live(base);
      const isOurs = !table.view && names.every((name) => !current || findField(current.schema, name));
      if (!rows && !(current && isOurs)) return { version: base?.version ?? -1, rows: 0 };
      if (!isOurs)
        throw new SiltError(
          'column_mismatch',
          `Its bad rows belong in ${table.name}, but that is another table. Move it out of the way, then run silt retry.`,
        );
      const definition = current ?? newDefinition(table, base, { schema: BAD_ROWS_SCHEMA });
      const columns = BAD_ROWS_SCHEMA.fields
        .map(({ name, type }) => `${literal(name)}: ${literal(sqlOf(type))}`)
        .join(', ');
      const read =
        rows &&
        `FROM read_json(${fileListLiteral([rows.path])}, columns = {${columns}}, format = 'newline_delimited', hive_partitioning = false, maximum_object_size = ${Math.max(MIB, 4 * Math.min(rows.size, 2 * session.limits.lineBytes))})`;
      const staged =
        read &&
        (await stageQuery(
          session,
          table.name,
          definition,
          { ...(await session.relation(read)), inputBytes: rows.size },
          names,
        ));
      const files = staged ? staged.files : [];
      if (!current) return commit(session, creation(base, definition, files));
      const edit = {
        operation: rows ? 'WRITE' : 'DELETE',
        definition,
        alias: 'bad',
        clauses: [{ condition }],
        filter,
        findColumns: ['file', 'line', 'sha256', 'quarantined_at'],
      };
      return commit(session, await editRows({ session, table, base: current, edit }, { files }));
    });
  }
}
