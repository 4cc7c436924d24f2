// Deletion vectors as BIT values, which the engine tests against each row's number in its file.
import { writeFile } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import type { RoaringBitmap32 as Bitmap } from 'roaring-wasm';
import { inParallel } from '../../base/concurrency.ts';
import { messageOf, SiltError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import { fileListLiteral } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import { decodeZ85, type DeletionVector, lowBitmap, vectorKey } from '../../protocol/deletion-vectors.ts';
import { rootOf } from '../../storage/folder-or-bucket.ts';
import { fileUrl, locate } from './file-urls.ts';

const PAGE_VECTORS = 256;
/** `get_bit` takes a 32-bit position. */
const MAX_ROWS = 2 ** 31;
/**
 * To pick a row's mask out of a list is slow. So all the masks are also laid over each other, in this many bits,
 * and that one constant rules out most rows.
 */
const FOLDED_BITS = 2 ** 16;

interface Wanted extends DeletionVector {
  position: number;
  url: string;
}

async function vectorData(
  snapshot: Snapshot,
  { storageType, pathOrInlineDv, offset, sizeInBytes, url }: Omit<Wanted, 'position'>,
): Promise<Buffer> {
  if (storageType === 'i') return decodeZ85(pathOrInlineDv).subarray(0, sizeInBytes);
  const { store, key } = await locate(
    snapshot,
    storageType === 'u' ? rootOf(snapshot.store) + vectorKey(pathOrInlineDv) : url,
  );
  const start = offset ?? 1;
  const framed = await store.getRange(key, start, start + sizeInBytes + 8);
  const data = framed.subarray(4, -4);
  if (framed.length !== sizeInBytes + 8 || framed.readUInt32BE(0) !== sizeInBytes)
    throw new Error(`${key} does not hold it whole`);
  if (framed.readUInt32BE(sizeInBytes + 4) !== crc32(data))
    throw new Error(`its checksum in ${key} is wrong`);
  return data;
}

export async function bitmapClass(): Promise<typeof Bitmap> {
  // It is CommonJS, of which a bundle has only the default export.
  return (await import('roaring-wasm')).default.RoaringBitmap32;
}

/** A bit for each row, up to the last that the vector hides. */
export async function maskOf(snapshot: Snapshot, vector: Omit<Wanted, 'position'>): Promise<Buffer> {
  const RoaringBitmap32 = await bitmapClass();
  try {
    const serialized = lowBitmap(await vectorData(snapshot, vector));
    const bitmap = serialized && RoaringBitmap32.deserialize(serialized, true);
    try {
      if ((bitmap?.size ?? 0) !== Number(vector.cardinality))
        throw new Error('it does not hold as many rows as the log says');
      const last = bitmap?.size ? bitmap.maximum() : 0;
      if (last >= MAX_ROWS) throw new Error('it names a row past 2^31');
      const mask = Buffer.alloc((last >>> 3) + 1);
      const rows = bitmap?.toUint32Array() ?? [];
      // The library trusts the counts and the order that the bytes state.
      if (rows.length !== (bitmap?.size ?? 0)) throw new Error('its bitmap is malformed');
      let previous = -1;
      for (const row of rows) {
        if (row <= previous || row > last) throw new Error('its bitmap is malformed');
        mask[row >>> 3] = (mask[row >>> 3] ?? 0) | (128 >>> (row & 7));
        previous = row;
      }
      return mask;
    } finally {
      bitmap?.dispose();
    }
  } catch (error) {
    if (error instanceof SiltError && error.code !== 'not_found') throw error;
    throw damaged(snapshot.name, `a deletion vector cannot be read: ${messageOf(error)}`, error);
  }
}

/** `vectors` is SQL for a list of deletion vectors and nulls. Each vector's place in it, and a bit for each row. */
export async function* masksOf(
  session: Session,
  snapshot: Snapshot,
  vectors: string,
): AsyncGenerator<{ position: number; mask: Buffer }> {
  const paths = `(FROM (SELECT unnest(${vectors}) AS vector) WHERE vector.storageType = 'p')`;
  const table = await session.temporary(`
    SELECT position::INTEGER AS position, vector.*, ${await fileUrl(session, snapshot, paths, 'vector.pathOrInlineDv')} AS url
    FROM (SELECT unnest(${vectors}) AS vector, unnest(range(len(${vectors}))) AS position) WHERE vector.storageType IS NOT NULL`);
  for (let offset = 0, isFull = true; isFull; offset += PAGE_VECTORS) {
    const page = await session.rows<Wanted>(`FROM ${table} LIMIT ${PAGE_VECTORS} OFFSET ${offset}`);
    yield* await inParallel(page, async (vector) => ({
      position: vector.position,
      mask: await maskOf(snapshot, vector),
    }));
    isFull = page.length === PAGE_VECTORS;
  }
}

function foldInto(folded: Buffer, mask: Buffer): void {
  for (let at = 0; at < mask.length; at++) {
    const [byte = 0, place] = [mask[at], at % folded.length];
    if (byte !== 0) folded[place] = (folded[place] ?? 0) | byte;
  }
}

/** The same for the files of a scan, as SQL for whether the current row is in its file's vector. */
export async function loadMasks(session: Session, snapshot: Snapshot, vectors: string): Promise<string> {
  const [variable, path] = [session.newName('masks'), session.newPath()];
  // DuckDB sets aside twice this for each thread.
  let longest = MIB;
  const folded = Buffer.alloc(FOLDED_BITS / 8);
  async function* lines(): AsyncGenerator<string> {
    for await (const { position, mask } of masksOf(session, snapshot, vectors)) {
      const line = `{"position":${position},"mask":"${mask.toString('base64')}"}\n`;
      longest = Math.max(longest, line.length);
      foldInto(folded, mask);
      yield line;
    }
  }
  await writeFile(path, lines());
  await session.run(`SET VARIABLE ${variable} = (
    SELECT list(from_base64(mask)::BIT ORDER BY position) FROM range(len(${vectors})) AS files(position)
    LEFT JOIN read_json(${fileListLiteral([path])}, format = 'newline_delimited', columns = {position: 'BIGINT', mask: 'VARCHAR'},
      maximum_object_size = ${longest}) USING (position));
    SET VARIABLE ${variable}_folded = from_base64('${folded.toString('base64')}')::BIT`);
  const mask = `getvariable('${variable}')[file_index::BIGINT + 1]`;
  const isInNone = `get_bit(getvariable('${variable}_folded'), (file_row_number & ${FOLDED_BITS - 1})::INTEGER) = 0`;
  return `CASE WHEN ${isInNone} THEN false WHEN file_row_number < bit_length(${mask}) THEN get_bit(${mask}, file_row_number::INTEGER) = 1 ELSE false END`;
}
