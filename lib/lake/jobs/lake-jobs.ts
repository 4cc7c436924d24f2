import { testsOf } from '../../automation/data-tests.ts';
import { dueTests } from '../../automation/run-tests.ts';
import { dismissRun, endRun } from '../../automation/schedule-history.ts';
import { inParallel } from '../../base/concurrency.ts';
import { cancelled, messageOf, shown, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { ResultFormat } from '../../formats/output/result-file.ts';
import { backfillOf } from '../../ingest/landing/catch-up/backfill.ts';
import type { Delivery, LargeLoad } from '../../ingest/landing/delivery.ts';
import type { SplitRequest } from '../../ingest/split/split-tasks.ts';
import { JobPool } from '../../jobs/pool.ts';
import { type JobRecord, JobRecords, type JobRun, type NewJob } from '../../jobs/records.ts';
import { JobWorker } from '../../jobs/worker.ts';
import type { CommitGuard } from '../../log/commit-guard.ts';
import { expireLedgers, retirePlan, tableAt } from '../../maintenance/vacuum/job-files.ts';
import { awaitsJob } from '../../sql/ddl/rename/record.ts';
import { fenceOff } from '../../table/commit/fence.ts';
import { tryAthena } from './athena-job.ts';
import { type ApplyRequest, JobRequests, type Request } from './job-requests.ts';
import { inlineResult, type JobState, stateOf, storedRows } from './job-state.ts';
import { expireLeftovers, maintainedTables } from '../lake-maintenance.ts';
import type { FormattedResult } from '../results.ts';
import { Scheduler, type SchedulerParts } from './scheduler.ts';
import { jobIdFor, placeInScript, type SqlJobOptions, tryScript } from './sql-job.ts';
import { expireRoutePins } from '../../ingest/routing/route-pins.ts';
import { assertStageAllowed, mayReadResult } from '../rights/jobs.ts';
import { tidyAudit } from '../../catalog/audit/days.ts';

const MAX_POLL_MS = 2000;

export interface JobParts extends Pick<SchedulerParts, 'startTimer'> {
  /** Has a job run elsewhere. Without it, jobs run in this process. */
  startJob?: (job: JobRun) => Promise<void>;
  onJobFailure?: (job: JobState) => void;
  onWarning(message: string): void;
}

/** Starts, shows and cancels stored jobs, which go on after their caller has gone. */
export class LakeJobs {
  /** What the state machine calls. */
  readonly worker: JobWorker;
  readonly scheduler: Scheduler;
  readonly #resolver: Resolver;
  readonly #records: JobRecords;
  readonly #pool: JobPool;
  readonly #startJob: JobParts['startJob'];

  /** A user's jobs are run by those of the `owner`. */
  constructor(
    resolver: Resolver,
    { startJob, startTimer, onWarning, onJobFailure }: JobParts,
    owner?: LakeJobs,
  ) {
    const { runtime } = resolver.services;
    this.#resolver = resolver;
    this.#startJob = startJob;
    if (owner) {
      this.#records = owner.#records;
      this.#pool = owner.#pool;
      this.worker = owner.worker;
      this.scheduler = owner.scheduler;
      return;
    }
    this.#records = new JobRecords(resolver.storage.tables, runtime, (ended, request) =>
      this.#afterEnd(ended, request as Request | undefined).catch((error: unknown) =>
        onWarning(`The work after the job ${ended.id} failed: ${messageOf(error)}`),
      ),
    );
    const requestsUnder = (guard: CommitGuard, signal?: AbortSignal): JobRequests =>
      new JobRequests(resolver.forRequest({ guard, signal }), this.#records, (load, source) =>
        this.split(load, source),
      );
    this.worker = new JobWorker({
      records: this.#records,
      runtime,
      kinds: (guard) => requestsUnder(guard).kinds,
      assertAllowed: (record, stage) => assertStageAllowed(resolver, record, stage),
      open: ({ name, location }, { guard, signal }, planId) =>
        tableAt(resolver.forRequest({ guard, signal, planId }), name, location),
      retire: (planId) => retirePlan(resolver, this.#records, planId),
      fenceOff: async (commit) => fenceOff(await tableAt(resolver, commit.table, commit.location), commit),
      placeError: (record, error) => placeInScript(resolver, record, error),
      perform: (record, pass) => requestsUnder(pass.guard, pass.signal).perform(record, pass),
      onFailure(record) {
        if (onJobFailure) onJobFailure(stateOf(record));
        else if (record.schedule?.dueMs !== undefined)
          onWarning(`The schedule ${record.schedule.name} failed: ${record.error?.detail}`);
      },
    });
    this.#pool = new JobPool(this.worker, this.#records, runtime, onWarning, () => awaitsJob(resolver));
    this.scheduler = new Scheduler(resolver, {
      records: this.#records,
      start: startJob ?? (async (job) => void this.#pool.run(job)),
      revive: async (record) => {
        if (this.#pool.isStopped) throw cancelled();
        if (!startJob) await this.#pool.adopt(record);
        // The state machine sees a job through, once it has been started.
        else if (!record.schedule?.hasBegun) await startJob(record);
      },
      cancel: (job) => this.worker.cancel(job),
      startTimer,
    });
  }

  /** A script's last rows; or, if it is big or outlasts `patienceMs`, the job that goes on with it. */
  async sql(
    format: ResultFormat,
    sql: string,
    options: SqlJobOptions = {},
  ): Promise<{ rows: FormattedResult } | { job: JobState }> {
    const tried = await (options.engine === 'athena'
      ? tryAthena(this.#resolver, format, sql, options)
      : tryScript(this.#resolver, this.#records, format, sql, options));
    return 'rows' in tried
      ? tried
      : {
          job: await this.#submit(tried.job, ({ status }) => status === 'succeeded' && !options.joinsRunning),
        };
  }

  /** Starts loading the files in a folder of landing, or those of `source` as if they were there. A second call joins the first. */
  async backfill(folder: string, source?: string): Promise<JobState> {
    const { runtime, userName } = this.#resolver.services;
    const request: Request = { kind: 'backfill', ...backfillOf(folder, source) };
    if (source !== undefined) await this.#resolver.storage.elsewhere(source);
    const id = jobIdFor(JSON.stringify(request));
    return this.#submit({
      id,
      run: runtime.uuid(),
      summary: `Backfill ${request.folder}/`,
      position: 0,
      userName,
      request,
    });
  }

  /** Starts applying definitions. A second call with the same files joins the first. */
  apply(definitions: ApplyRequest, userName = this.#resolver.userName): Promise<JobState> {
    const request: Request = { kind: 'apply', ...definitions };
    const [id, run] = [jobIdFor(JSON.stringify(request)), this.#resolver.services.runtime.uuid()];
    return this.#submit({ id, run, summary: `Apply ${definitions.name}`, position: 0, userName, request });
  }

  /** Starts the job of a load that is too large for this process, and returns its id. */
  async split(load: LargeLoad, source?: string): Promise<string> {
    const stored = ({
      file,
      object,
      origin,
      uploadedUs,
      isSwept,
      isBackfilled,
      uploader,
    }: Delivery): SplitRequest => ({
      file,
      object,
      origin,
      uploadedUs,
      isSwept,
      isBackfilled,
      uploader,
      source,
    });
    const all = 'split' in load ? [load.split] : load.whole;
    const request: Request =
      'split' in load
        ? { kind: 'split', delivery: stored(load.split) }
        : { kind: 'load', deliveries: all.map(stored) };
    const id = jobIdFor(
      request.kind,
      ...all.flatMap(({ file, object }) => [file, object.versionId ?? object.etag]),
    );
    await this.#submit({
      id,
      run: this.#resolver.services.runtime.uuid(),
      summary: `Load ${all[0]?.file}${all.length > 1 ? ` and ${all.length - 1} more` : ''}`,
      position: 0,
      request,
    });
    return id;
  }

  /** Starts the job that runs a table's due tests. A second call joins the first. */
  test(table: string): Promise<JobState> {
    const request: Request = { kind: 'test', table };
    const run = this.#resolver.services.runtime.uuid();
    return this.#submit({ id: jobIdFor('test', table), run, summary: `Test ${table}`, position: 0, request });
  }

  async get(id: string): Promise<JobState> {
    const record = await this.#find(id);
    return {
      ...stateOf(record),
      progress: await this.worker.progress(record),
      result: (await mayReadResult(this.#resolver, record))
        ? await inlineResult(this.#records, record)
        : undefined,
    };
  }

  /** The jobs of the last week, oldest first and without their results. */
  async list(): Promise<JobState[]> {
    const own = (await this.#records.list()).filter(({ user }) => this.#resolver.owns(user));
    return inParallel(own, async (record) => ({
      ...stateOf(record),
      progress: await this.worker.progress(record),
    }));
  }

  /** The job once it has ended, or as it stands when `signal` is set off. */
  async wait(
    id: string,
    { signal, onProgress }: { signal?: AbortSignal; onProgress?: (fraction: number) => void } = {},
  ): Promise<JobState> {
    for (let pauseMs = 20; ; pauseMs = Math.min(pauseMs * 1.25, MAX_POLL_MS)) {
      const job = await this.get(id);
      if (job.status !== 'running' || signal?.aborted) return job;
      if (job.progress?.total) onProgress?.(job.progress.done / job.progress.total);
      await this.#resolver.services.runtime.sleep(pauseMs);
    }
  }

  /** The rows that a script ended with, in the format that was asked for then. */
  async rowsOf(id: string): Promise<FormattedResult & { format: ResultFormat }> {
    const record = await this.#find(id);
    if (!(await mayReadResult(this.#resolver, record)))
      throw new SiltError(
        'access_denied',
        `A right has been revoked since the job ${id} ran. Run its SQL again.`,
      );
    return storedRows(this.#records, record, this.#resolver.services.engine.scratch);
  }

  /**
   * Stops a running job, or dismisses a failure. Once the job is `cancelled`, nothing more of it commits. It has
   * `succeeded` if its last commit won the race, and is still `running` if its workers need over 15 s to stop.
   */
  async cancel(id: string): Promise<JobState> {
    const record = await this.#find(id);
    if (record.status === 'failed') return this.dismiss(id);
    if (record.status === 'running') await this.worker.cancel(record);
    return this.get(id);
  }

  /** Takes a job's failure out of the lake's status. The job stays `failed`, and a running one is never stopped. */
  async dismiss(id: string): Promise<JobState> {
    const record = await this.#find(id);
    if (record.status === 'running')
      throw new SiltError(
        'invalid_argument',
        `The job ${id} is running, so it has no failure to dismiss. Cancel stops it.`,
      );
    if (record.status === 'failed') await dismissRun(this.#resolver, record);
    await this.#records.update(record, ({ status }) =>
      status === 'failed' ? { isDismissed: true, request: undefined, committed: undefined } : undefined,
    );
    return this.get(id);
  }

  maintainedTables(): Promise<string[]> {
    return maintainedTables(this.#resolver, true);
  }

  /** A table has one record for all its maintenance: runs never overlap, and a success clears the last failure. */
  async openMaintenance(table: string, run: string): Promise<JobRun> {
    const job = { id: jobIdFor('maintain', table), run };
    const request: Request = { kind: 'maintain', table };
    await this.#records.open({ ...job, summary: `Maintain ${table}`, position: 0, request });
    return job;
  }

  /** Maintains each table as a job in this process, as the state machine does on AWS. */
  async runMaintenance(): Promise<void> {
    await this.expire();
    const run = this.#resolver.services.runtime.uuid();
    for (const table of await this.maintainedTables())
      if (!this.#pool.isStopped) await this.#pool.run(await this.openMaintenance(table, run));
    await tidyAudit(this.#resolver);
  }

  /** Goes on, in this process, with the jobs that an earlier one left running. */
  resume(): Promise<void> {
    return this.#pool.resume();
  }

  /** Deletes the jobs that ended over a week ago, the route pins of that age, and old ledgers, copies and connections. */
  async expire(): Promise<void> {
    await expireLedgers(this.#resolver, this.#records);
    await this.#records.forget();
    await expireRoutePins(this.#resolver);
    await expireLeftovers(this.#resolver);
  }

  /** Stops the jobs that run in this process, leaving them to `resume`. */
  close(): Promise<void> {
    return this.#pool.stop();
  }

  async #afterEnd(ended: JobRecord, request: Request | undefined): Promise<void> {
    await endRun(this.#resolver, ended);
    if (request?.kind !== 'test' || ended.status !== 'succeeded') return;
    // A commit that came during the job joined it, but its tests may have read the version before.
    const tested = await testsOf(this.#resolver, await this.#resolver.resolve(request.table, 'read'));
    if (tested && dueTests(tested).length > 0) await this.test(request.table);
  }

  async #find(id: string): Promise<JobRecord> {
    const record = await this.#records.get(id);
    if (record && this.#resolver.owns(record.user)) return record;
    throw new SiltError(
      'not_found',
      `There is no job ${shown(id)}. A job that has ended is kept for a week, or until the next PURGE.`,
    );
  }

  /** Starting a run twice is harmless, and mends a caller's death between the record and the start. */
  async #submit(job: NewJob, keeps?: (ended: JobRecord) => boolean): Promise<JobState> {
    const record = await this.#records.open(job, keeps);
    if (record.status !== 'running') return this.get(record.id);
    if (!this.#startJob) void this.#pool.run(record);
    await this.#startJob?.(record).catch(async (cause: unknown) => {
      if (record.run === job.run) await this.worker.cancel(record);
      throw new SiltError(
        'commit_unknown',
        `The job ${record.id} may not have started. ${messageOf(cause)}`,
        { cause },
      );
    });
    return stateOf(record);
  }
}
