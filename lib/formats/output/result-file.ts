import { createReadStream } from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Relation } from '../../engine/types.ts';
import { type ResultColumn, uniqueColumns } from './result.ts';
import { mapLeaves, sqlOf, toDeltaType } from '../../values/sql-types.ts';
import { AS_LINES, displayText, jsonObject, jsonText } from '../../values/value-text.ts';

/** `cells` is for display: a JSON array of strings and nulls on each line, the names first. */
export type ResultFormat = 'json' | 'jsonl' | 'csv' | 'arrow' | 'parquet' | 'cells';

/** A finished result on the scratch disk. Reading it to the end, or giving up on it, removes it. */
export interface ResultFile {
  columns: ResultColumn[];
  /** In bytes. For JSON it may be one too many, since the first row's comma is dropped on reading. */
  size: number;
  read(): AsyncGenerator<Uint8Array>;
  discard(): Promise<void>;
}

function csvCell(name: string): string {
  return /[",\r\n]|^$/.test(name) ? `"${name.replaceAll('"', '""')}"` : name;
}

/** Parquet has no 128-bit integer, and DuckDB would write a double in its place. */
function parquetValue(value: string, type: Relation['columns'][number]['type']): string {
  return mapLeaves(value, type, (leaf, name) =>
    name === 'VARIANT'
      ? `${leaf}::JSON`
      : /^(U?HUGEINT|BIGNUM|NULL|UUID|INTERVAL|BIT)$/.test(name)
        ? `${leaf}::${sqlOf(toDeltaType({ kind: 'scalar', name }))}`
        : leaf,
  );
}

async function write(
  session: Session,
  relation: Relation,
  format: ResultFormat,
  path: string,
): Promise<void> {
  const names = uniqueColumns(relation).map(({ name }) => name);
  const each = (sql: typeof displayText): string[] =>
    relation.columns.map(({ type }, index) => sql(`c${index}`, type));
  const copy = (values: string[], options: string, to = path): Promise<void> =>
    session.run(
      `COPY (SELECT ${values.join(', ')} FROM ${byPosition(relation)}) TO ${literal(to)} (${options})`,
    );

  if (format === 'csv') return copy(each(displayText), 'FORMAT csv, HEADER false');
  if (format === 'cells') return copy([`to_json([${each(displayText).join(', ')}])`], AS_LINES);
  if (format === 'json' || format === 'jsonl') {
    const object = jsonObject(
      each((value, type) => jsonText(value, type)).map((json, index) => [names[index] ?? '', json]),
    );
    return copy([format === 'json' ? `',' || ${object}` : object], AS_LINES);
  }
  const parquet = format === 'parquet' ? path : session.newPath();
  await copy(
    each(parquetValue).map((value, index) => `${value} AS ${identifier(names[index] ?? '')}`),
    'FORMAT parquet',
    parquet,
  );
  if (format === 'arrow') await (await import('./arrow-output.ts')).parquetToArrow(parquet, path);
}

function frame(relation: Relation, format: ResultFormat, more: object): { before: string; after: string } {
  const names = relation.columns.map(({ name }) => name);
  if (format === 'json')
    return {
      before: `${JSON.stringify({ ...more, columns: uniqueColumns(relation) }).slice(0, -1)},"rows":[`,
      after: ']}\n',
    };
  if (format === 'cells') return { before: `${JSON.stringify(names)}\n`, after: '' };
  return { before: format === 'csv' ? `${names.map(csvCell).join(',')}\n` : '', after: '' };
}

/** Runs the query to its end before a byte is handed out, so a late error never leaves a result cut short. */
export async function writeResult(
  session: Session,
  relation: Relation,
  format: ResultFormat,
  path: string,
  more: object,
): Promise<ResultFile> {
  const discard = (): Promise<void> => rm(path, { force: true });
  await write(session, relation, format, path).catch(async (error: unknown) => {
    await discard();
    throw error;
  });
  const { before, after } = frame(relation, format, more);
  return {
    columns: uniqueColumns(relation),
    size: Buffer.byteLength(before + after) + (await stat(path)).size,
    discard,
    async *read() {
      try {
        if (before) yield Buffer.from(before);
        // Each JSON row starts with its comma, which the first one drops.
        yield* createReadStream(path, { start: Number(format === 'json') });
        if (after) yield Buffer.from(after);
      } finally {
        await discard();
      }
    },
  };
}
