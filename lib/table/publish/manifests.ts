// Symlink manifests: for each partition, a list of its live files, which Presto and Hive read in place of the log.
import { toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { mappingMode } from '../../protocol/schema/column-mapping.ts';
import { assertReadable, type Definition, hasFeature } from '../../protocol/features.ts';
import { hiveFolder } from '../../protocol/paths.ts';
import { isEnabled, MANIFESTS } from '../../protocol/properties/properties.ts';
import { deleteHadoopChecksums } from '../../storage/folder-or-bucket.ts';
import { fileUrl } from '../scan/file-urls.ts';
import type { Table } from '../table.ts';

export const MANIFEST_FOLDER = '_symlink_format_manifest/';
/** Under a stream of commits we stop after this many rounds, and the work after a later commit takes over. */
const MAX_ROUNDS = 5;

/** By key, a manifest's ETag and hash as last seen. One listing then shows which of them are right. */
const seen = new WeakMap<Table['log'], Map<string, string>>();

function refusal(name: string, why: string): SiltError {
  return new SiltError('unsupported_feature', `${name} cannot have symlink manifests: ${why}`);
}

function assertUnmapped(name: string, definition: Definition): void {
  if (mappingMode(definition) !== 'none')
    throw refusal(
      name,
      'it maps its columns, so its files hold them under other names. Read it as a Delta table.',
    );
}

async function assertNoVectors(session: Session, snapshot: Snapshot): Promise<void> {
  if (!hasFeature(snapshot.protocol, 'deletionVectors')) return;
  const files = await liveFiles(session, snapshot);
  if (await session.hasRows(`FROM ${files} WHERE deletionVector.storageType IS NOT NULL`))
    throw refusal(
      snapshot.name,
      "its files hold rows that deletion vectors hide. Set 'delta.enableDeletionVectors' to 'false', and OPTIMIZE it.",
    );
}

/** Refuses new properties under which the automatic manifests would be wrong. `kept` has the files that stay. */
export async function assertManifestProperties(
  session: Session,
  name: string,
  definition: Definition,
  kept: Snapshot | undefined,
): Promise<void> {
  const { configuration } = definition.metadata;
  assertUnmapped(name, definition);
  if (isEnabled(configuration, 'delta.enableDeletionVectors'))
    throw refusal(name, `set either 'delta.enableDeletionVectors' or '${MANIFESTS}' to 'false'.`);
  if (kept && !isEnabled(kept.metadata.configuration, MANIFESTS)) await assertNoVectors(session, kept);
}

/** Each manifest's text, by its key. */
async function manifestsOf(session: Session, snapshot: Snapshot): Promise<Map<string, string>> {
  assertReadable(snapshot.name, snapshot);
  assertUnmapped(snapshot.name, snapshot);
  await assertNoVectors(session, snapshot);
  const columns = snapshot.metadata.partitionColumns;
  const values = columns.map((name) => `nullif(partitionValues[${literal(name)}], '')`);
  const files = await liveFiles(session, snapshot);
  const partitions = await session.rows<{ partition: (string | null)[]; text: string }>(`
    SELECT partition, string_agg(if(starts_with(url, '/'), 'file:', '') || url || chr(10), '' ORDER BY url) AS text
    FROM (SELECT [${values.join(', ')}]::VARCHAR[] AS partition, ${await fileUrl(session, snapshot, files)} AS url FROM ${files})
    GROUP BY partition`);
  const manifests = new Map(columns.length === 0 ? [[`${MANIFEST_FOLDER}manifest`, '']] : []);
  for (const { partition, text } of partitions) {
    const key = `${MANIFEST_FOLDER}${hiveFolder(columns.map((name, index) => [name, partition[index] ?? null]))}manifest`;
    manifests.set(key, (manifests.get(key) ?? '') + text);
  }
  return manifests;
}

/** Makes the stored manifests equal to `wanted`. True if any had to change. */
async function store(table: Table, wanted: Map<string, string>): Promise<boolean> {
  const { store: objects } = table.log;
  const [known, checked] = [seen.get(table.log), new Map<string, string>()];
  const listed = new Map((await toArray(objects.list(MANIFEST_FOLDER))).map(({ key, etag }) => [key, etag]));
  const written = await inParallel(wanted, async ([key, text]) => {
    const hash = sha256(text);
    const isKnown = known?.get(key) === `${listed.get(key)} ${hash}`;
    const stored = listed.has(key) && !isKnown ? await objects.get(key) : undefined;
    if (isKnown || stored?.bytes.toString() === text) {
      checked.set(key, `${stored?.etag ?? listed.get(key)} ${hash}`);
      return false;
    }
    await deleteHadoopChecksums(objects, [key]);
    await objects.put(key, Buffer.from(text));
    return true;
  });
  const stale = [...listed.keys()].filter((key) => key.endsWith('/manifest') && !wanted.has(key));
  await objects.delete(stale);
  seen.set(table.log, checked);
  return stale.length > 0 || written.includes(true);
}

/** Brings the manifests up to date. Another writer of them may have been overtaken, so it looks at the log again. */
export async function writeManifests(
  table: Table,
  latest: Snapshot,
  signal?: AbortSignal,
): Promise<{ version: number; manifests: number }> {
  for (let [snapshot, round] = [latest, 1]; ; round++) {
    const wanted = await table.engine.withSession(signal, (session) => manifestsOf(session, snapshot));
    const next = (await store(table, wanted)) && round < MAX_ROUNDS ? await table.log.latest() : undefined;
    if (!next || next.version === snapshot.version)
      return { version: snapshot.version, manifests: wanted.size };
    snapshot = next;
  }
}

/** Whatever manifests there are stop naming files and partitions that are gone. */
export async function refreshManifests(table: Table, latest: Snapshot): Promise<void> {
  const keys = (await toArray(table.log.store.list(MANIFEST_FOLDER))).map(({ key }) => key);
  if (keys.length === 0) return;
  await writeManifests(table, latest).catch((error: unknown) => {
    if (!hasCode(error, 'unsupported_feature')) throw error;
    return table.log.store.delete(keys);
  });
}
