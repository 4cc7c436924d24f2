import type { Table as ArrowTable } from 'apache-arrow';
import { failureText } from '../automation/run-tests.ts';
import { readSchedule } from '../automation/schedules.ts';
import { messageOf } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import { identifier } from '../base/quote.ts';
import type { Runtime } from '../base/runtime.ts';
import { Catalog } from '../catalog/catalog.ts';
import { Resolver } from '../catalog/resolver.ts';
import { parseTableName } from '../catalog/names.ts';
import { searchTables, type TableEntry } from '../catalog/search.ts';
import { Engine } from '../engine/engine.ts';
import type { ResultFormat } from '../formats/output/result-file.ts';
import type { Row } from '../engine/values.ts';
import { type Listing, readRows } from '../formats/output/result.ts';
import type { Imported, ImportOptions } from '../ingest/import/import.ts';
import { ranHere } from '../jobs/job.ts';
import { lockedLogStore } from '../log/locked-log-store.ts';
import { directLogStore } from '../log/log-store.ts';
import { runScript } from '../sql/connection/run-script.ts';
import { type WithStats, type Sink, sinkListing } from '../sql/run.ts';
import type { LakeStorage } from '../storage/lake-storage.ts';
import { checkTable } from '../table/check/check.ts';
import { type Automation, mustExist, type Services, type TestFailure } from '../table/table.ts';
import { afterCommit, AfterCommitQueue } from './after-commit.ts';
import type { Connection, TransactionCalls } from './connections/connection.ts';
import { LakeConnections } from './connections/lake-connections.ts';
import { LakeDefinitions } from './lake-definitions.ts';
import { LakeFiles } from './lake-files.ts';
import { type JobParts, LakeJobs } from './jobs/lake-jobs.ts';
import { LakeMaintenance } from './lake-maintenance.ts';
import { LakePipelines } from './lake-pipelines.ts';
import { LakeSharing } from './lake-sharing.ts';
import { LakeTests } from './lake-tests.ts';
import { LakeStatus } from './status/lake-status.ts';
import { LakeTable } from './table/lake-table.ts';
import { OutsideReaders } from './outside-readers.ts';
import {
  arrowOf,
  type CallOptions,
  fileSink,
  type FormattedResult,
  limited,
  type Result,
} from './results.ts';
import { admitScript, type SqlOptions } from './script.ts';
import { Transfers } from './transfers.ts';
import { finishRename } from '../sql/ddl/rename/steps.ts';

export interface LakeParts extends JobParts {
  stores: LakeStorage;
  runtime: Runtime;
  limits: Limits;
  scratchFolder: string;
  /** A derived table could not follow its sources. By default that is a warning. */
  onRefreshFailure?: (table: string, error: unknown) => void;
  /** A data test failed, or could not run. By default a new failure is a warning. */
  onTestFailure?: (failure: TestFailure) => void;
  /** A version was won by a writer that does not use the lock table. */
  onUnlockedWriter?: (table: string) => void;
  /** An event calls `afterCommit`, so a writer leaves that work alone. */
  hasCommitEvents?: boolean;
  userName?: string;
  gluePrefix?: string;
}

export interface CheckedTable {
  table: string;
  faults: string[];
}

export class Lake {
  readonly files: LakeFiles;
  readonly definitions: LakeDefinitions;
  readonly jobs: LakeJobs;
  readonly connections: LakeConnections;
  readonly pipelines: LakePipelines;
  readonly maintenance: LakeMaintenance;
  readonly tests: LakeTests;
  readonly status: LakeStatus;
  readonly outside: OutsideReaders;
  readonly transfers: Transfers;
  readonly sharing: LakeSharing;
  readonly limits: Limits;
  readonly #onWarning: LakeParts['onWarning'];
  readonly #engine: Engine;
  readonly #resolver: Resolver;
  readonly #afterCommit: AfterCommitQueue;

  constructor(parts: LakeParts) {
    const { stores, runtime, limits, scratchFolder, onWarning, hasCommitEvents, userName } = parts;
    const { tables, lock } = stores;
    const {
      onUnlockedWriter = (table) => onWarning(`${table} has a writer that does not use the lock table.`),
    } = parts;
    this.limits = limits;
    this.#onWarning = onWarning;
    this.#engine = new Engine({ runtime, limits, scratchFolder, tablesFolder: tables.folder });
    this.#afterCommit = new AfterCommitQueue(onWarning);
    const services: Services = {
      engine: this.#engine,
      runtime,
      limits,
      userName,
      gluePrefix: parts.gluePrefix,
      logStore: lock ? lockedLogStore({ lock, runtime, onUnlockedWriter }) : directLogStore(runtime),
      automation: this.#automation(parts),
      // Only the lake's own bucket sends events.
      onCommit: (table, version) => {
        if (hasCommitEvents && table.location === undefined) return;
        this.#afterCommit.add(table, version);
        this.pipelines.add(table);
        this.tests.add(table, version);
      },
    };
    this.#resolver = new Resolver(new Catalog(stores, runtime), services, {
      tables: new WeakMap(),
      finishRename,
    });
    this.files = new LakeFiles(this.#resolver, (delivery) => this.jobs.split(delivery));
    this.transfers = new Transfers(this.#resolver, this.files);
    this.sharing = new LakeSharing(this.#resolver, this.transfers);
    this.jobs = new LakeJobs(this.#resolver, parts);
    this.connections = new LakeConnections(this.#resolver, this.jobs);
    this.maintenance = new LakeMaintenance(this.#resolver);
    this.status = new LakeStatus(this.#resolver, this.jobs, this.maintenance);
    this.pipelines = new LakePipelines(this.#resolver, {
      onRefreshFailure:
        parts.onRefreshFailure ??
        ((table, error) => onWarning(`${table} was not refreshed: ${messageOf(error)}`)),
      handOver:
        parts.startJob &&
        ((table) => this.jobs.sql('json', `REFRESH ${table.split('.').map(identifier).join('.')}`)),
    });
    this.tests = new LakeTests(this.#resolver, {
      onWarning,
      handOver: parts.startJob && ((table) => this.jobs.test(table)),
    });
    this.definitions = new LakeDefinitions(this.#resolver, this.pipelines);
    this.outside = new OutsideReaders(this.#resolver);
  }

  /** `name` is `table` or `schema.table`. */
  table(name: string): LakeTable {
    return new LakeTable(this.#resolver, parseTableName(name));
  }

  /** Lists the tables whose name, columns or comments hold `search`. */
  tables(search?: string): Promise<Listing<TableEntry>> {
    return searchTables(this.#resolver, search);
  }

  /** Runs one or more statements, and returns the last result. */
  sql<R = Row>(sql: string, options: SqlOptions = {}): Promise<Result<R>> {
    return this.#run(sql, options, readRows) as Promise<Result<R>>;
  }

  async arrow(sql: string, options: SqlOptions = {}): Promise<ArrowTable> {
    return arrowOf(await this.sqlAs('arrow', sql, options));
  }

  /** Gives the same rows as bytes in a format, for results that are too large to hold. */
  sqlAs(format: ResultFormat, sql: string, options: SqlOptions = {}): Promise<FormattedResult> {
    return this.#run(sql, options, fileSink(this.#engine, format));
  }

  /** Opens a connection, on which USE, temporary names and a transaction last from one call to the next. */
  connect(options: Pick<CallOptions, 'userName'> = {}): Connection {
    return this.connections.connect(options);
  }

  /** Runs `work` in a transaction, and again after a conflict. If it throws, nothing is committed. */
  async transaction<T>(
    work: (calls: TransactionCalls) => Promise<T>,
    options: Pick<CallOptions, 'userName'> = {},
  ): Promise<T> {
    const connection = this.connect(options);
    return connection.transaction(work).finally(() => connection.close());
  }

  /** Writes any listing, such as history or receipts, as bytes. */
  listAs(format: ResultFormat, listing: Listing<object>): Promise<FormattedResult> {
    return sinkListing(this.#resolver, listing, fileSink(this.#engine, format));
  }

  /** Copies a PostgreSQL or MySQL table or query from one snapshot, in one commit. */
  async import(url: string, options: ImportOptions): Promise<Imported> {
    const { importTable } = await import('../ingest/import/import.ts');
    return importTable(await this.#resolver.forRequest(options).resolve(options.into, 'write'), url, options);
  }

  /** Verifies the log and files of one table, or of all. */
  async check(name?: string, { signal }: CallOptions = {}): Promise<CheckedTable[]> {
    const tables =
      name === undefined ? await this.#resolver.all() : [await this.#resolver.resolve(name, 'read')];
    const checked: CheckedTable[] = [];
    for (const table of tables) {
      const faults = await checkTable(table, signal);
      if (faults.length > 0 || (await table.log.latest())) checked.push({ table: table.name, faults });
      else if (name !== undefined) mustExist(table, undefined);
    }
    return checked;
  }

  /** Does what is due after a commit, anyone's, to the table in `<schema>/<table>/`. True if it wrote a checkpoint. */
  async afterCommit(folders: { schema: string; table: string }, version: number): Promise<boolean> {
    const table = await this.#resolver.resolve({ folders }, 'maintain');
    await this.pipelines.follow([table]);
    return afterCommit(table, version, this.#onWarning).finally(() => this.tests.follow(table, version));
  }

  /** Finishes any refresh, checkpoint, compaction or test that is due, and clears the scratch disk. */
  async close(): Promise<void> {
    await this.connections.closeAll();
    await this.jobs.close();
    await this.pipelines.settled();
    await this.#afterCommit.drain();
    await this.pipelines.settled();
    await this.tests.settled();
    await this.#engine.close();
  }

  #automation({ startJob, onWarning, onTestFailure }: LakeParts): Automation {
    // The definition is stored by then, so its statement must not seem to have failed. A periodic check makes up for it.
    const warn = (error: unknown): void =>
      onWarning(`The first run of a new schedule or test may be late: ${messageOf(error)}`);
    return {
      runSchedule: (name, options) => this.jobs.scheduler.runNow(name, options),
      onScheduleCreated: (name) =>
        readSchedule(this.#resolver, name)
          .then((schedule) => this.jobs.scheduler.setTimer(schedule))
          .catch(warn),
      onTestCreated: async ({ table, latest }) => {
        if (startJob) await this.jobs.test(table.name).catch(warn);
        else this.tests.add(await this.#resolver.resolve(table.name, 'read'), latest.version);
      },
      onTestFailure:
        onTestFailure ??
        ((failure) => {
          if (failure.isNews) onWarning(`${failureText(failure)} silt test says more.`);
        }),
    };
  }

  async #run<T>(sql: string, options: SqlOptions, sink: Sink<T>): Promise<WithStats<T>> {
    const { statements, request } = await admitScript(this.#resolver, sql, options);
    return ranHere(
      await runScript(this.#resolver, statements, { ...options, request }, limited(sink, options.limit)),
    );
  }
}
