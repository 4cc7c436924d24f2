// A database's rows on the scratch disk, as a typed source for the load.
import { createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { SiltError } from '../../base/errors.ts';
import { formatBytes, limitExceeded, type Limits, MIB } from '../../base/limits.ts';
import { fileListLiteral } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { raiseMisfit } from '../../formats/convert/misfit.ts';
import { LF } from '../../formats/text/records.ts';
import type { Source } from '../../formats/source.ts';
import { matches } from '../../formats/convert/text-numbers.ts';
import { arrayOf, isTemporal, MAX_PRECISION, type PrimitiveType } from '../../protocol/schema/schema.ts';
import { sqlOf, toSqlType } from '../../values/sql-types.ts';
import type { RemoteColumn } from './remote.ts';

/** Past this, the zeros that end a fraction give way to digits before the point. */
const LONGEST_PADDED_SCALE = 18;
const CONTROLS = { b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };

/** Each line has an `edge`, which says whether its cursor has the first or the last value, and then the columns. */
export interface Spool {
  path: string;
  columns: RemoteColumn[];
  count: number;
}

/** Stores lines, and counts them. */
export async function writeLines(
  chunks: AsyncIterable<Buffer>,
  path: string,
  { lineBytes }: Limits,
): Promise<number> {
  let [count, length] = [0, 0];
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      for (let start = 0; start < chunk.length;) {
        const end = chunk.indexOf(LF, start) + 1 || chunk.length;
        if ((length += end - start) > lineBytes)
          throw limitExceeded('A row, as text,', formatBytes(lineBytes), 'Raise SILT_LIMIT_LINE_BYTES.');
        if (chunk[end - 1] === LF) [count, length] = [count + 1, 0];
        start = end;
      }
      yield chunk;
    }
  }
  await pipeline(measured, createWriteStream(path, { highWaterMark: MIB }));
  return count;
}

/** A FROM item with `edge`, and the cells as `c0`, `c1`… still escaped. */
export function spooledLines(session: Session, { path, columns }: Spool): string {
  const { lineBytes } = session.limits;
  const cells = columns.map((_, index) => `c${index}: 'VARCHAR'`).join(', ');
  return `read_csv(${fileListLiteral([path])}, auto_detect = false, hive_partitioning = false, compression = 'none',
    columns = {edge: 'INTEGER', ${cells}}, header = false, delim = '\t', new_line = '\\n', quote = '', escape = '',
    nullstr = '\\N', max_line_size = ${lineBytes}, buffer_size = ${lineBytes})`;
}

function unescaped(cell: string): string {
  const part = Object.entries(CONTROLS).reduce(
    (text, [letter, code]) => `replace(${text}, '\\${letter}', chr(${code}))`,
    'part',
  );
  const parts = `list_transform(string_split(${cell}, '\\\\'), lambda part: ${part})`;
  return `CASE WHEN contains(${cell}, '\\') THEN array_to_string(${parts}, '\\') ELSE ${cell} END`;
}

/** The database prints each value within its type, so a cast rounds nothing. It fails on what Delta lacks. */
function scalarOf(text: string, type: PrimitiveType, name: string): string {
  if (type === 'string') return text;
  if (type === 'binary') return `unhex(${text}[3:])`;
  const cast = `TRY_CAST(${text} AS ${sqlOf(type)})`;
  // Not infinity, a year BC or past 9999, or the year 0.
  const isInRange = `${text}[5] = '-' AND ${text} >= '0001' AND NOT ends_with(${text}, 'BC')`;
  const misfit = raiseMisfit({ problem: 'type', path: [name], type }, text, 'NULL');
  const value = isTemporal(type) ? `CASE WHEN ${isInRange} THEN ${cast} END` : cast;
  return `coalesce(${value}, CASE WHEN ${text} IS NOT NULL THEN ${misfit} END)`;
}

function valueOf(cell: string, type: PrimitiveType, { name, isArray }: RemoteColumn): string {
  if (!isArray) {
    if (type === 'binary') return `unhex(${cell}[4:])`;
    return scalarOf(type === 'string' ? unescaped(cell) : cell, type, name);
  }
  const kind = {
    problem: 'type' as const,
    path: [name],
    type: 'an array of one dimension that counts from 1',
  };
  return `CASE WHEN starts_with(${cell}, '!') THEN ${raiseMisfit(kind, `${cell}[2:]`, 'NULL')}
    ELSE list_transform(from_json(${unescaped(cell)}, '["VARCHAR"]'), lambda item: ${scalarOf('item', type, name)}) END`;
}

/** The widest decimal that holds every value, or else text. */
async function numberType(session: Session, lines: string, cell: string): Promise<PrimitiveType> {
  const fraction = `split_part(${cell}, '.', 2)`;
  const seen = await session.row<{ isFinite: boolean; digits: number; padded: number; scale: number }>(`
    SELECT coalesce(bool_and(${matches(cell, '-?[\\d.]+')}), true) AS "isFinite",
      coalesce(max(len(ltrim(split_part(${cell}, '.', 1), '-0'))), 0)::INTEGER AS digits,
      coalesce(max(len(${fraction})), 0)::INTEGER AS padded,
      coalesce(max(len(rtrim(${fraction}, '0'))), 0)::INTEGER AS scale
    FROM ${lines}`);
  const room = MAX_PRECISION - seen.digits;
  if (!seen.isFinite || seen.scale > room) return 'string';
  return `decimal(${MAX_PRECISION},${Math.max(seen.scale, Math.min(seen.padded, room, LONGEST_PADDED_SCALE))})`;
}

/** Fails unless each row that the database sent can be read back. */
export async function assertSpoolReadable(session: Session, spool: Spool): Promise<void> {
  const count = await session.countRows(`FROM ${spooledLines(session, spool)}`);
  if (count !== spool.count)
    throw new SiltError(
      'source_failed',
      `The database sent ${spool.count} rows, but ${count} could be read.`,
    );
}

/** `lines` is a FROM item like `spooledLines`, with the rows that are to be loaded. */
export async function spooledSource(session: Session, spool: Spool, lines: string): Promise<Source> {
  const source: Omit<Source, 'read'> = {
    format: 'typed',
    layout: spool.path,
    path: spool.path,
    size: (await stat(spool.path)).size,
    columns: [],
    notes: [],
    locate: async (row) => ({ row }),
  };
  const values: string[] = [];
  for (const [index, column] of spool.columns.entries()) {
    const cell = `c${index}`;
    const type = column.type === 'number' ? await numberType(session, lines, cell) : column.type;
    if (type === 'string' && column.type === 'number')
      source.notes.push(
        `${column.name} is text, since no decimal of ${MAX_PRECISION} digits holds all its values.`,
      );
    source.columns.push({ header: column.name, type: toSqlType(column.isArray ? arrayOf(type) : type) });
    values.push(`${valueOf(`line.${cell}`, type, column)} AS ${cell}`);
  }
  return { ...source, read: () => `SELECT 0 AS file, ${values.join(', ')} FROM ${lines} AS line` };
}
