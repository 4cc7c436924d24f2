// Finds what needs a person's attention. A new kind of problem is one more entry in TABLE_CHECKS, or in `problems`.
import { compareText } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { messageOf } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Listing } from '../../formats/output/result.ts';
import { type LateFeed, lateFeedOf } from '../../ingest/landing/late-feed.ts';
import { receiptsOf } from '../../ingest/load/receipt-view.ts';
import { IndexedReceipts } from '../../ingest/receipt-index/indexed-receipts.ts';
import { readRouter } from '../../ingest/routing/routes.ts';
import { PURGED, purgedAt } from '../../log/horizon.ts';
import { hasLogToCut, isPurgeUnfinished } from '../../maintenance/purge/leftovers.ts';
import { derivationOf } from '../../pipelines/derivation.ts';
import { failureOf } from '../../pipelines/failures.ts';
import { readRegistry } from '../../sharing/registry.ts';
import { isUnreadableDocument } from '../../storage/document.ts';
import { latestOf, type Table } from '../../table/table.ts';
import { failedSchedules, failedTests } from './automation-problems.ts';
import { erasedFilesOf } from './erased-files.ts';
import type { Problem } from './problem.ts';
import type { LakeJobs } from '../jobs/lake-jobs.ts';
import type { LakeIceberg } from '../lake-iceberg.ts';
import type { LakeMaintenance } from '../lake-maintenance.ts';
import { HIDDEN_FAILURE, mayKnowQuery } from '../../pipelines/disclosure.ts';
import { visibleEntries } from '../../catalog/rights/namesakes.ts';

function tableProblem(
  kind: Problem['kind'],
  { name }: Table,
  detail: string,
  since?: string | number,
): Problem {
  const sinceText = typeof since === 'number' ? new Date(since).toISOString() : since;
  return { kind, subject: name, table: name, since: sinceText ?? null, detail };
}

function unreadable(table: Table, error: unknown): Problem {
  return tableProblem('unreadable_table', table, messageOf(error));
}

/** Finds all that a table's receipts show, so that they are read only once. */
async function fileProblems(table: Table, resolver: Resolver): Promise<Problem[]> {
  const { name } = table;
  const index = await IndexedReceipts.open(table, 'attention');
  const { latest } = index;
  const found = await index.needingAttention();
  const damage = found.flatMap(({ fault }) => (fault ? unreadable(table, fault) : []));
  const stored = found.flatMap(({ receipt }) => receipt ?? []);
  const isVisible = await visibleEntries(resolver.user, table);
  const receipts = stored.map((receipt) => ({ ...receipt, entries: receipt.entries.filter(isVisible) }));
  const rejected = receipts
    .flatMap(({ entries }) => entries)
    .flatMap((entry) => receiptsOf(name, entry, latest))
    .filter(({ status }) => status === 'rejected')
    .toSorted((a, b) => compareText(a.at, b.at) || compareText(a.file, b.file))
    .map(({ file, at, error }): Problem => ({
      ...tableProblem('rejected_file', table, error ?? '', at),
      subject: file,
    }));
  const erased = (await erasedFilesOf(table, resolver.storage, receipts)).map(({ path, url }): Problem => {
    const detail = `${url} holds rows that PURGE erased from ${name}. Delete it, with any old versions of the object.`;
    return { ...tableProblem('erased_rows', table, detail), subject: path };
  });
  return [...rejected, ...erased, ...damage];
}

async function unfinishedPurge(table: Table): Promise<Problem[]> {
  const { name } = table;
  const latest = await latestOf(table);
  if (!latest || purgedAt(latest) <= 0) return [];
  if (!(await isPurgeUnfinished(table, latest)) && !(await hasLogToCut(latest))) return [];
  const detail = `${name} still has files from before its PURGE of version ${purgedAt(latest)}, and they may hold the erased rows. Unless that PURGE is still running, run it again.`;
  return [tableProblem('unfinished_purge', table, detail, latest.txns.get(PURGED)?.lastUpdated)];
}

async function lateFeed(table: Table): Promise<Problem[]> {
  const late = await lateFeedOf(table);
  return late ? [tableProblem('late_feed', table, late.message, late.dueMs)] : [];
}

async function failedRefresh(table: Table, resolver: Resolver): Promise<Problem[]> {
  const latest = await latestOf(table);
  const failure = latest && derivationOf(latest) && (await failureOf({ table, latest }));
  if (!failure) return [];
  const isOpen = await mayKnowQuery(resolver, { table, latest });
  const detail = isOpen ? `${failure.message} Try it again with REFRESH ${table.name}.` : HIDDEN_FAILURE;
  return [tableProblem('failed_refresh', table, detail, failure.at)];
}

async function unpublished(table: Table, _: Resolver, iceberg: LakeIceberg): Promise<Problem[]> {
  const fault = await iceberg.faultOf(table);
  return fault === undefined ? [] : [tableProblem('unpublished_table', table, fault)];
}

const TABLE_CHECKS: ((table: Table, resolver: Resolver, iceberg: LakeIceberg) => Promise<Problem[]>)[] = [
  fileProblems,
  unfinishedPurge,
  failedRefresh,
  lateFeed,
  unpublished,
];

/** One check's failure stops no other. A damaged log fails them all alike, and is reported once. */
async function problemsOf(table: Table, resolver: Resolver, iceberg: LakeIceberg): Promise<Problem[]> {
  const problems: Problem[] = [];
  for (const check of TABLE_CHECKS)
    problems.push(
      ...(await check(table, resolver, iceberg).catch((error: unknown) => [unreadable(table, error)])),
    );
  return [...new Map(problems.map((problem) => [JSON.stringify(problem), problem])).values()];
}

export function problemListing(rows: readonly Problem[]): Listing<Problem> {
  return {
    columns: { kind: 'string', subject: 'string', table: 'string', since: 'timestamp', detail: 'string' },
    rows,
  };
}

export class LakeStatus {
  readonly #resolver: Resolver;
  readonly #jobs: LakeJobs;
  readonly #maintenance: LakeMaintenance;
  readonly #iceberg: LakeIceberg;

  constructor(resolver: Resolver, jobs: LakeJobs, maintenance: LakeMaintenance, iceberg: LakeIceberg) {
    this.#resolver = resolver;
    this.#jobs = jobs;
    this.#maintenance = maintenance;
    this.#iceberg = iceberg;
  }

  async problems(): Promise<Problem[]> {
    const problems: Problem[] = [];
    const resolver = this.#resolver.forRequest({});
    for (const table of await resolver.all())
      problems.push(...(await problemsOf(table, resolver, this.#iceberg)));
    // A damaged log is met again in the search for tests.
    const reported = new Set(problems.map(({ detail }) => detail));
    return [
      ...problems,
      ...(await failedTests(this.#resolver)).filter(({ detail }) => !reported.has(detail)),
      ...(await failedSchedules(this.#resolver)),
      ...(await this.#failedJobs()),
      ...(await this.#failedMaintenance()),
      ...(this.#resolver.user ? [] : await this.#unreadableSettings()),
    ];
  }

  /** A table that cannot be read holds up no other; `onFault` hears of it. */
  async lateFeeds(onFault: (table: string, error: unknown) => void): Promise<LateFeed[]> {
    // The listing has just read the logs of the lake's own tables, and most expect no file.
    const mayExpect = ({ location, log: { held } }: Table): boolean =>
      location !== undefined || !held || 'silt.ingest.expectEvery' in held.metadata.configuration;
    const found = await inParallel((await this.#resolver.all()).filter(mayExpect), (table) =>
      lateFeedOf(table).catch((error: unknown) => onFault(table.name, error)),
    );
    return found.filter((late) => late !== undefined);
  }

  async #unreadableSettings(): Promise<Problem[]> {
    const problems: Problem[] = [];
    for (const [subject, read] of Object.entries({ routes: readRouter, shares: readRegistry })) {
      await read(this.#resolver).catch((error: unknown) => {
        if (!isUnreadableDocument(error)) throw error;
        problems.push({
          kind: 'unreadable_settings',
          subject,
          table: null,
          since: null,
          detail: error.message,
        });
      });
    }
    return problems;
  }

  async #failedMaintenance(): Promise<Problem[]> {
    return (await this.#maintenance.failures()).map(({ table, at, action, reason }) => ({
      kind: 'failed_maintenance',
      subject: action,
      table,
      since: at,
      detail: `The last ${action} of ${table} failed: ${reason} Try it again with silt maintain ${table}.`,
    }));
  }

  async #failedJobs(): Promise<Problem[]> {
    return (await this.#jobs.list())
      .filter(
        ({ status, schedule, isDismissed }) => status === 'failed' && schedule === undefined && !isDismissed,
      )
      .map(({ id, summary, updatedAt, error }) => ({
        kind: 'failed_job',
        subject: id,
        table: null,
        since: updatedAt,
        detail: `${summary} failed: ${error?.detail} Clear it with silt jobs ${id} --dismiss.`,
      }));
  }
}
