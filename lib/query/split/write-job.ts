// A write from a large query as a job. Tasks write data files where the query's rows need no merging, and else the
// finish does. Either way the finish makes the one commit, which was drawn up with the plan.
import { compareText, sum } from '../../base/collections.ts';
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Relation } from '../../engine/types.ts';
import type { JobKind, JobOptions, OrHandedOver, Planned, Planning } from '../../jobs/job.ts';
import { runJob } from '../../jobs/run.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { IDENTITY_STEP } from '../../protocol/schema/schema.ts';
import type { Change } from '../../table/commit/change.ts';
import {
  type CommitChange,
  transactOrWithdraw,
  type Withdrawn,
  type WriteOptions,
  type Written,
} from '../../table/commit/transact.ts';
import type { KnownFile } from '../../table/scan/chosen-files.ts';
import { markOf } from '../../table/scan/read-tables.ts';
import type { Table } from '../../table/table.ts';
import { explained, type QueryRows, stageQuery } from '../../table/write/insert.ts';
import { namedAndTyped } from '../../table/write/saved-rows.ts';
import { discardFiles, storeFiles } from '../../table/write/uploads.ts';
import type { StagedFiles } from '../../table/write/write.ts';
import type { LargeQuery } from './large-table.ts';
import {
  hasEnough,
  isOutdated,
  mergedRows,
  type Part,
  partRows,
  planSplit,
  savePart,
  type SplitJob,
  type SplitPlan,
  type SplitTables,
  withPlan,
} from './tasks.ts';

export interface WritePlan<Details> extends SplitPlan {
  /** The commit, but for its files. */
  change: Change;
  /** What the table was, apart from its files. */
  target: string;
  /** If set, the commit is judged against all that came after this version. Otherwise it goes on top of the newest. */
  baseVersion?: number;
  writesInTasks: boolean;
  details: Details;
}

/** What one set of rows came to. */
export interface StagedRows extends StagedFiles {
  metrics?: Record<string, number>;
  /** Rows that belong in another table. */
  setAside?: Part;
}

/** Null is the result of a task whose plan is out of date. */
type Result = (Pick<StagedRows, 'metrics' | 'setAside'> & { rows: number; adds?: Add[]; part?: Part }) | null;

type WriteKind<Details> = JobKind<SplitTables, WritePlan<Details>, KnownFile[], Result, Written>;
export type PlannedWrite<Details> = Planned<WritePlan<Details>, KnownFile[]>;

export interface Writer<Details> {
  stage(session: Session, job: SplitJob<WritePlan<Details>>, rows: QueryRows): Promise<StagedRows>;
  /** Is told of each error. It gives another, where the job's user may not be told this one. */
  onError?(error: unknown, job: SplitJob<WritePlan<Details>>): Promise<Error | undefined>;
  /** Stores the rows that were set aside, just before the commit. False asks for a new plan. */
  beforeCommit?(session: Session, job: SplitJob<WritePlan<Details>>, setAside: Part[]): Promise<boolean>;
}

function targetOf(base: Snapshot | undefined): string {
  return sha256(
    JSON.stringify([
      markOf(base),
      base?.protocol,
      base?.metadata.schemaString,
      base?.metadata.partitionColumns,
      Object.entries(base?.metadata.configuration ?? {}).toSorted(([a], [b]) => compareText(a, b)),
    ]),
  );
}

function metricsOf(
  written: readonly Pick<StagedRows, 'metrics'>[],
  files: readonly { size: number }[],
  rows: number,
): Record<string, number> {
  const metrics: Record<string, number> = {
    numFiles: files.length,
    numOutputRows: rows,
    numOutputBytes: sum(files.map(({ size }) => size)),
  };
  for (const [name, count] of written.flatMap((one) => Object.entries(one.metrics ?? {})))
    metrics[name] = (metrics[name] ?? 0) + count;
  return metrics;
}

export function writeKind<Details>(
  name: string,
  { stage, beforeCommit, onError }: Writer<Details>,
): WriteKind<Details> {
  type WriteJob = SplitJob<WritePlan<Details>>;
  const rowsIn = ({ files }: StagedFiles): number => sum(files.map((file) => file.rows));
  const explaining = <T>(job: WriteJob, work: Promise<T>): Promise<T> =>
    work.catch(async (error: unknown) => {
      const worded = explained(error, job.tables.table.name);
      throw (await onError?.(worded, job)) ?? worded;
    });

  async function commitAll(
    session: Session,
    job: WriteJob,
    results: NonNullable<Result>[],
    commit: CommitChange,
    latest: Snapshot | undefined,
  ): Promise<Written | undefined> {
    const {
      tables: { table },
      plan,
    } = job;
    const parts = results.flatMap(({ part }) => part ?? []);
    const staged = plan.writesInTasks
      ? undefined
      : await stage(session, job, await mergedRows(session, job, parts));
    const written = staged ? [staged] : results;
    const setAside = written.flatMap((one) => one.setAside ?? []);
    if ((await isOutdated(job)) || (await beforeCommit?.(session, job, setAside)) === false) return undefined;
    const [files, adds] = [staged?.files ?? [], results.flatMap((result) => result.adds ?? [])];
    const rows = staged ? rowsIn(staged) : sum(results.map((result) => result.rows));
    const { definition } = staged ?? plan.change;
    const change = {
      ...plan.change,
      definition,
      files,
      adds,
      metrics: metricsOf(written, [...files, ...adds], rows),
    };
    const plannedOn =
      latest && plan.baseVersion !== undefined
        ? { base: await table.log.at(plan.baseVersion, latest) }
        : undefined;
    return commit(session, change, { rows, plannedOn });
  }

  return {
    name,
    async runTask(job, files) {
      const { table } = job.tables;
      const running = withPlan(job, async (session): Promise<Result> => {
        const rows = await partRows(session, job, files);
        if (!job.plan.writesInTasks) {
          const part = await savePart(session, job, rows);
          return { part, rows: part.rows };
        }
        const staged = await stage(session, job, rows);
        const adds = await storeFiles(table, staged.files);
        if (!(await isOutdated(job)))
          return { adds, rows: rowsIn(staged), metrics: staged.metrics, setAside: staged.setAside };
        // A purge may have come too early to see them.
        await discardFiles(table, adds);
        return null;
      });
      return (await explaining(job, running)) ?? null;
    },
    suffices: hasEnough,
    uploads: 'committed',
    async finish(job, given) {
      const results = given.filter((result) => result !== null);
      const finishing = transactOrWithdraw(job.tables.table, job.options, async (latest, commit) => {
        const isCurrent = results.length === given.length && targetOf(latest) === job.plan.target;
        let committing: ReturnType<CommitChange> | undefined;
        if (isCurrent)
          await withPlan(job, (session) =>
            commitAll(session, job, results, (...details) => (committing = commit(...details)), latest),
          );
        // Once it is tried, only the commit itself says what became of the files.
        const written = await committing;
        // One that goes on top of the newest version can try again with the same files.
        const mayRetry = committing !== undefined && job.plan.baseVersion === undefined;
        return written ?? (mayRetry ? undefined : { withdrawn: 'The plan is out of date' });
      });
      const written = await explaining(job, finishing);
      return 'withdrawn' in written ? undefined : written;
    },
    discard: ({ tables }, results) =>
      discardFiles(
        tables.table,
        results.flatMap((result) => result?.adds ?? []),
      ),
  };
}

interface LargeWrite<Details> {
  base: Snapshot | undefined;
  query: Relation & { large: LargeQuery };
  /** The commit that it would be with no rows. */
  change: Change;
  details: Details;
  /** What the job's user must go on being allowed to do to the table. */
  access: 'insert' | 'write' | 'create';
  /** This user must go on being allowed to read what the query names. */
  reader?: Resolver;
  /** Whether another writer's commit may conflict with it. By default that is so if it reads the table. */
  isStrict?: boolean;
}

export async function planWrite<Details>(
  session: Session,
  write: LargeWrite<Details>,
  planning: Planning,
): Promise<Withdrawn<PlannedWrite<Details>>> {
  const { base, query, change, details, access, reader, isStrict = change.readsFiles } = write;
  const planned = await planSplit(session, query.large, query, reader, planning);
  const { protocol, metadata, schema } = change.definition;
  const { merge, onlySorts, part, enoughRows } = query.large;
  // Identities are handed out in one series.
  const writesInTasks =
    (merge === undefined || !!onlySorts) && !schema.fields.some((field) => IDENTITY_STEP in field.metadata);
  const plan: WritePlan<Details> = {
    ...planned.plan,
    ...(writesInTasks && {
      part: {
        sql: `SELECT ${namedAndTyped(query.columns)} FROM ${byPosition(part)}`,
        columns: query.columns,
      },
    }),
    change: { ...change, definition: { protocol, metadata, schema } },
    target: targetOf(base),
    baseVersion: isStrict ? base?.version : undefined,
    writesInTasks,
    details,
  };
  return {
    withdrawn: {
      ...planned,
      plan,
      mayEndEarly: enoughRows !== undefined,
      access: { ...planned.access, table: access },
    },
  };
}

/** The table's columns that the query's own go to. */
export interface Targets {
  targets: string[];
  hasIdentities?: boolean;
}

export const WRITE_QUERY = writeKind<Targets>('writeQuery', {
  stage: (session, { tables, plan: { change, details } }, rows) =>
    stageQuery(
      session,
      tables.table.name,
      change.definition,
      { ...rows, hasIdentities: details.hasIdentities },
      details.targets,
    ),
});

/** The same rows for `stageQuery`; or none, where a job will give them, so that only their columns are checked. */
export function unlessLarge<Rows extends QueryRows & { large?: LargeQuery }>(rows: Rows): Rows {
  return rows.large ? { ...rows, sql: `FROM (${rows.sql}) LIMIT 0` } : rows;
}

/** As `transact`, for an attempt that may answer with `planWrite`'s plan in place of a commit. */
export function transactOrPlan(
  table: Table,
  options: WriteOptions & JobOptions,
  attempt: (
    base: Snapshot | undefined,
    commit: CommitChange,
    planning: Planning,
  ) => Promise<Written | Withdrawn<PlannedWrite<Targets>> | undefined>,
): Promise<OrHandedOver<Written>> {
  return runJob(WRITE_QUERY, { table }, options, async (planning) => {
    const outcome = await transactOrWithdraw(table, options, (base, commit) =>
      attempt(base, commit, planning),
    );
    return 'withdrawn' in outcome ? outcome.withdrawn : { outcome };
  });
}
