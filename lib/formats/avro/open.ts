// Avro comes in through JSON Lines, a block at a time, which DuckDB reads with the types of the file's schema.
import { writeFile } from 'node:fs/promises';
import { formatBytes, limitExceeded, MIB } from '../../base/limits.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { type Column, scalar, type SqlType, typeSql } from '../../engine/types.ts';
import { mapLeaves } from '../../values/sql-types.ts';
import { intervalText } from '../convert/durations.ts';
import { assertFileSize } from '../decode.ts';
import { assertRatio } from '../ratio.ts';
import { blameFile, inspect, type LocalFile, type Source } from '../source.ts';
import { blocksOf, readHeader } from './container.ts';
import { recordReader } from './schema.ts';

/** The types that JSON cannot carry as they are: the column's own type, and how to get it from the text. */
const FROM_TEXT: Record<string, [typeName: string, convert: (text: string) => string] | undefined> = {
  BLOB: ['BLOB', (text) => `from_base64(${text})`],
  INTERVAL: ['VARCHAR', intervalText],
  JSON: ['VARCHAR', (text) => text],
  NULL: ['NULL', (text) => text],
};

interface Copy {
  path: string;
  size: number;
  rows: number;
  columns: Column[];
}

function retyped(type: SqlType, rename: (typeName: string) => string): SqlType {
  if (type.kind === 'scalar') return scalar(rename(type.name));
  if (type.kind === 'list') return { ...type, element: retyped(type.element, rename) };
  if (type.kind === 'map') return { ...type, value: retyped(type.value, rename) };
  return { ...type, fields: type.fields.map((field) => ({ ...field, type: retyped(field.type, rename) })) };
}

async function copyAsJson(session: Session, file: LocalFile): Promise<Copy> {
  const { limits } = session;
  const header = await readHeader(file);
  const reader = recordReader(header.schema, limits);
  const copy = { path: session.newPath(), size: 0, rows: 0, columns: reader.columns };
  let unpacked = header.size;
  const checked = (chunk: string): string => {
    session.throwIfStopped();
    assertFileSize((copy.size += chunk.length), limits);
    // A record can take no bytes at all, and a block can claim any number of them.
    assertRatio('The Avro data', copy.size, unpacked, 128 * MIB);
    return chunk;
  };
  async function* chunks(): AsyncGenerator<string> {
    let chunk = '';
    for await (const { bytes, records } of blocksOf(file, header)) {
      assertRatio('The unpacked Avro file', (unpacked += bytes.length), file.size);
      for (const json of reader.read(bytes, records)) {
        copy.rows++;
        if (json.length > limits.lineBytes / 3 && Buffer.byteLength(json) > limits.lineBytes)
          throw limitExceeded(`Row ${copy.rows}`, formatBytes(limits.lineBytes), 'Write smaller records.');
        if ((chunk += `${json}\n`).length < MIB / 4) continue;
        yield checked(chunk);
        chunk = '';
      }
    }
    yield checked(chunk);
  }
  await writeFile(copy.path, chunks());
  return copy;
}

function readAvro(session: Session, file: LocalFile): Promise<Copy> {
  return copyAsJson(session, file).catch((error: unknown) =>
    blameFile(error, (why) => `The Avro file is cut off or damaged (${why}). Send it again.`),
  );
}

export async function openAvro(session: Session, file: LocalFile): Promise<Source> {
  const { path, size, rows, columns } = await readAvro(session, file);
  const carried = columns.map(
    ({ type }, index) =>
      `c${index}: ${literal(typeSql(retyped(type, (name) => (FROM_TEXT[name] ? 'VARCHAR' : name))))}`,
  );
  const values = columns.map(
    ({ type }, index) =>
      `${mapLeaves(`c${index}`, type, (value, name) => FROM_TEXT[name]?.[1](value) ?? value)} AS c${index}`,
  );
  return {
    format: 'typed',
    layout: JSON.stringify(['avro', columns]),
    path,
    size,
    columns: columns.map(({ name, type }) => ({
      header: name,
      type: retyped(type, (own) => FROM_TEXT[own]?.[0] ?? own),
    })),
    statedRows: rows,
    notes: [],
    read: (paths) => `SELECT file_index AS file, ${values.join(', ')}
      FROM read_json(${fileListLiteral(paths)}, format = 'newline_delimited', records = true, compression = 'uncompressed',
        hive_partitioning = false, maximum_object_size = ${session.limits.lineBytes}, columns = {${carried.join(', ')}})`,
    locate: async (row) => ({ row }),
  };
}

export async function avroAsText(session: Session, path: string): Promise<string> {
  return (await readAvro(session, await inspect(path))).path;
}
