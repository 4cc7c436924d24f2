// The commits of a rename. Both logs are marked for as long as it lasts, and a marked log takes no other commit.
import { present } from '../../../base/collections.ts';
import { SiltError } from '../../../base/errors.ts';
import { HORIZON, mark, PURGED } from '../../../log/horizon.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import type { Configuration } from '../../../protocol/actions.ts';
import {
  type Definition,
  hasFeature,
  OLDEST_PROTOCOL,
  RENAME_FEATURE,
  withFeature,
} from '../../../protocol/features.ts';
import { DROPPED_AT, RENAMED_TO, RENAMING, renameIdOf } from '../../../protocol/properties/properties.ts';
import { struct } from '../../../protocol/schema/schema.ts';
import type { Change } from '../../../table/commit/change.ts';
import { transact } from '../../../table/commit/transact.ts';
import { tableExists } from '../../../table/schema/create.ts';
import { withoutProperties, withProperties } from '../../../table/schema/definition.ts';
import { live, type Table } from '../../../table/table.ts';
import type { LeasedRename } from './record.ts';

/** Each version that a table has to skip is a commit, so this bounds how long a rename takes. */
const MAX_SKIPPED_VERSIONS = 10_000;
export const CLOSED_PROTOCOL = withFeature(OLDEST_PROTOCOL, RENAME_FEATURE);

export interface Places {
  source: Table;
  target: Table;
}

type Plan = (base: Snapshot | undefined) => Change | undefined | Promise<Change | undefined>;

/** Commits what `plan` gives, if anything. Nothing follows such a commit, since the log is not yet a table's to use. */
async function commitQuietly(table: Table, leased: LeasedRename | undefined, plan: Plan): Promise<void> {
  const options = { userName: leased?.rename.userName, isRename: true };
  await transact({ ...table, onCommit: () => undefined }, options, async (base, commit) => {
    const change = await plan(base);
    if (!change) return { version: base?.version ?? -1, rows: 0 };
    await leased?.hold();
    return table.engine.withSession(undefined, (session) => commit(session, change));
  });
}

/** Defines a dropped table that has no columns. */
export function blank(id: string, version: number, configuration: Configuration = {}): Definition {
  const schema = struct([]);
  const metadata = {
    id,
    format: { provider: 'parquet', options: {} },
    schemaString: JSON.stringify(schema),
    partitionColumns: [],
    configuration: { [DROPPED_AT]: String(version), ...configuration },
  };
  return { protocol: OLDEST_PROTOCOL, metadata, schema };
}

export function isMarked(snapshot: Snapshot | undefined, { rename }: LeasedRename): boolean {
  return renameIdOf(snapshot?.metadata) === rename.id;
}

/** Keeps any table from being created under the new name. */
export async function reserve(target: Table, leased: LeasedRename): Promise<void> {
  await commitQuietly(target, leased, (base) => {
    if (isMarked(base, leased)) return undefined;
    if (live(base)) throw tableExists(target);
    const definition = withProperties(base ?? blank(target.runtime.uuid(), 0), {
      [RENAMING]: leased.rename.id,
    });
    return { operation: 'RESERVE NAME', definition };
  });
  await target.assertNameIsFree();
}

function mustBeSame(source: Table, base: Snapshot | undefined, tableId: string | undefined): Snapshot {
  if (base && (tableId === undefined || live(base)?.metadata.id === tableId)) return base;
  throw new SiltError('table_not_found', `${source.name} was dropped while it was being renamed.`);
}

/**
 * Takes the table up to the newest version that the new name's folder has had. No version of a path is then used
 * twice, which is what lock rows, cached logs and paused writers of any engine rely on.
 */
export async function skipVersions({ source, target }: Places, leased: LeasedRename): Promise<void> {
  const wanted = present(await target.log.latest()).version;
  const missing = wanted - mustBeSame(source, await source.log.latest(), undefined).version;
  if (missing > MAX_SKIPPED_VERSIONS)
    throw new SiltError(
      'unsupported',
      `An earlier table named ${target.name} reached version ${wanted}, which ${source.name} would have to pass one commit at a time. Choose another name, or CREATE TABLE ${target.name} DEEP CLONE ${source.name}.`,
    );
  while (present(source.log.held).version < wanted)
    await commitQuietly(source, leased, (base) =>
      base && base.version < wanted ? { operation: 'SKIP VERSION', definition: base } : undefined,
    );
}

/** Makes the last version that the table has at its old path. The feature in it keeps other engines from writing. */
export function seal({ source, target }: Places, leased: LeasedRename, tableId?: string): Promise<void> {
  return commitQuietly(source, leased, (base) => {
    if (isMarked(base, leased)) return undefined;
    const marked = withProperties(mustBeSame(source, base, tableId), { [RENAMING]: leased.rename.id });
    return {
      operation: 'BEGIN RENAME',
      parameters: { from: source.name, to: target.name },
      definition: { ...marked, protocol: withFeature(marked.protocol, RENAME_FEATURE) },
    };
  });
}

/** Removes every file from the old path's log, and all that a later table there would inherit. */
export function empty({ source, target }: Places, leased: LeasedRename): Promise<void> {
  return commitQuietly(source, leased, (base) => {
    if (!base || !isMarked(base, leased) || RENAMED_TO in base.metadata.configuration) return undefined;
    const [version, nowMs] = [base.version + 1, source.runtime.now()];
    const configuration = { [RENAMING]: leased.rename.id, [RENAMED_TO]: target.name };
    return {
      operation: 'RENAME TABLE',
      parameters: { from: source.name, to: target.name },
      definition: { ...blank(source.runtime.uuid(), version, configuration), protocol: base.protocol },
      removesAll: true,
      readsFiles: true,
      actions: [
        mark(HORIZON, version, nowMs),
        mark(PURGED, 0, nowMs),
        ...[...base.domains.values()].map((domain) => ({ domainMetadata: { ...domain, removed: true } })),
      ],
    };
  });
}

/** Takes the mark of the rename `id` off a log. A sealed table gets back the protocol that it had. */
export async function unmark(
  table: Table,
  id: string,
  note: Pick<Change, 'operation' | 'parameters'>,
  leased?: LeasedRename,
): Promise<void> {
  await commitQuietly(table, leased, async (base) => {
    if (!base || renameIdOf(base.metadata) !== id) return undefined;
    const definition = withoutProperties(base, [RENAMING]);
    const { configuration } = definition.metadata;
    if (RENAMED_TO in configuration)
      return { ...note, definition: { ...definition, protocol: CLOSED_PROTOCOL } };
    const { protocol } = hasFeature(base.protocol, RENAME_FEATURE)
      ? await table.log.at(base.version - 1, base)
      : base;
    return { ...note, definition: { ...definition, protocol } };
  });
}
