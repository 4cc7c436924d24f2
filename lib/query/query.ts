// Checks a user's query, and binds it to versions of the lake's tables.
import { present } from '../base/collections.ts';
import { identifier } from '../base/quote.ts';
import { referToAthena } from '../catalog/athena.ts';
import type { ReadVersions } from '../catalog/read-versions.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Session } from '../engine/session.ts';
import type { Relation } from '../engine/types.ts';
import { typeName } from '../protocol/schema/schema.ts';
import type { ColumnInfo } from '../table/describe.ts';
import { type Scan, totalOf } from '../table/scan/scan.ts';
import { ANY_ROW, type Filter } from '../table/scan/skipping.ts';
import type { Resolved, Table } from '../table/table.ts';
import { sqlOf, toDeltaType } from '../values/sql-types.ts';
import { type LargeQuery, largeQuery, type Scanned, type Splits, unreadPast } from './split/large-table.ts';
import { type Binding, bindTables, type Substitute, type Wanted } from './bindings.ts';
import { folded } from './check.ts';
import { bindInformation, type DescribeView, INFORMATION_SCHEMA } from './information-schema.ts';
import { planScans } from './plan/plan.ts';
import { plansAlike } from './plan/plans-alike.ts';
import { inserted, is, textOf, type Token } from './parse/tokens.ts';
import { type BoundView, type Defining, type Expanded, expandViews } from './views.ts';
import { bindAudit } from './rights/audit-table.ts';
import { bindBarrier, type BindBehind } from './rights/barrier.ts';
import { type ReaderIdentity, identityMacro, readerIdentityOf, identityWords } from './rights/identity.ts';

export interface Query extends Scan {
  /** It reads the newest version of these tables. */
  reads: Table[];
  /** These are those of them that its reader may be told of. */
  openReads?: Table[];
  /** Gives all that it names, each with the version that was the newest when it was bound. */
  resolved(): Promise<Resolved[]>;
  /** These name all the versions that it reads. */
  sources: string[];
  /** This says how many files it reads and skips of each of those. */
  fileCounts: { source: string; filesRead: number; filesSkipped: number }[];
  /** These are passed on from its options. */
  versions?: ReadVersions;
  /** This is the query as it is run, where each version and feed has become a table of its own. */
  tokens: Token[];
  /** If this is set, `sql` reads no rows of its large table, and a job must run the query. */
  large?: LargeQuery;
  /** This kept a query of a large table from being split. */
  obstacle?: string;
  /** These statements make empty tables in place of those that it reads, and its views and macros over them. */
  standIns: string;
  /** These are the tables that it reads, and then the lake's views and macros over them. */
  views: { schema: string; table: string; rows: Relation; isView?: boolean; isMacro?: boolean }[];
}

export interface QueryOptions extends Defining {
  /** These decide which version counts as each table's newest, and note it. */
  versions?: ReadVersions;
  instead?: Substitute;
  skipsFiles?: boolean;
  /** The caller can run a query that is answered with `large`. */
  splits?: Splits;
  /** The caller keeps only the first so many rows, so tasks need give no more. */
  limit?: number;
  /** Only its columns are wanted, so `information_schema` need not be listed. */
  isDescribed?: boolean;
  /** The query may also name these tables, which are not in the catalog. */
  extras?: Binding[];
  /** `current_user` and `is_member` speak of this reader. The default is the resolver's user. */
  identity?: ReaderIdentity;
}

interface InnerOptions extends QueryOptions {
  /** It is the query of a view behind a barrier, to which these views lead. */
  chain?: string[];
}

function nameSql({ schema, table }: Binding | BoundView): string {
  return `${identifier(schema)}.${identifier(table)}`;
}

function schemaSql({ schema }: Binding | BoundView): string {
  return schema === 'main' ? '' : `CREATE SCHEMA IF NOT EXISTS ${identifier(schema)};`;
}

function standIn(binding: Binding): string {
  if (binding.behind)
    return `${schemaSql(binding)} CREATE TABLE ${nameSql(binding)} AS ${binding.behind.noRows};`;
  const columns = binding.fields.map(({ name, type }) => `${identifier(name)} ${sqlOf(type)}`);
  return `${schemaSql(binding)} CREATE TABLE ${nameSql(binding)} (${columns.join(', ')});`;
}

/** A view is otherwise bound as it is made, which for a scan reads a file's footer once more. */
function viewSql(view: BoundView, defersBinding = false): string {
  if (view.isMacro) return `${schemaSql(view)} CREATE MACRO ${nameSql(view)}${view.sql};`;
  return `${schemaSql(view)} CREATE VIEW ${nameSql(view)} ${defersBinding ? 'WITH (defer_binding) ' : ''}AS ${view.sql};`;
}

export function columnsOfRelation({ columns }: Relation): ColumnInfo[] {
  return columns.map(({ name, type }) => ({
    name,
    type: typeName(toDeltaType(type)),
    nullable: true,
    comment: null,
  }));
}

/** Each view is bound in a session of its own, which runs in the place of the query's. */
function viewDescriber(session: Session, resolver: Resolver): DescribeView {
  return async (schema, table) => {
    const tokens = [inserted(`FROM ${identifier(schema)}.${identifier(table)} LIMIT 0`)];
    let columns: ColumnInfo[] = [];
    session.throwIfStopped();
    await session.whileIdle(() =>
      resolver.services.engine.withLockedSession(undefined, async (own) => {
        columns = columnsOfRelation(await bindQuery(own, resolver, tokens, { isDescribed: true }));
      }),
    );
    return columns;
  };
}

/** Says why a table's rows cannot be taken in pieces, whatever the query does with them. */
function wholeFor({ behind, version }: Binding): string | undefined {
  if (behind) return 'a view of tables that you may not read';
  return version ? undefined : 'a change feed or a temporary table';
}

/** They come first, since a view is bound as it is made. */
async function identityMacros(
  queries: Expanded['queries'],
  identity: () => Promise<ReaderIdentity>,
): Promise<BoundView[]> {
  const words = identityWords(queries.flat());
  if (words.length === 0) return [];
  const reader = await identity();
  return words.map((table) => ({ schema: 'main', table, sql: identityMacro(table, reader), isMacro: true }));
}

/** The query takes the locked `session` for its own. It is first planned against empty tables, to skip files. */
export async function bindQuery(
  session: Session,
  request: Resolver,
  written: readonly Token[],
  options: InnerOptions = {},
): Promise<Query> {
  const { extras = [], versions, instead, skipsFiles, splits, limit, isDescribed = false } = options;
  // All the barriers of a query share its pins, but for those at versions that its reader chose.
  const resolver = options.chain ? request : request.pinning([], versions);
  const unversioned = versions ? request.pinning() : resolver;
  const ownSchemas = extras.map(({ schema }) => schema);
  const expanded = await expandViews(session, resolver, written, ownSchemas, { ...options, unversioned });
  const { tokens, uses, information } = expanded;
  const identity = async (): Promise<ReaderIdentity> => options.identity ?? readerIdentityOf(resolver);
  const named = [...(await identityMacros(expanded.queries, identity)), ...expanded.definitions];
  const hidden: Binding[] = [];
  for (const barrier of expanded.barriers) {
    const inner = { chain: barrier.chain, identity: await identity(), skipsFiles };
    const bind: BindBehind = (own, query, isEmpty) =>
      bindQuery(own, barrier.resolver, query, { ...inner, isDescribed: isEmpty });
    hidden.push(await bindBarrier(session, barrier, bind, isDescribed));
  }
  const sql = textOf(tokens);
  const describeView = isDescribed ? undefined : viewDescriber(session, resolver.unaudited());
  const bindings = [
    ...(await bindTables(session, resolver, uses, instead)),
    ...[...information].map((table) =>
      table === 'audit'
        ? { schema: INFORMATION_SCHEMA, table, ...bindAudit(session, resolver, isDescribed) }
        : bindInformation(resolver.unaudited(), table, describeView),
    ),
    ...hidden,
    ...extras,
  ];

  // Planning and running share a transaction, so that they agree on now().
  await session.enterPrivateCatalog();
  const namedSql = named.map((view) => viewSql(view));
  const definitions = [...bindings.map(standIn), ...namedSql].join('\n');
  // Names are resolved by now. So these texts hold all that the plan and the result's columns depend on.
  const whole = JSON.stringify([definitions, sql]);
  const remembered = <T>(what: string, work: () => Promise<T>): Promise<T> =>
    plansAlike(`${namedSql.join('\n')}\n${sql}`) ? session.remembered(`${what} ${whole}`, work) : work();
  const scanned: Scanned[] = [];
  const current = bindings.flatMap((binding) => binding.current ?? []);
  if (bindings.length + named.length > 0) {
    const isPlanned = skipsFiles !== false && !bindings.every(({ isWhole }) => isWhole);
    let hasStandIns = false;
    const plan = async (): ReturnType<typeof planScans> => {
      await session.run(definitions);
      hasStandIns = true;
      return planScans(session, sql);
    };
    const planned = isPlanned ? await remembered('plan', plan) : undefined;
    const views: string[] = [];
    for (const binding of bindings) {
      const own = planned?.filter(
        ({ schema, table }) => folded(`${schema}.${table}`) === folded(`${binding.schema}.${binding.table}`),
      );
      const filter: Filter = { op: 'or', filters: own?.map((read) => read.filter) ?? [ANY_ROW] };
      const wanted: Wanted = {
        filter,
        columns: own?.flatMap((read) => read.columns),
        limit: own?.length === 1 ? own[0]?.limit : undefined,
        isJoined: planned?.length !== 1 || tokens.some((token) => is(token, 'JOIN')),
      };
      // A caller's own tables, such as streams, are the only ones whose rows it expects in pieces.
      const isSplit = splits && binding.version && (extras.length === 0 || extras.includes(binding));
      const past = isSplit
        ? unreadPast(present(binding.version), session.limits, splits, { tokens, limit })
        : undefined;
      const rows = await binding
        .scan({ ...wanted, unreadPast: past })
        .catch((error: unknown) => referToAthena(error, current, splits && wholeFor(binding)));
      const table: Scanned = {
        binding,
        wanted,
        rows,
        async readAll() {
          if (table.rows.unreadBytes === undefined) return;
          table.rows = await binding.scan(wanted);
          await session.run(
            `DROP VIEW ${nameSql(binding)}; ${viewSql({ ...binding, sql: table.rows.sql }, true)}`,
          );
        },
      };
      scanned.push(table);
      if (hasStandIns) views.push(`DROP TABLE ${nameSql(binding)};`);
      views.push(viewSql({ ...binding, sql: rows.sql }, true));
    }
    if (!hasStandIns) views.push(...namedSql);
    if (views.length > 0) await session.run(views.join('\n'));
  }
  const bind = (): Promise<Relation> => session.relation(sql);
  // A table of the catalog is read in just the types of its fields. Rows that a caller supplies need not be.
  const relation =
    extras.length > 0 || instead ? await bind() : structuredClone(await remembered('columns', bind));
  const unread = scanned.filter(({ rows }) => rows.unreadBytes !== undefined);
  const split =
    splits && unread.length > 0
      ? await largeQuery(session, {
          query: relation,
          tables: scanned,
          named,
          macros: expanded.macros,
          limit,
          splits,
        })
      : undefined;
  if (typeof split !== 'object')
    for (const table of unread)
      await table.readAll().catch((error: unknown) => referToAthena(error, current, split));
  const scans = scanned.map(({ rows }) => rows);
  const resolved = async (): Promise<Resolved[]> => [
    ...new Set([...(await resolver.pinned()), ...(await unversioned.pinned())]),
  ];
  return {
    ...relation,
    ...(typeof split === 'object'
      ? { large: { ...split, resolved: await resolved() } }
      : { obstacle: split }),
    ...totalOf(scans),
    tokens,
    versions,
    standIns: definitions,
    views: [
      ...bindings.flatMap((binding, index) =>
        extras.includes(binding) ? [] : [{ ...binding, rows: present(scans[index]) }],
      ),
      ...named.map((view) => ({ ...view, rows: { sql: view.sql, columns: [] }, isView: true })),
    ],
    fileCounts: bindings.flatMap(({ source, schema, table, behind }, index) =>
      source && !behind
        ? [
            {
              source: typeof source === 'string' ? source : `${schema}.${table}`,
              ...totalOf([present(scans[index])]),
            },
          ]
        : [],
    ),
    sources: [...new Set(bindings.flatMap(({ source }) => source ?? []))],
    reads: bindings.flatMap((binding) => binding.behind?.reads ?? binding.current ?? []),
    openReads: current,
    resolved,
  };
}
