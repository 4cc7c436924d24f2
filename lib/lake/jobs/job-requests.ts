// What a stored job can be asked to do.
import { testsOf } from '../../automation/data-tests.ts';
import { runDueTests } from '../../automation/run-tests.ts';
import { beginRun } from '../../automation/schedule-history.ts';
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { type Backfill, Backfiller } from '../../ingest/landing/catch-up/backfill.ts';
import type { Delivery, LargeLoad } from '../../ingest/landing/delivery.ts';
import { dispatchNow } from '../../ingest/landing/dispatch.ts';
import type { FileReceipt } from '../../ingest/load/receipt-view.ts';
import { readRouter } from '../../ingest/routing/routes.ts';
import { CHECK_WIDENING, EDIT_FOR_LOAD } from '../../ingest/split/large-edit.ts';
import { UPSERT_ROUNDS } from '../../ingest/split/large-upsert.ts';
import { LoadJob } from '../../ingest/split/load-job.ts';
import { SplitFile } from '../../ingest/split/split-file.ts';
import { PieceWork, type SplitRequest } from '../../ingest/split/split-tasks.ts';
import { HANDED_OVER, type JobKind, type JobOptions, type OrHandedOver } from '../../jobs/job.ts';
import { isQueryJob, type JobRecord, type JobRecords } from '../../jobs/records.ts';
import type { Pass } from '../../jobs/worker-parts.ts';
import { OPTIMIZE } from '../../maintenance/optimize/job.ts';
import { PURGE_FILES } from '../../maintenance/purge/rounds.ts';
import type { MaintenanceStep } from '../../maintenance/record.ts';
import { VACUUM } from '../../maintenance/vacuum/vacuum.ts';
import { FILL } from '../../pipelines/fill-job.ts';
import { QUERY } from '../../query/split/query-job.ts';
import { REPLACE_WHERE } from '../../query/split/replace-job.ts';
import { WRITE_QUERY } from '../../query/split/write-job.ts';
import type { ApplyOptions } from '../../sql/definitions/apply.ts';
import type { DefinitionFiles } from '../../sql/definitions/files.ts';
import { prefixed } from '../../storage/prefixed.ts';
import { EDIT_ROWS } from '../../table/rows/job.ts';
import { DEEP_CLONE } from '../../table/versions/deep-clone.ts';
import { onlyReading } from '../script.ts';
import { maintain } from '../lake-maintenance.ts';
import { type AthenaJobRequest, performAthena } from './athena-job.ts';
import { performScript, type SqlRequest, type StoredRows } from './sql-job.ts';
import { RenameCopier } from '../../sql/ddl/rename/rename.ts';

export type ApplyRequest = { files: DefinitionFiles } & Pick<
  ApplyOptions,
  'name' | 'variables' | 'allowLoss'
>;
export type Request =
  | SqlRequest
  | AthenaJobRequest
  | { kind: 'maintain'; table: string }
  | ({ kind: 'apply' } & ApplyRequest)
  | { kind: 'test'; table: string }
  | ({ kind: 'backfill' } & Backfill)
  | { kind: 'load'; deliveries: SplitRequest[] }
  | { kind: 'split'; delivery: SplitRequest };
export type JobAnswer = { rows: StoredRows } | { value: unknown };

export class JobRequests {
  /** Every kind of job is listed, so that any process can run the tasks of a stored plan. */
  readonly kinds: JobKind[];
  readonly #resolver: Resolver;
  readonly #records: JobRecords;
  readonly #backfiller: Backfiller;
  readonly #pieces: PieceWork;

  constructor(
    resolver: Resolver,
    records: JobRecords,
    split: (load: LargeLoad, source?: string) => Promise<string>,
  ) {
    const { landing, quarantine } = resolver.storage;
    this.#resolver = resolver;
    this.#records = records;
    this.#backfiller = new Backfiller(resolver, landing, (source) => ({
      quarantine,
      splitLater: (load) => split(load, source),
    }));
    this.#pieces = new PieceWork(async (job, { file, object, source }) => ({
      name: file,
      object,
      store: source === undefined ? landing : await resolver.storage.elsewhere(source),
      shelf: prefixed(records.work(job), 'shelf/'),
    }));
    this.kinds = [
      DEEP_CLONE,
      new RenameCopier(resolver),
      OPTIMIZE,
      VACUUM,
      PURGE_FILES,
      EDIT_ROWS,
      QUERY,
      WRITE_QUERY,
      REPLACE_WHERE,
      CHECK_WIDENING,
      EDIT_FOR_LOAD,
      ...UPSERT_ROUNDS,
      FILL,
      this.#backfiller,
      this.#pieces,
    ];
  }

  async perform(record: JobRecord, pass: Pass): Promise<OrHandedOver<JobAnswer>> {
    const request = record.request as Request;
    if (isQueryJob(record) && request.kind !== 'sql') throw onlyReading();
    if (request.kind === 'sql') {
      if (!(await beginRun(this.#resolver, this.#records, record)))
        return { value: 'Nothing ran: the schedule has changed, or another run came first.' };
      const rows = await performScript(this.#resolver, this.#records, record, pass);
      return rows === HANDED_OVER ? rows : { rows };
    }
    if (request.kind === 'athena')
      return { rows: await performAthena(this.#resolver, this.#records, record, pass.signal) };
    const options = { driver: pass.driver, signal: pass.signal, userName: record.userName };
    const value = await this.#valueOf(record, request, options);
    return value === HANDED_OVER ? HANDED_OVER : { value };
  }

  #valueOf(
    job: JobRecord,
    request: Exclude<Request, SqlRequest | AthenaJobRequest>,
    options: JobOptions,
  ): Promise<OrHandedOver<object>> {
    switch (request.kind) {
      case 'backfill':
        return this.#backfiller.run(request, options);
      case 'split':
        return this.#load(job, [request.delivery], options, true);
      case 'load':
        return this.#load(job, request.deliveries, options, false);
      case 'apply':
        return this.#apply(request, options);
      case 'maintain':
        return this.#maintain(request.table, options);
      case 'test':
        return this.#test(request.table, options);
    }
  }

  async #test(name: string, { signal }: JobOptions): Promise<object> {
    const tested = await testsOf(this.#resolver, await this.#resolver.resolve(name, 'read'));
    if (tested) await runDueTests(this.#resolver, tested, signal);
    return {};
  }

  async #apply({ files, ...settings }: ApplyRequest, { signal, userName }: JobOptions): Promise<object> {
    const { applyFiles } = await import('../../sql/definitions/apply.ts');
    return applyFiles(this.#resolver.forRequest({ userName }), files, { ...settings, signal });
  }

  async #maintain(table: string, options: JobOptions): Promise<OrHandedOver<MaintenanceStep[]>> {
    const steps = await maintain(this.#resolver, table, { ...options, isScheduled: true });
    if (steps === HANDED_OVER) return steps;
    const failed = steps.filter(({ outcome }) => outcome === 'failed');
    if (failed.length > 0)
      throw new SiltError('job_failed', failed.map(({ action, reason }) => `${action}: ${reason}`).join(' '));
    // No event tells of another engine's commit to a registered table.
    await this.#test(table, options);
    return steps;
  }

  /** A rejection is a receipt, but no one is waiting for it, so it fails the job too. */
  async #load(
    record: JobRecord,
    requests: SplitRequest[],
    options: JobOptions,
    isSplit: boolean,
  ): Promise<OrHandedOver<FileReceipt[]>> {
    const run = { id: record.id, run: record.run };
    const deliveries = await inParallel(
      requests,
      async (request): Promise<Delivery & { split?: SplitFile }> => {
        const file = await this.#pieces.open(run, request);
        const split = isSplit ? new SplitFile(this.#pieces, file, run, request, options) : undefined;
        return { ...request, store: file.store, split };
      },
    );
    const job = new LoadJob(record, options, this.#records.answers(record));
    const loading = { job, signal: options.signal, quarantine: this.#resolver.storage.quarantine };
    const receipts = await dispatchNow(this.#resolver, await readRouter(this.#resolver), deliveries, loading);
    if (job.isHandedOver || deliveries[0]?.split?.isHandedOver) return HANDED_OVER;
    const rejected = receipts.find(({ status }) => status === 'rejected');
    if (rejected) throw new SiltError('bad_file', rejected.error ?? '');
    return receipts;
  }
}
