// Writes deletion vectors.
import { crc32 } from 'node:zlib';
import { parse, stringify } from 'lossless-json';
import { groupBy } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import { FILE_ACTION_FIELDS } from '../../log/file-list.ts';
import type { Add } from '../../protocol/actions.ts';
import { VectorFile } from '../../protocol/deletion-vectors.ts';
import { bitmapClass, masksOf } from '../scan/row-masks.ts';
import { POSITION } from '../scan/scan.ts';
import type { Editing, PartialEdit } from './partial-edit.ts';
import type { NumberedFile } from './target.ts';

/** Rows come from the engine as bits, in blocks of this many. */
const BLOCK_BITS = 16;

function rowsIn(mask: Uint8Array, first: number): number[] {
  const rows: number[] = [];
  for (let at = 0; at < mask.length; at++)
    for (let byte = mask[at] ?? 0; byte !== 0; byte &= byte - 1)
      rows.push(first + at * 8 + Math.clz32(byte & -byte) - 24);
  return rows;
}

/** A deleted row may have held a bound. */
function withWideBounds(stats = '{}'): string | undefined {
  return stringify({ ...(parse(stats) as object), tightBounds: false });
}

/** Adds the files to the partial edit, with the rows that the query `positions` gives deleted. The vectors share one file. */
export async function addVectors(
  { session, table, base }: Editing,
  partial: PartialEdit,
  files: readonly NumberedFile[],
  positions: string,
): Promise<void> {
  const RoaringBitmap32 = await bitmapClass();
  const blocks = groupBy(
    await session.rows<{ file: number; first: number; mask: Uint8Array }>(`
      SELECT (block >> ${32 - BLOCK_BITS})::INTEGER AS file, ((block << ${BLOCK_BITS}) & 4294967295)::DOUBLE AS first, mask
      FROM (SELECT ${POSITION} >> ${BLOCK_BITS} AS block, bitstring_agg(${POSITION} & ${2 ** BLOCK_BITS - 1}, 0, ${2 ** BLOCK_BITS - 1})::BLOB AS mask
        FROM (${positions}) GROUP BY block)`),
    ({ file }) => String(file),
  );
  const earlier = new Map<number, Buffer>();
  if (files.some(({ deletionVector }) => deletionVector)) {
    const vectors = `from_json(${literal(JSON.stringify(files.map(({ deletionVector }) => deletionVector ?? null)))}, ${literal(JSON.stringify([FILE_ACTION_FIELDS.add.deletionVector]))})`;
    for await (const { position, mask } of masksOf(session, base, vectors)) earlier.set(position, mask);
  }
  const file = new VectorFile(table.runtime.uuid(), crc32);
  const adds = files.map(({ position, ...add }, index): Add => {
    const bitmap = new RoaringBitmap32();
    try {
      const masks = [
        { first: 0, mask: earlier.get(index) ?? new Uint8Array() },
        ...(blocks.get(String(position)) ?? []),
      ];
      for (const { mask, first } of masks) bitmap.addMany(Uint32Array.from(rowsIn(mask, first)));
      bitmap.runOptimize();
      return {
        ...add,
        stats: withWideBounds(add.stats),
        deletionVector: file.add(bitmap.serialize(true), bitmap.size),
      };
    } finally {
      bitmap.dispose();
    }
  });
  partial.stored.push({ path: file.key });
  await table.log.store.create(file.key, file.bytes());
  partial.adds.push(...adds);
}
