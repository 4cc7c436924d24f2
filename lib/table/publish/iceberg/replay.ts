// Follows the Delta log, and adds a snapshot to the Iceberg history for each version.
import { present } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import { hasCode } from '../../../base/errors.ts';
import type { Session } from '../../../engine/session.ts';
import type { Commit } from '../../../log/delta-log.ts';
import { decodedPath, liveFiles, readJson } from '../../../log/file-list.ts';
import { listCommits } from '../../../log/history.ts';
import { horizonOf } from '../../../log/horizon.ts';
import type { LogFile } from '../../../log/segment.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { assertReadable } from '../../../protocol/features.ts';
import { firstVersion } from '../../../protocol/properties/properties.ts';
import { fileUrl } from '../../scan/file-urls.ts';
import type { Table } from '../../table.ts';
import { dataFiles, type Findings } from './data-files.ts';
import { readFile, uriOf, writeFile } from './folder.ts';
import { type Manifest, MANIFEST_LIST } from './manifest-file.ts';
import { nextManifests, type Totals } from './manifests.ts';
import { type History, type IcebergSnapshot, snapshotIdOf, versionOf } from './metadata.ts';
import { mayFollow, type Shape, shapeOf } from './schema.ts';
import { Unpublishable } from './unpublishable.ts';

/** Of the versions that are not published yet, only so many get a snapshot each. That bounds the time of one run. */
const MAX_NEW_SNAPSHOTS = 100;

function operationOf(added: Totals, deleted: Totals, commit: Commit | undefined): string {
  if (deleted.files === 0) return 'append';
  if (commit && !commit.addsData && !commit.removesData) return 'replace';
  return added.files === 0 ? 'delete' : 'overwrite';
}

function summaryOf(
  parent: IcebergSnapshot | undefined,
  added: Totals,
  deleted: Totals,
): Record<string, string> {
  const counts = (name: string, part: keyof Totals, gone = 'deleted'): [string, string][] => [
    [`added-${name}`, String(added[part])],
    [`${gone}-${name}`, String(deleted[part])],
    [
      `total-${name}`,
      String(BigInt(parent?.summary[`total-${name}`] ?? 0) + BigInt(added[part]) - BigInt(deleted[part])),
    ],
  ];
  return Object.fromEntries([
    ...counts('data-files', 'files'),
    ...counts('records', 'rows'),
    ...counts('files-size', 'bytes', 'removed'),
    ...['delete-files', 'position-deletes', 'equality-deletes'].map((name) => [`total-${name}`, '0']),
  ]) as Record<string, string>;
}

export class Replay {
  readonly #session: Session;
  readonly #table: Table;
  readonly #latest: Snapshot;
  readonly #findings: Findings;
  #history: History | undefined;
  /** Those of the last snapshot, once they have been read. */
  #manifests: Manifest[] | undefined;
  #entries: LogFile[] = [];
  /** The last version whose definition was read. */
  #defined: Snapshot | undefined;

  constructor(session: Session, table: Table, latest: Snapshot, findings: Findings, history?: History) {
    this.#session = session;
    this.#table = table;
    this.#latest = latest;
    this.#findings = findings;
    this.#history = history;
  }

  /** Gives the history up to the latest version. With `skipsPast`, the versions before that get no snapshots. */
  async run(skipsPast: boolean): Promise<History> {
    const latest = this.#latest;
    const last = this.#history?.snapshots.at(-1);
    const next = last ? versionOf(last) + 1 : 0;
    const oldest = Math.max(
      next,
      horizonOf(latest),
      firstVersion(latest.metadata),
      latest.version + 1 - MAX_NEW_SNAPSHOTS,
    );
    const from = last ? next : Math.min(oldest, latest.version);
    const { commits } = latest.segment;
    const isListed = from >= (commits[0]?.version ?? Number.POSITIVE_INFINITY);
    this.#entries = isListed ? [...commits] : await listCommits(this.#table.log, from, latest.version);
    try {
      for (let version = skipsPast ? latest.version : oldest; version < latest.version; version++)
        await this.#add(version);
    } catch (error) {
      // The latest version may be sound again, and matters most.
      const isPast = hasCode(
        error,
        'version_not_found',
        'unsupported_feature',
        'damaged_table',
        'query_failed',
      );
      if (!isPast && !(error instanceof Unpublishable)) throw error;
    }
    if (next <= latest.version) await this.#add(latest.version);
    return present(this.#history);
  }

  async #add(version: number): Promise<void> {
    const { log, runtime } = this.#table;
    const entry = this.#entries.find((file) => file.version === version);
    const commit = entry && (await log.readCommit(version, entry.etag));
    const isSame = commit && !commit.metaData && !commit.protocol && version < this.#latest.version;
    const defined = (isSame && this.#defined) || (await log.at(version, this.#latest));
    this.#defined = defined;
    assertReadable(log.name, defined);
    const shape = shapeOf(defined, this.#findings.mapping);

    const last = this.#history?.snapshots.at(-1);
    const after = last ? versionOf(last) : -1;
    const entries = this.#entries.filter((file) => file.version > after && file.version <= version);
    // Where Iceberg has no way from the old schema to the new, or the log has a gap, the history begins again.
    const kept =
      this.#history &&
      entries.length === version - after &&
      mayFollow(this.#history.schemas, this.#history['partition-specs'][0].fields, shape)
        ? this.#history
        : undefined;
    const parent = kept && last;
    const schemas = withSchema(kept?.schemas ?? [], shape);
    const schemaId = present(schemas.at(-1))['schema-id'];
    const [id, sequenceNumber] = [snapshotIdOf(version), version + 1];

    const earlier = parent
      ? (this.#manifests ?? (await readFile(this.#table, parent['manifest-list'], MANIFEST_LIST.read)))
      : [];
    const { manifests, added, deleted } = await this.#session.step(async () => {
      const { adds, touched } = parent
        ? await this.#netChanges(entries)
        : { adds: await liveFiles(this.#session, await log.at(version, this.#latest)), touched: [] };
      const changes = {
        touched: new Set(touched),
        added: adds === undefined ? [] : dataFiles(this.#session, this.#latest, adds, shape, this.#findings),
      };
      const numbers = { id: BigInt(id), sequenceNumber: BigInt(sequenceNumber) };
      return nextManifests(this.#table, earlier, changes, { ...numbers, shape, schemaId });
    });
    const header = {
      'snapshot-id': String(id),
      'parent-snapshot-id': String(parent?.['snapshot-id'] ?? null),
      'sequence-number': String(sequenceNumber),
      'format-version': '2',
    };
    const list = MANIFEST_LIST.write(header, manifests);
    const snapshot: IcebergSnapshot = {
      'snapshot-id': id,
      'parent-snapshot-id': parent?.['snapshot-id'],
      'sequence-number': sequenceNumber,
      'timestamp-ms': Math.max(
        Math.floor(commit?.timestampMs ?? runtime.now()),
        (parent?.['timestamp-ms'] ?? 0) + 1,
      ),
      'manifest-list': await writeFile(this.#table, (uuid) => `snap-${id}-${uuid}.avro`, list),
      summary: {
        operation: operationOf(added, deleted, entries.length === 1 ? commit : undefined),
        ...summaryOf(parent, added, deleted),
      },
      'schema-id': schemaId,
    };
    this.#manifests = manifests;
    this.#history = {
      schemas,
      'partition-specs': [{ 'spec-id': 0, fields: shape.spec }],
      snapshots: [...(kept?.snapshots ?? []), snapshot],
    };
  }

  /** What these log entries come to: any adds that stand, as a FROM item, and the URIs of all the files that they name. */
  async #netChanges(entries: LogFile[]): Promise<{ adds?: string; touched: string[] }> {
    const [session, latest] = [this.#session, this.#latest];
    session.reach(latest.store);
    const paths = await inParallel(entries, (entry) => session.localPath(latest.store, entry));
    const actions = await session.temporary(`
      SELECT "add", coalesce("add".path, "remove".path) AS named FROM ${await readJson(session, paths)} WHERE named IS NOT NULL
      QUALIFY row_number() OVER (PARTITION BY ${decodedPath('named')} ORDER BY file_index DESC, "add".path IS NULL) = 1`);
    const { urls, hasAdds } = await session.row<{ urls: string[] | null; hasAdds: boolean }>(
      `SELECT list(${await fileUrl(session, latest, actions, 'named')}) AS urls, count("add".path) > 0 AS hasAdds FROM ${actions}`,
    );
    const adds = hasAdds ? `(SELECT "add".* FROM ${actions} WHERE "add".path IS NOT NULL)` : undefined;
    return { adds, touched: (urls ?? []).map(uriOf) };
  }
}

/** The schemas, ending with that of `shape`. */
function withSchema(schemas: History['schemas'], { schema }: Shape): History['schemas'] {
  const last = schemas.at(-1);
  if (last && JSON.stringify(last.fields) === JSON.stringify(schema.fields)) return schemas;
  return [...schemas, { ...schema, 'schema-id': last ? last['schema-id'] + 1 : 0 }];
}
