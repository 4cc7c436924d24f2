// Reads a view for someone who may not read its tables. The view runs to its end in a session of its own, and the
// reader's query gets only a file of its rows, so no optimizer can bring the two together. DuckDB's SECURE VIEW would
// not do: a reader's filter can still move the view's own cast onto a hidden row, and its plan counts hidden rows.
import { stat } from 'node:fs/promises';
import { present } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { type Column, scalar, typeSql } from '../../engine/types.ts';
import type { Scan } from '../../table/scan/scan.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import { savedRows, saveRows } from '../../table/write/saved-rows.ts';
import type { Binding, Wanted } from '../bindings.ts';
import { mayFail } from '../plan/may-fail.ts';
import type { PlanType } from '../plan/plan-filters.ts';
import { bracketed, inserted, textOf, type Token, tokenize } from '../parse/tokens.ts';
import { type Barrier, maskedError } from './view-rights.ts';

interface Bound extends Scan {
  reads: Table[];
  sources: string[];
  tokens: Token[];
  standIns: string;
  views: { rows: { sql: string } }[];
}

/** Binds a query with the rights of the view's creator. */
export type BindBehind = (session: Session, tokens: Token[], isDescribed: boolean) => Promise<Bound>;

const NO_FILES = { filesRead: 0, filesSkipped: 0 };
/** A view that may fail gives this many rows for any smaller LIMIT, so that a first look at it stays cheap. */
const PREVIEW_ROWS = 10_000;

/** Only comparisons with constants of the column's own type cross the barrier. They cannot fail, and they skip files. */
function conditionOf(filter: Filter, columns: readonly Column[]): string {
  if ('filters' in filter) {
    const parts = filter.filters.map((part) => conditionOf(part, columns));
    return `(${[String(filter.op === 'and'), ...parts].join(` ${filter.op} `)})`;
  }
  const [name, ...fields] = filter.path;
  const index = columns.findIndex((column) => column.name === name);
  if (index < 0 || filter.op === 'among') return 'true';
  const value = [`named.c${index}`, ...fields.map(identifier)].join('.');
  if (!('values' in filter)) return `${value} IS ${filter.op === 'isNull' ? '' : 'NOT '}NULL`;
  if (filter.op === '=') return `${value} IN (${filter.values.join(', ')})`;
  return `(${filter.values.map((constant) => `${value} ${filter.op} ${constant}`).join(' OR ')})`;
}

/** A result's types say nothing of collations, but its plan does. */
async function withCollations(session: Session, { sql, columns, views }: Bound): Promise<Column[]> {
  if (![sql, ...views.map(({ rows }) => rows.sql)].some((text) => /collate/i.test(text))) return columns;
  const { plans } = JSON.parse(await session.plan(sql)) as { plans?: { return_types?: PlanType[] }[] };
  return columns.map((column, index) => {
    const collation = plans?.[0]?.return_types?.[index]?.type_info?.collation;
    const parts = collation?.split('.').map(identifier);
    return parts ? { ...column, type: scalar(`VARCHAR COLLATE ${parts.join('.')}`) } : column;
  });
}

function nullAs({ name, type }: Column): string {
  return `NULL${typeSql(type) === 'NULL' ? '' : `::${typeSql(type)}`} AS ${identifier(name)}`;
}

/** Tells whether some row could make the view fail. Its query was bound with a last token that asks for no rows. */
function isFallible(session: Session, { tokens, standIns }: Bound): Promise<boolean> {
  return session.beside(async (own) => {
    await own.enterPrivateCatalog();
    if (standIns) await own.run(standIns);
    return mayFail(own, textOf(tokens.slice(0, -1)));
  });
}

/**
 * Gives the clauses that spare the view the rows which its reader does not want. If a hidden row could make the view
 * fail, success would tell that the reader's constants avoid that row, or that their LIMIT ends before it.
 */
async function narrowing(
  { filter, limit }: Wanted,
  columns: readonly Column[],
  mayViewFail: () => Promise<boolean>,
): Promise<string> {
  const condition = conditionOf(filter, columns);
  const comparesColumns = condition.includes('named.');
  const isSafe = (!comparesColumns && limit === undefined) || !(await mayViewFail());
  if (isSafe) return `WHERE ${condition}${limit === undefined ? '' : ` LIMIT ${limit}`}`;
  return limit !== undefined && limit <= PREVIEW_ROWS ? `LIMIT ${PREVIEW_ROWS}` : '';
}

export async function bindBarrier(
  session: Session,
  { path, name, view, showsErrors }: Barrier,
  bind: BindBehind,
  isDescribed: boolean,
): Promise<Binding> {
  const mask = (error: unknown): never => {
    throw showsErrors ? error : maskedError(error, name);
  };
  const body = bracketed(await tokenize(session, view.sql).catch(mask));
  const given = view.names ? `(${view.names.map(identifier).join(', ')})` : '';
  const described = await session
    .beside(async (own) => {
      const empty = [inserted('FROM', 'word'), ...body, inserted(`AS named${given} LIMIT 0`)];
      const bound = await bind(own, empty, true);
      return { ...bound, columns: await withCollations(own, bound) };
    })
    .catch(mask);
  const { columns, reads, sources } = described;
  const noRows = `SELECT ${columns.map(nullAs).join(', ')} LIMIT 0`;

  async function scan(wanted: Wanted): Promise<Scan> {
    if (isDescribed) return { sql: noRows, columns, inputBytes: 0, ...NO_FILES };
    const kept = columns.filter((column) => wanted.columns?.includes(column.name) ?? true);
    // A file needs a column, even where only its rows are counted.
    const saved = kept.length > 0 ? kept : [{ name: 'row', type: scalar('BOOLEAN') }];
    const values = kept.map((column) => `c${columns.indexOf(column)}`).join(', ') || 'true';
    const named = `AS named(${columns.map((_, index) => `c${index}`).join(', ')})`;
    const rest = `${named} ${await narrowing(wanted, columns, () => isFallible(session, described).catch(mask))}`;
    const file = session.newPath();
    await session
      .beside(async (own) => {
        const { sql } = await bind(own, [inserted(`SELECT ${values} FROM`), ...body, inserted(rest)], false);
        await saveRows(own, { sql, columns: saved }, file);
      })
      .catch(mask);
    const shown = columns.map((column) => (kept.includes(column) ? identifier(column.name) : nullAs(column)));
    const sql = `SELECT ${shown.join(', ')} FROM (${savedRows(saved, file)})`;
    return { sql, columns, inputBytes: (await stat(file)).size * 3, ...NO_FILES };
  }

  return {
    schema: present(path[0]),
    table: present(path[1]),
    fields: [],
    behind: { noRows, reads },
    source: sources,
    scan,
  };
}
