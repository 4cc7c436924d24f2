// Each rejected file is kept as `<its folder>/<id>/<its name>`, beside the reason. A retry loads that copy.
import { copyFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { sha256 } from '../../base/hash.ts';
import type { Session } from '../../engine/session.ts';
import { type ReceiptEntry, orderOf } from '../../receipts/receipt.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Delivery } from '../landing/delivery.ts';
import { awsExportOf } from '../../formats/aws/paths.ts';

function folderOf(file: string, contentSha256: string): string {
  return posix.join(posix.dirname(file), sha256(`${file}\n${contentSha256}`).slice(0, 12));
}

export function quarantineKey(file: string, contentSha256: string): string {
  return `${folderOf(file, contentSha256)}/${posix.basename(file)}`;
}

export function reasonKey(file: string, contentSha256: string): string {
  return `${folderOf(file, contentSha256)}/_reason.txt`;
}

/** The landing path that an object of the quarantine is a copy of, if it is one. */
export function quarantinedFile(key: string): string | undefined {
  const [, folder, name] = /^(.*\/|)[0-9a-f]{12}\/([^/]+)$/s.exec(key) ?? [];
  return name === undefined || name === '_reason.txt' ? undefined : `${folder}${name}`;
}

export async function keepRejected(
  session: Session,
  quarantine: ObjectStore,
  rejected: { file: string; sha256: string; path: string; reason: string },
): Promise<void> {
  const key = quarantineKey(rejected.file, rejected.sha256);
  if (!(await quarantine.head(key))) {
    // The store may link to the file it is given, and its owner may write to the original again.
    const copy = session.newPath();
    await copyFile(rejected.path, copy);
    await quarantine.createFrom(key, copy);
  }
  await quarantine.put(reasonKey(rejected.file, rejected.sha256), Buffer.from(`${rejected.reason}\n`));
}

/** Delivers a rejected file again, from its copy or else from landing. Empty where neither is there. */
export async function retriesOf(
  entry: ReceiptEntry,
  landing: ObjectStore,
  quarantine: ObjectStore,
): Promise<Delivery[]> {
  const { file = '', sha256: hash } = entry;
  // A manifest is read beside its data files.
  const copy =
    hash && awsExportOf(file)?.manifest !== file
      ? await quarantine.head(quarantineKey(file, hash))
      : undefined;
  const object = copy ?? (await landing.head(file));
  return object
    ? [{ file, store: copy ? quarantine : landing, object, origin: 'retry', uploadedUs: orderOf(entry) }]
    : [];
}

export async function releaseRejected(
  quarantine: ObjectStore,
  file: string,
  contentSha256: string,
): Promise<void> {
  await quarantine.delete([quarantineKey(file, contentSha256), reasonKey(file, contentSha256)]);
}
