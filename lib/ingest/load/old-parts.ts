// An export names its parts anew each time, and a job that appends does too. So where a marker's folder has newly
// named parts beside untouched ones, only `silt.ingest.oldParts` can say whether the old ones still count.
import { SiltError } from '../../base/errors.ts';
import { worded } from '../../base/wording.ts';
import { setting } from '../../formats/source.ts';
import type { LoadPart } from '../../protocol/actions.ts';
import { type ReceiptEntry, orderOf, type ReadReceipt } from '../../receipts/receipt.ts';
import type { OpenReceipt } from './open-receipt.ts';
import { type Content, type ContentFile, loadPartsOf } from './content.ts';
import { folderOf } from '../landing/landing-path.ts';
import type { IngestSettings } from '../settings.ts';

/** A receipt that was stored this much later than it says has been copied, and its lake with it. */
const COPIED_AFTER_MS = 1000;

function byFile(parts: readonly LoadPart[]): Map<string, LoadPart> {
  return new Map(parts.map((part) => [part.file, part]));
}

/** The last export that loaded, and any later ones that were rejected for want of this setting. Oldest first. */
function earlierExports({ receipt: { entries }, uploadedUs }: OpenReceipt): ReceiptEntry[] {
  const loaded = entries.findLast(({ status, parts }) => status === 'committed' && parts?.length);
  const isWaiting = (entry: ReceiptEntry): boolean =>
    entry.code === 'changed_file' && orderOf(entry) < uploadedUs;
  return loaded ? [loaded, ...entries.slice(entries.indexOf(loaded)).filter(isWaiting)] : [];
}

/** Whether a part has not been written since an export listed it. A copy of the lake writes none. */
function isUntouched(
  { object, sha256 }: ContentFile,
  listed: LoadPart | undefined,
  entry: ReceiptEntry,
  { stored, savedMs = 0 }: ReadReceipt,
): boolean {
  if (listed?.sha256 !== sha256) return false;
  const copiedMs = stored && stored.modifiedMs - savedMs > COPIED_AFTER_MS ? stored.modifiedMs : 0;
  if (object.modifiedMs <= copiedMs) return true;
  // A bucket without versions gives the same bytes the same ETag, and times in whole seconds.
  const isRewritten =
    object.placedMs === undefined &&
    object.versionId === undefined &&
    object.modifiedMs > orderOf(entry) / 1000 + 1000;
  return listed.upload === (object.versionId ?? object.etag) && !isRewritten;
}

/** The parts of an earlier export that lie untouched in a directory with newly named ones, each with one of those. */
function besideNewParts(
  parts: ContentFile[],
  earlier: ReceiptEntry,
  receipt: ReadReceipt,
): { old: ContentFile; fresh: ContentFile }[] {
  const listed = byFile(earlier.parts ?? []);
  const newByFolder = new Map(
    parts.flatMap((part) => (listed.has(part.file) ? [] : [[folderOf(part.file), part]])),
  );
  return parts.flatMap((old) => {
    const fresh = newByFolder.get(folderOf(old.file));
    return fresh && old.object.size > 0 && isUntouched(old, listed.get(old.file), earlier, receipt)
      ? { old, fresh }
      : [];
  });
}

/** The entries, with a folder's parts under the ETags that a touch or a copy has given them. */
export function withTouchedParts({ receipt, content }: OpenReceipt, touched: ReceiptEntry): ReceiptEntry[] {
  const now = byFile(loadPartsOf(content) ?? []);
  const refreshed = (part: LoadPart): LoadPart =>
    now.get(part.file)?.sha256 === part.sha256
      ? { ...part, upload: now.get(part.file)?.upload, firstUpload: part.firstUpload ?? part.upload }
      : part;
  return receipt.entries.map((entry) =>
    entry === touched ? { ...entry, parts: entry.parts?.map(refreshed) } : entry,
  );
}

function ambiguous(old: ContentFile, fresh: ContentFile): SiltError {
  return new SiltError(
    'changed_file',
    worded`The new part ${fresh.file} lies beside ${old.file}, which came with an earlier marker. If this is a re-export, leave the old parts out with ${setting('oldParts', 'drop')}; if it adds to them, set that to 'keep'. Then run silt retry.`,
  );
}

/** `read` reads the folder again, with only those of its files that it is told to. */
export async function withoutOldParts(
  opened: OpenReceipt,
  { oldParts: choice }: IngestSettings,
  read: (isPart: (file: string) => boolean) => Promise<Content>,
): Promise<OpenReceipt> {
  const { content, delivery, receipt } = opened;
  const exports = earlierExports(opened);
  const dropped = byFile(exports[0]?.oldParts ?? []);
  let parts = content.parts.filter(({ file, sha256 }) => dropped.get(file)?.sha256 !== sha256);
  const pairs = exports.flatMap((earlier) => besideNewParts(parts, earlier, receipt));
  const [pair] = pairs;
  const retried = receipt.entries.find(
    ({ status, sha256 }) => status === 'rejected' && sha256 === content.sha256,
  );
  if (retried?.oldParts && retried.code === 'changed_file' && choice === undefined && !delivery.isForced) {
    // The same files are as much in doubt as they were, though a touch or a copy has given them new times.
    const listed = byFile(exports[0]?.parts ?? []);
    const old = parts.find(({ file }) => file === retried.oldParts?.[0]?.file);
    const fresh =
      old &&
      parts.find(
        ({ file }) => !listed.has(file) && folderOf(file) === folderOf(old.file) && file !== old.file,
      );
    if (old && fresh) return { ...opened, oldParts: retried.oldParts, refusal: ambiguous(old, fresh) };
  }
  if (pair && choice === undefined && !delivery.isForced) {
    // The rejection rewrites the receipt, and so must keep what that showed of a copied lake.
    const oldParts = loadPartsOf({ ...content, parts: pairs.map(({ old }) => old) });
    return { ...opened, oldParts, refusal: ambiguous(pair.old, pair.fresh) };
  }
  if (choice === 'drop') {
    const old = new Set(
      [...pairs.map((each) => each.old), ...(retried?.oldParts ?? [])].map(({ file }) => file),
    );
    parts = parts.filter(({ file }) => !old.has(file));
  }
  if (parts.length === content.parts.length) return opened;
  const kept = new Set(parts);
  const oldParts = loadPartsOf({ ...content, parts: content.parts.filter((part) => !kept.has(part)) }) ?? [];
  const leftOut = byFile(oldParts);
  return {
    ...opened,
    oldParts,
    content: await read((file) => !leftOut.has(file) && !!content.belongs?.(file)),
  };
}
