// A cost report's month and a DynamoDB export load as a marker's folder does: all at once, in place of the earlier
// rows. Their manifest is the marker, and also says which of the files count.
import { posix } from 'node:path';
import { toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, shown, type SiltError } from '../../base/errors.ts';
import { formatBytes, limitExceeded, MIB } from '../../base/limits.ts';
import { hasWrappedItems } from '../../formats/aws/formats.ts';
import {
  costReportKeys,
  dynamoDbKeys,
  dynamoDbSummary,
  isCostManifest,
} from '../../formats/aws/manifests.ts';
import { type AwsExport, awsExportOf } from '../../formats/aws/paths.ts';
import { badFile } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Load } from '../../protocol/actions.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import { live } from '../../table/table.ts';
import { dataFields } from '../place/lineage.ts';
import { settingsOf } from '../settings.ts';
import type { Delivery } from './delivery.ts';
import { folderOf, partFoldersOf } from './landing-path.ts';

const MAX_MANIFEST_BYTES = 64 * MIB;

/** The export that a file belongs to, unless its table takes such files one by one. */
export function exportOf(file: string, latest: Snapshot | undefined): AwsExport | undefined {
  const found = awsExportOf(file);
  const table = live(latest);
  if (!found || !table) return found;
  const { marker, mode } = settingsOf(table.metadata.configuration);
  const isPlainJson = found.kind === 'dynamodb' && hasWrappedItems(dataFields(table.schema.fields));
  return marker !== undefined || mode === 'append' || isPlainJson ? undefined : found;
}

/** The files under the folders of a marker or manifest, as far as its store reaches. */
export async function listParts({
  file,
  store,
  object,
}: Delivery): Promise<{ file: string; object: ObjectInfo }[]> {
  // A store may hold only a subfolder of the paths, as for silt ingest.
  const root = folderOf(file).slice(0, folderOf(file).length - folderOf(object.key).length);
  const keyOf = (folder: string): string[] => {
    if (folder === folderOf(file)) return [folderOf(object.key)];
    return folder.startsWith(root) ? [folder.slice(root.length)] : [];
  };
  const listings = await inParallel(partFoldersOf(file), async (folder) => {
    const [prefix] = keyOf(folder);
    if (prefix === undefined) return [];
    const objects = await toArray(store.list(prefix));
    return objects.map((part) => ({ file: folder + part.key.slice(prefix.length), object: part }));
  });
  return listings.flat();
}

async function textOf(store: ObjectStore, { key, size, versionId }: ObjectInfo): Promise<string> {
  if (size > MAX_MANIFEST_BYTES)
    throw limitExceeded('The size of a manifest', formatBytes(MAX_MANIFEST_BYTES), 'Is it the right file?');
  return size === 0 ? '' : (await store.getRange(key, 0, size, versionId)).toString();
}

export type ExportListing =
  | { files: Set<string>; exportOf?: Load['exportOf'] }
  /** A copy of an export may bring its manifest first. */
  | { missing: string }
  | { refusal: SiltError }
  /** An incremental export's changes lie elsewhere, and load one file at a time. */
  | { isIncremental: true };

/** A manifest gives keys in AWS's own bucket, which may have had another prefix. They agree from the folder on. */
function pathOf(key: string, { folders }: AwsExport): string {
  for (const folder of folders) {
    const name = `/${posix.basename(folder)}/`;
    const at = `/${key}`.lastIndexOf(name);
    if (at >= 0) return folder + `/${key}`.slice(at + name.length);
  }
  throw badFile(
    `The manifest names ${shown(key)}, which is not in ${folders[0]}. Keep the folders as AWS wrote them.`,
  );
}

async function readManifest(delivery: Delivery, awsExport: AwsExport): Promise<ExportListing> {
  const { file, store, object } = delivery;
  const manifest = await textOf(store, object);
  const present = new Map((await listParts(delivery)).map((part) => [part.file, part.object]));
  const listing = (keys: string[], source?: Load['exportOf']): ExportListing => {
    const files = keys.map((key) => pathOf(key, awsExport));
    const missing = files.find((part) => !present.has(part));
    return missing === undefined ? { files: new Set(files), exportOf: source } : { missing };
  };
  if (awsExport.kind === 'cost report') return listing(costReportKeys(manifest));

  const { tableArn = '', exportTime = '', exportType, outputFormat } = dynamoDbSummary(manifest);
  if (exportType === 'INCREMENTAL_EXPORT') return { isIncremental: true };
  if (outputFormat === 'ION')
    throw badFile('The export is in Amazon Ion. Export the table again with --export-format DYNAMODB_JSON.');
  const index = `${folderOf(file)}manifest-files.json`;
  const found = present.get(index);
  if (!found) return { missing: index };
  // An export's id starts with the time at which it was asked for.
  const order = `${exportTime} ${posix.basename(folderOf(file))}`;
  return listing(dynamoDbKeys(await textOf(store, found)), { table: tableArn, order });
}

/** Reads the manifest that has been delivered. */
export function listExport(delivery: Delivery, awsExport: AwsExport): Promise<ExportListing> {
  return readManifest(delivery, awsExport).catch((error: unknown) => {
    if (hasCode(error, 'bad_file')) return { refusal: error };
    throw error;
  });
}

/** Whether a file is a cost report's manifest that has been taken out of its folders, where it names nothing. */
export async function isLooseManifest({ file, store, object }: Delivery): Promise<boolean> {
  return (
    file.endsWith('-Manifest.json') &&
    object.size <= MAX_MANIFEST_BYTES &&
    isCostManifest(await textOf(store, object))
  );
}

/** The manifests that lie in landing already for these files, and may have been waiting for them. */
export async function manifestsFor(
  store: ObjectStore,
  objects: readonly ObjectInfo[],
): Promise<ObjectInfo[]> {
  const keys = new Set(objects.flatMap(({ key }) => awsExportOf(key)?.manifest ?? []));
  for (const { key } of keys.size > 0 ? objects : []) keys.delete(key);
  return (await inParallel(keys, (key) => store.head(key))).filter((object) => object !== undefined);
}
