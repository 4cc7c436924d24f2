// Brings a table's Iceberg metadata up to its newest version. A publisher writes files under new names, and then
// swaps the pointer. Any number may run at once: one that loses starts again from what the winner has published.
import pLimit from 'p-limit';
import { toArray } from '../../../base/collections.ts';
import { hasCode } from '../../../base/errors.ts';
import { sha256 } from '../../../base/hash.ts';
import { literal } from '../../../base/quote.ts';
import type { Session } from '../../../engine/session.ts';
import { liveFiles } from '../../../log/file-list.ts';
import { purgedAt } from '../../../log/horizon.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { assertReadable } from '../../../protocol/features.ts';
import { renameIdOf } from '../../../protocol/properties/properties.ts';
import { retrySwap } from '../../../storage/document.ts';
import { isAboutLostFiles } from '../../commit/transact.ts';
import type { Table } from '../../table.ts';
import { dataFiles } from './data-files.ts';
import { keyOf, locationOf, LostFile, readFile, writeFile } from './folder.ts';
import { metadataOf, NAME_MAPPING, parseMetadata, type TableMetadata } from './metadata.ts';
import { NameMapping } from './name-mapping.ts';
import { isCurrent, isPublished, lineageOf, type Pointer, pointerOf, stillHolds } from './pointer.ts';
import { Replay } from './replay.ts';
import { IdsChanged, shapeOf } from './schema.ts';
import { deleteUnneeded } from './unneeded.ts';
import { Unpublishable } from './unpublishable.ts';

/** A reader may hold the name of an earlier metadata file, so this many stay. It is Iceberg's own default. */
const EARLIER_METADATA_FILES = 100;

/** The publishers of one process take turns. */
const turns = new WeakMap<Table['log'], ReturnType<typeof pLimit>>();

interface Attempt {
  pointer: Omit<Pointer, 'nonce' | 'lineage' | 'version'>;
  /** The metadata files that can go once the pointer is swapped. */
  outdated: string[];
}

/** Delta allows any text as a table's id. */
function uuidOf({ metadata: { id } }: Snapshot): string {
  const isUuid = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(id);
  return isUuid ? id : sha256(id).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/** Writes the files that take `from` to the latest version. */
async function extend(
  session: Session,
  table: Table,
  latest: Snapshot,
  from: Pointer | undefined,
): Promise<Attempt> {
  assertReadable(table.name, latest);
  const uri = from?.metadata;
  const earlier = uri === undefined ? undefined : await readFile(table, uri, parseMetadata);
  const mapping = new NameMapping(earlier?.properties[NAME_MAPPING]);
  // The latest version gets its ids first, and the past ones must fit in with them.
  const shape = shapeOf(latest, mapping);
  // As a rule the file that was at fault still is, which spares a look at all the others.
  if (from?.fault?.path !== undefined) {
    const suspect = `(FROM ${await liveFiles(session, latest)} WHERE path = ${literal(from.fault.path)})`;
    await toArray(dataFiles(session, latest, suspect, shape, { mapping }));
  }
  const borrowed = new Map(Object.entries(from?.borrowed ?? {}));
  const replay = new Replay(session, table, latest, { mapping, borrowed }, earlier);
  const history = await replay.run(from?.fault !== undefined);
  const logged: TableMetadata['metadata-log'] =
    earlier && uri !== undefined
      ? [...earlier['metadata-log'], { 'metadata-file': uri, 'timestamp-ms': earlier['last-updated-ms'] }]
      : [];
  const given = {
    'table-uuid': uuidOf(latest),
    location: locationOf(table),
    'metadata-log': logged.slice(-EARLIER_METADATA_FILES),
  };
  const bytes = Buffer.from(JSON.stringify(metadataOf(latest, history, mapping, given, table.runtime.now())));
  const name = (uuid: string): string => `${String(latest.version).padStart(5, '0')}-${uuid}.metadata.json`;
  return {
    pointer: { metadata: await writeFile(table, name, bytes), borrowed: Object.fromEntries(borrowed) },
    outdated: logged.slice(0, -EARLIER_METADATA_FILES).map((file) => keyOf(file['metadata-file'])),
  };
}

/** Starts afresh where `from` cannot be built upon, and records a fault where the latest version cannot be published. */
async function attempt(
  session: Session,
  table: Table,
  latest: Snapshot,
  from: Pointer | undefined,
): Promise<Attempt> {
  try {
    return await extend(session, table, latest, from);
  } catch (error) {
    if (from && (error instanceof LostFile || error instanceof IdsChanged))
      return attempt(session, table, latest, undefined);
    if (!(error instanceof Unpublishable) && !hasCode(error, 'unsupported_feature')) throw error;
    const fault = { reason: error.message, path: error instanceof Unpublishable ? error.path : undefined };
    return { pointer: { metadata: from?.metadata, borrowed: from?.borrowed, fault }, outdated: [] };
  }
}

/** Publishes `seen` or a later version, or records why it cannot. Undefined means that the table is published no more. */
export async function publishIceberg(table: Table, seen: Snapshot): Promise<Pointer | undefined> {
  const { log, runtime, engine } = table;
  const document = pointerOf(table);
  let published: Snapshot | undefined;
  const round = async (): Promise<Pointer | undefined | false> => {
    const found = await document.readForSwap();
    if (found && (await isCurrent(table, found.value, seen))) return found.value;
    // Read after the pointer, this is never older than what that names.
    const latest = await log.latest();
    if (!isPublished(latest) || renameIdOf(latest.metadata) !== undefined) return undefined;
    published ??= latest;
    const from = found && (await stillHolds(table, found.value, latest)) ? found.value : undefined;
    const written = await engine
      .withSession(undefined, (session) => attempt(session, table, latest, from))
      .catch(async (error: unknown) => {
        // A vacuum or purge swaps the pointer before it deletes what this publisher was reading.
        const isLost = error instanceof LostFile || isAboutLostFiles(error);
        if (!isLost || (await document.read())?.nonce === found?.value.nonce) throw error;
      });
    if (!written) return false;
    const { pointer, outdated } = written;
    const next = { ...pointer, nonce: runtime.uuid(), lineage: lineageOf(latest), version: latest.version };
    // A loser leaves its files to vacuum, since a swap whose reply was lost may have been built upon.
    if (!(await document.swap(found?.stored, next))) return false;
    await log.store.delete(outdated);
    return next;
  };
  const inTurn = turns.get(log) ?? pLimit(1);
  turns.set(log, inTurn);
  try {
    return await inTurn(() => retrySwap(table, `the Iceberg metadata of ${table.name}`, round));
  } finally {
    // What was written while a purge overtook us may hold bounds of the erased rows.
    const now = published && (await log.latest());
    if (published && now && purgedAt(now) !== purgedAt(published)) await deleteUnneeded(table);
  }
}

/** Makes the metadata drop the versions that are no longer kept, and deletes the files that it then does not need. */
export async function tidyIceberg(table: Table, latest: Snapshot): Promise<void> {
  if (isPublished(latest)) await publishIceberg(table, latest);
  await deleteUnneeded(table);
}
