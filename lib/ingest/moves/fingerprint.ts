// What a file holds, whatever its name and however it is compressed.
import { readRange } from '../../base/files.ts';
import { sha256 } from '../../base/hash.ts';
import { compressionOf, HEAD_BYTES } from '../../formats/decode.ts';
import { formatOf } from '../../formats/formats.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import type { ContentFile } from '../load/content.ts';
import type { ObjectStore } from '../../storage/object-store.ts';

/** One JSON record, or else two lines: a header alone is shared by every file of a feed. */
const FIRST_ROW = /^(\{[^\r\n]*\}(?=[\r\n]|$)|[\r\n]*[^\r\n]*[\r\n]*[^\r\n]*)/;

/** Of decompressed bytes. */
export interface Fingerprint {
  sha256: string;
  size: number;
}

export interface PlainContent extends Fingerprint {
  /** A hash of its first row, which stays the same when the file grows. */
  start: string;
  /** False where the file ends within that row, so that growth may still change `start`. */
  isStartFinal: boolean;
  /** It ends within that row, and not with a whole JSON record. */
  mayBeCut: boolean;
  canGrow: boolean;
  /** Those of the contents that it equals, or starts with. */
  continues<T extends Fingerprint>(contents: readonly T[]): Promise<T[]>;
}

export function fingerprintOf({ unpacked, ...entry }: ReceiptEntry): Fingerprint {
  return unpacked ?? { sha256: entry.sha256, size: entry.size };
}

function headOf({ path, object }: ContentFile, store: ObjectStore): Promise<Buffer> {
  return path === ''
    ? store.getRange(object.key, 0, Math.min(HEAD_BYTES, object.size), object.versionId)
    : readRange(path, 0, HEAD_BYTES);
}

/** A compressed file that is damaged is known by its own bytes. */
export async function plainContentOf(part: ContentFile, store: ObjectStore): Promise<PlainContent> {
  const rawHead = await headOf(part, store);
  const unpacked = compressionOf(rawHead) && (await part.decompressed());
  const head = unpacked ? unpacked.head : rawHead;
  const own = unpacked ?? { sha256: part.sha256, size: part.object.size };
  const text = head.toString('latin1');
  const canGrow = !formatOf(head).hasFooter?.(head) && !compressionOf(head);
  const firstRow = FIRST_ROW.exec(text)?.[0] ?? '';
  const isStartFinal = !canGrow || firstRow.length < own.size;
  return {
    sha256: own.sha256,
    size: own.size,
    start: (canGrow ? sha256(firstRow) : own.sha256).slice(0, 32),
    isStartFinal,
    mayBeCut: !isStartFinal && !(text.startsWith('{') && text.endsWith('}')),
    canGrow,
    async continues(contents) {
      const sizes = contents.flatMap(({ size }) => (size > 0 && size < own.size ? size : []));
      const starts = await (unpacked ?? part).hashStarts(sizes);
      return contents.filter(
        (other) => other.sha256 === own.sha256 || starts.get(other.size) === other.sha256,
      );
    },
  };
}
