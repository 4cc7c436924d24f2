import type { Table as ArrowTable } from 'apache-arrow';
import { messageOf } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import { identifier } from '../base/quote.ts';
import { Catalog } from '../catalog/catalog.ts';
import { Resolver } from '../catalog/resolver.ts';
import { parseTableName } from '../catalog/names.ts';
import { searchTables, type TableEntry } from '../catalog/search.ts';
import { Engine } from '../engine/engine.ts';
import type { ResultFormat } from '../formats/output/result-file.ts';
import type { Row } from '../engine/values.ts';
import { type Listing, readRows } from '../formats/output/result.ts';
import { withDivertedNote } from '../ingest/routing/renamed.ts';
import type { Imported, ImportOptions } from '../ingest/import/import.ts';
import { ranHere } from '../jobs/job.ts';
import { lockedLogStore } from '../log/locked-log-store.ts';
import { directLogStore } from '../log/log-store.ts';
import { runScript } from '../sql/connection/run-script.ts';
import { type WithStats, type Sink, sinkListing } from '../sql/run.ts';
import { checkTable } from '../table/check/check.ts';
import { mustExist, type Services } from '../table/table.ts';
import { afterCommit, AfterCommitQueue } from './after-commit.ts';
import { runInAthena } from './athena.ts';
import { automationOf } from './automation.ts';
import type { Connection, TransactionCalls } from './connections/connection.ts';
import { LakeConnections } from './connections/lake-connections.ts';
import { LakeDefinitions } from './lake-definitions.ts';
import { LakeFiles } from './lake-files.ts';
import { LakeIceberg } from './lake-iceberg.ts';
import { LakeJobs } from './jobs/lake-jobs.ts';
import { LakeMaintenance } from './lake-maintenance.ts';
import type { LakeParts } from './lake-parts.ts';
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
import type { User } from '../catalog/rights/users.ts';
import * as rules from './rights/member-rules.ts';
import { restrict } from './rights/restrict.ts';
import { userNamed, userWithArn, userWithToken } from './rights/sign-in.ts';
import { AuditTrail } from '../catalog/audit/trail.ts';
import { LakeAudit } from './rights/lake-audit.ts';

export interface CheckedTable {
  table: string;
  faults: string[];
}

const AUDIT_DELAY_MS = 200;

export class Lake {
  /** Every call has this user's rights. With none, it has the owner's. */
  readonly user: User | undefined;
  readonly files: LakeFiles;
  readonly definitions: LakeDefinitions;
  readonly jobs: LakeJobs;
  readonly connections: LakeConnections;
  readonly pipelines: LakePipelines;
  readonly maintenance: LakeMaintenance;
  readonly tests: LakeTests;
  readonly status: LakeStatus;
  readonly audit: LakeAudit;
  readonly outside: OutsideReaders;
  readonly transfers: Transfers;
  readonly sharing: LakeSharing;
  readonly iceberg: LakeIceberg;
  readonly limits: Limits;
  readonly #parts: LakeParts;
  readonly #onWarning: LakeParts['onWarning'];
  readonly #engine: Engine;
  readonly #resolver: Resolver;
  readonly #afterCommit: AfterCommitQueue;

  /** With `acting`, it is a user's view of the owner's lake, whose engine, caches and background work it shares. */
  constructor(parts: LakeParts, acting?: { owner: Lake; user: User }) {
    const { stores, runtime, limits, scratchFolder, onWarning, hasCommitEvents, userName } = parts;
    const { tables, lock } = stores;
    const {
      onUnlockedWriter = (table) => onWarning(`${table} has a writer that does not use the lock table.`),
    } = parts;
    this.limits = limits;
    this.#onWarning = onWarning;
    this.#parts = parts;
    this.user = acting?.user;
    if (acting) {
      const { owner, user } = acting;
      const resolver = owner.#resolver.actingAs(user);
      this.#resolver = resolver;
      this.#engine = owner.#engine;
      this.#afterCommit = owner.#afterCommit;
      this.audit = restrict(new LakeAudit(resolver), 'lake.audit', rules.AUDIT_RULES, resolver);
      this.iceberg = restrict(
        new LakeIceberg(resolver, hasCommitEvents),
        'lake.iceberg',
        rules.ICEBERG_RULES,
        resolver,
      );
      this.definitions = owner.definitions;
      this.sharing = owner.sharing;
      this.outside = owner.outside;
      const files = new LakeFiles(resolver, (load) => owner.jobs.split(load));
      this.files = restrict(files, 'lake.files', rules.FILE_RULES, resolver);
      const transfers = new Transfers(resolver, owner.files, owner.transfers.links);
      this.transfers = restrict(transfers, 'lake.transfers', rules.TRANSFER_RULES, resolver);
      this.jobs = restrict(new LakeJobs(resolver, parts, owner.jobs), 'lake.jobs', rules.JOB_RULES, resolver);
      const connections = new LakeConnections(resolver, this.jobs, owner.connections);
      this.connections = restrict(connections, 'lake.connections', rules.CONNECTION_RULES, resolver);
      this.maintenance = restrict(
        new LakeMaintenance(resolver, onWarning),
        'lake.maintenance',
        rules.MAINTENANCE_RULES,
        resolver,
      );
      const status = new LakeStatus(resolver.unaudited(), this.jobs, this.maintenance, owner.iceberg);
      this.status = restrict(status, 'lake.status', rules.STATUS_RULES, resolver);
      const pipelines = new LakePipelines(resolver.unaudited(), { onRefreshFailure: () => undefined });
      this.pipelines = restrict(pipelines, 'lake.pipelines', rules.PIPELINE_RULES, resolver);
      this.tests = restrict(new LakeTests(resolver, { onWarning }), 'lake.tests', rules.TEST_RULES, resolver);
      return;
    }
    this.#engine = new Engine({ runtime, limits, scratchFolder, tablesFolder: tables.folder });
    this.#afterCommit = new AfterCommitQueue(onWarning);
    const services: Services = {
      engine: this.#engine,
      runtime,
      limits,
      userName,
      gluePrefix: parts.gluePrefix,
      athenaWorkGroup: parts.athenaWorkGroup,
      logStore: lock ? lockedLogStore({ lock, runtime, onUnlockedWriter }) : directLogStore(runtime),
      automation: automationOf(parts, () => ({
        resolver: this.#resolver,
        jobs: this.jobs,
        tests: this.tests,
      })),
      audit: new AuditTrail(stores.audit, runtime, parts.auditDelayMs ?? AUDIT_DELAY_MS, onWarning),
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
    this.files = new LakeFiles(this.#resolver, (load) => this.jobs.split(load));
    this.transfers = new Transfers(this.#resolver, this.files);
    this.sharing = new LakeSharing(this.#resolver, this.transfers);
    this.jobs = new LakeJobs(this.#resolver, parts);
    this.connections = new LakeConnections(this.#resolver, this.jobs);
    this.maintenance = new LakeMaintenance(this.#resolver, onWarning);
    this.iceberg = new LakeIceberg(this.#resolver, hasCommitEvents);
    this.status = new LakeStatus(this.#resolver, this.jobs, this.maintenance, this.iceberg);
    this.pipelines = new LakePipelines(this.#resolver, {
      onRefreshFailure:
        parts.onRefreshFailure ??
        ((table, error) => onWarning(`${table} was not refreshed: ${messageOf(error)}`)),
      handOver:
        parts.startJob &&
        ((table, joinsRunning) =>
          this.jobs.sql('json', `REFRESH ${table.split('.').map(identifier).join('.')}`, { joinsRunning })),
    });
    this.tests = new LakeTests(this.#resolver, {
      onWarning,
      handOver: parts.startJob && ((table) => this.jobs.test(table)),
    });
    this.definitions = new LakeDefinitions(this.#resolver, this.pipelines);
    this.outside = new OutsideReaders(this.#resolver);
    this.audit = new LakeAudit(this.#resolver);
  }

  /** Gives this lake as the user of this name has it. Each call has the rights that the user has at that time. */
  async as(user: string): Promise<Lake> {
    return this.#actingAs(await userNamed(this.#resolver, user));
  }

  /** Does the same for the user who has this token, and throws `unauthorized` if no one has. */
  async authenticate(token: string): Promise<Lake> {
    return this.#actingAs(await userWithToken(this.#resolver, token));
  }

  /** Does the same for the user who is this IAM role, role session or IAM user. An unknown one has no rights. */
  async asPrincipal(arn: string): Promise<Lake> {
    return this.#actingAs(await userWithArn(this.#resolver, arn));
  }

  /** `name` is `table` or `schema.table`. */
  table(name: string): LakeTable {
    const table = new LakeTable(this.#resolver, parseTableName(name));
    return this.user ? restrict(table, 'table', rules.TABLE_RULES, this.#resolver) : table;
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
    const resolver = this.#resolver.forRequest(options);
    if (this.user) await resolver.resolve(options.into, 'append');
    const table = await resolver.resolve(options.into, 'write');
    const { note, ...imported } = await withDivertedNote(resolver, table, () =>
      importTable(table, url, options),
    );
    return note === undefined ? imported : { ...imported, notes: [...imported.notes, note] };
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

  /** Does what is due after anyone's commits, from `first` to `version`, to the table in `<schema>/<table>/`. True if it wrote a checkpoint. */
  async afterCommit(
    folders: { schema: string; table: string },
    version: number,
    first = version,
  ): Promise<boolean> {
    const table = await this.#resolver.resolve({ folders }, 'maintain');
    // All that follows goes by this one look at the log.
    if ((table.log.held?.version ?? -1) < version) await table.log.latest();
    await this.pipelines.follow([table]);
    return afterCommit(table, version, this.#onWarning, first).finally(() =>
      this.tests.follow(table, version),
    );
  }

  /** Finishes any refresh, checkpoint, compaction or test that this process's commits set off, and stores the audit trail. */
  async settled(): Promise<void> {
    await this.pipelines.settled();
    await this.#afterCommit.drain();
    await this.pipelines.settled();
    await this.tests.settled();
    await this.audit.flush();
  }

  /** Finishes the work in the background, and clears the scratch disk. A user's lake closes only its connections. */
  async close(): Promise<void> {
    await this.connections.closeAll();
    if (this.user) return;
    await this.jobs.close();
    await this.settled();
    await this.#engine.close();
  }

  #actingAs(user: User): Lake {
    return restrict(
      new Lake(this.#parts, { owner: this, user }),
      'lake',
      rules.LAKE_RULES,
      this.#resolver.actingAs(user),
    );
  }

  async #run<T>(sql: string, options: SqlOptions, sink: Sink<T>): Promise<WithStats<T>> {
    if (options.engine === 'athena')
      return runInAthena(this.#resolver, sql, options, limited(sink, options.limit));
    const { statements, request } = await admitScript(this.#resolver, sql, options);
    return ranHere(
      await runScript(this.#resolver, statements, { ...options, request }, limited(sink, options.limit)),
    );
  }
}
