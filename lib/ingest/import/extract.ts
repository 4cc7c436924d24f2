// Reads a table or query, or what is new in it, from one snapshot to the scratch disk.
import { shown, SiltError } from '../../base/errors.ts';
import type { Limits } from '../../base/limits.ts';
import { attempts, type Runtime } from '../../base/runtime.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import type { Remote, RemoteColumn } from './remote.ts';
import { type Spool, writeLines } from './spool.ts';

/** The bits of a line's `edge`. */
export const EdgeBits = { first: 1, last: 2 };

export interface Extraction {
  /** A table's name, or a query. */
  from: string;
  cursor?: string;
  /** The cursor's value at the last import. */
  since?: string;
  /** Columns to take as text, which must be there. */
  asText: readonly string[];
  /** Whether the lake's table holds this column as text. */
  isHeldAsText(name: string): boolean;
  path: string;
  runtime: Runtime;
  limits: Limits;
}

export interface Extracted extends Spool {
  /** The cursor's greatest value, unless no row has reached `since`. */
  until?: string;
  notes: string[];
}

export function isSourceQuery(from: string): boolean {
  return /^[\s(]*((select|with|values)[\s(*]|--|\/\*)/i.test(from);
}

function columnCalled(columns: RemoteColumn[], name: string): RemoteColumn {
  const found = columns.find((column) => sameName(column.name, name));
  if (found) return found;
  const names = columns.map((column) => column.name).join(', ');
  throw new SiltError('invalid_argument', `The source has no column ${shown(name)}. It has ${names}.`);
}

async function begin(remote: Remote, from: string, options: Extraction): Promise<RemoteColumn[]> {
  const columns = await remote.begin(from);
  if (columns.length === 0) throw new SiltError('invalid_argument', 'The source has no columns.');
  const twin = columns.find((column) => columnCalled(columns, column.name) !== column);
  if (twin)
    throw new SiltError(
      'column_mismatch',
      `The source has two columns called ${shown(twin.name)}. Rename one with AS, in a query.`,
    );
  const texts = options.asText.map((name) => columnCalled(columns, name));
  return columns.map((column) =>
    texts.includes(column) || options.isHeldAsText(column.name)
      ? { ...column, type: 'string', isArray: false, select: column.selectText }
      : column,
  );
}

interface Range {
  condition: string;
  edge: string;
  until?: string;
  notes: string[];
}

/** The database does all the comparing, so that its own types and collations apply. */
async function rangeOf(remote: Remote, from: string, name: string, { since }: Extraction): Promise<Range> {
  const column = columnCalled(await remote.begin(from), name);
  if (!column.canBeCursor)
    throw new SiltError(
      'invalid_argument',
      `${shown(column.name)} cannot be a cursor. Choose a whole number, decimal, date, timestamp or text that only grows.`,
    );
  const cursor = remote.name(column.name);
  if ((await remote.rows(`SELECT 1 FROM ${from} WHERE ${cursor} IS NULL LIMIT 1`)).length > 0)
    throw new SiltError(
      'invalid_argument',
      `The cursor ${shown(column.name)} is null in some rows, which no later import would find. Choose another, or fill it with coalesce in a query.`,
    );
  const first = since === undefined ? undefined : remote.constant(since, column);
  const isNew = first ? `${cursor} >= ${first}` : 'true';
  const [[until] = []] = await remote.rows(
    `SELECT ${cursor} FROM ${from} WHERE ${isNew} ORDER BY ${cursor} DESC LIMIT 1`,
  );
  if (typeof until !== 'string') {
    const note = `No row's ${column.name} has reached ${since}, where the last import ended. If the source has started over, import it with --mode overwrite.`;
    return { condition: 'false', edge: '0', notes: first ? [note] : [] };
  }
  if (column.type !== 'string' && /^(nan|infinity)$/i.test(until))
    throw new SiltError(
      'invalid_argument',
      `The cursor ${shown(column.name)} is ${until} in some rows, and no later row could pass that. Leave them out in a query.`,
    );
  const last = remote.constant(until, column);
  const bit = (value: string | undefined, edge: number): string =>
    value ? `CASE WHEN ${cursor} = ${value} THEN ${edge} ELSE 0 END` : '0';
  return {
    condition: `${isNew} AND ${cursor} <= ${last}`,
    edge: `${bit(first, EdgeBits.first)} + ${bit(last, EdgeBits.last)}`,
    until,
    notes: [],
  };
}

/** An open transaction may hold a lower cursor than one that has committed. The position must not pass it. */
async function awaitWriters(remote: Remote, from: string, range: string, options: Extraction): Promise<void> {
  const {
    runtime,
    limits: { writerWaitMs },
  } = options;
  const haveEnded = await remote.watchWriters(from, range);
  for await (const _ of attempts(runtime, runtime.now() + writerWaitMs)) if (await haveEnded()) return;
  throw new SiltError(
    'source_busy',
    `A transaction that writes to the source has stayed open for ${writerWaitMs / 1000} s, and the cursor could pass its rows. Nothing was imported; try again when it has ended.`,
  );
}

export async function extract(remote: Remote, options: Extraction): Promise<Extracted> {
  const { cursor, path } = options;
  const from = isSourceQuery(options.from)
    ? `(${options.from.replace(/[\s;]+$/, '')}\n) AS imported`
    : await remote.table(options.from);
  const { condition, edge, until, notes }: Range =
    cursor === undefined
      ? { condition: 'true', edge: '0', notes: [] }
      : await rangeOf(remote, from, cursor, options);
  if (until !== undefined) await awaitWriters(remote, from, condition, options);
  const columns = await begin(remote, from, options);
  const query = `SELECT ${[edge, ...columns.map(({ select }) => select)].join(', ')} FROM ${from} WHERE ${condition}`;
  return { path, columns, count: await writeLines(remote.copy(query), path, options.limits), until, notes };
}
