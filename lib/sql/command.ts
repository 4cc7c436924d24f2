// A command runs one kind of statement. These are the shapes that most commands share.
import type { Resolver } from '../catalog/resolver.ts';
import type { TableName } from '../catalog/names.ts';
import type { Listing } from '../formats/output/result.ts';
import { HANDED_OVER, type OrHandedOver } from '../jobs/job.ts';
import { followersOf } from '../pipelines/graph.ts';
import { arrayOf } from '../protocol/schema/schema.ts';
import { onceForKey } from '../receipts/request-key.ts';
import type { Table } from '../table/table.ts';
import type { WriteOptions, Written } from '../table/commit/transact.ts';

export interface Command<Statement> {
  writes: boolean;
  /** Its rows are shown once, and must be stored nowhere. */
  isSecret?: boolean;
  run: (
    statement: Statement,
    resolver: Resolver,
    options: WriteOptions,
  ) => Promise<OrHandedOver<Listing<object>>>;
}

/** There is one command for each kind in a family of statements. */
export type Commands<Family extends { kind: string }> = {
  [Kind in Family['kind']]: Command<Extract<Family, { kind: Kind }>>;
};

type Write<S> = (statement: S, resolver: Resolver, options: WriteOptions) => Promise<OrHandedOver<Written>>;
type CountsOf<S> = (written: Written, statement: S) => Record<string, number>;

export function reading<S>(run: Command<S>['run']): Command<S> {
  return { writes: false, run };
}

export function writing<S>(run: Command<S>['run']): Command<S> {
  return { writes: true, run };
}

/** For a statement that makes no commit of its own. Repeated with its idempotency key, it must not undo what came after. */
export function defining<S>(
  run: (statement: S, resolver: Resolver, options: WriteOptions) => Promise<Listing<object>>,
): Command<S> {
  return writing((statement, resolver, options) =>
    onceForKey(resolver.storage.tables, options.request, () => run(statement, resolver, options)),
  );
}

export function changedRow(changed: boolean): Listing<object> {
  return { columns: { changed: 'boolean' }, rows: [{ changed }] };
}

export function countsRow(row: object): Listing<object> {
  return { columns: Object.fromEntries(Object.keys(row).map((name) => [name, 'long'])), rows: [row] };
}

/** Runs a statement that makes at most one commit. Its one row has the version, and the counts that `countsOf` names. */
export function committing<S>(write: Write<S>, countsOf?: CountsOf<S>): Command<S> {
  return writing(async (statement, resolver, options) => {
    const written = await write(statement, resolver, options);
    if (written === HANDED_OVER) return written;
    const version = written.version < 0 ? null : written.version;
    return countsRow({ version, ...countsOf?.(written, statement) });
  });
}

export function insertedCounts({ rows }: Written): Record<string, number> {
  return { num_affected_rows: rows, num_inserted_rows: rows };
}

async function followerNames(resolver: Resolver, table: Table, version: number): Promise<string[]> {
  const followers = await followersOf(resolver.asOwner(), table);
  const willFollow = followers.length > 0 && (await table.log.readCommit(version))?.removesData;
  return willFollow ? resolver.visible(followers.map((follower) => follower.table.name)) : [];
}

/** Runs a statement that may remove rows. If it did, and derived tables will follow, its row also names them. */
export function removing<S extends { name: TableName }>(
  write: Write<S>,
  countsOf?: CountsOf<S>,
  mayRemove: (statement: S) => boolean = () => true,
): Command<S> {
  const command = committing(write, countsOf);
  return writing(async (statement, resolver, options) => {
    if (!mayRemove(statement)) return command.run(statement, resolver, options);
    const table = await resolver.resolve(statement.name, 'insert');
    // A table that cannot be read is for the statement to refuse, or to drop.
    const before = (await table.log.latest().catch(() => undefined))?.version;
    const listing = await command.run(statement, resolver, options);
    if (listing === HANDED_OVER) return listing;
    const { version } = listing.rows[0] as { version: number | null };
    // It has committed, so it must not seem to have failed. A refresh reports the same trouble.
    const names =
      version === null || version === before
        ? []
        : await followerNames(resolver, table, version).catch(() => []);
    if (names.length === 0) return listing;
    return {
      columns: { ...listing.columns, derived_tables: arrayOf('string') },
      rows: listing.rows.map((row) => ({ ...row, derived_tables: names })),
    };
  });
}
