// A stored plan that holds rows of a table has a ledger, through which a purge can stop the plan and find its files.
//
// Each log entry of the plan is written in the ledger before it is sent, and a closed ledger takes no more. So whoever
// has closed it knows every commit that may name the plan's files. A ledger that is gone counts as closed.
import { toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import type { Runtime } from '../base/runtime.ts';
import type { PendingCommit } from '../log/commit-guard.ts';
import { StoredDocument } from '../storage/document.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { prefixed } from '../storage/prefixed.ts';

/** It holds no value of any row, and so can outlast a purge. */
export interface Ledger {
  /** This is also in the name of each data file that the plan stores. */
  planId: string;
  job: { id: string; run: string };
  createdMs: number;
  /** Where the ledger was first stored. */
  url: string;
  /** The names and ids of the tables whose rows the plan or its files may hold. */
  holdsRowsOf: string[];
  /** The tables in whose folders it stores files. The first is the one that the job changes. */
  targets: { name: string; location?: string }[];
  /** The keys of the caches that it stores in the first target's folder. */
  caches?: string[];
  /** The entries that have been sent, or are about to be. */
  commits: PendingCommit[];
  /** Its files have gone to the job's request, which may commit them without telling the ledger. */
  isPassedOn?: boolean;
  isClosed?: boolean;
}

export class Ledgers {
  readonly #store: ObjectStore;
  readonly #runtime: Runtime;

  constructor(tables: ObjectStore, runtime: Runtime) {
    this.#store = prefixed(tables, '.silt/jobs/ledgers/');
    this.#runtime = runtime;
  }

  /** It never overwrites, since a request that was sent twice may arrive after the first commit was written down. */
  async open(ledger: Omit<Ledger, 'commits' | 'createdMs' | 'url'>): Promise<void> {
    const [url, createdMs] = [this.urlOf(ledger.planId), this.#runtime.now()];
    await this.#document(ledger.planId).create({ ...ledger, url, createdMs, commits: [] });
  }

  urlOf(planId: string): string {
    return this.#store.url(planId);
  }

  /** Whether it has come here with a lake that was copied or moved. */
  isCopy({ planId, url }: Ledger): boolean {
    return url !== this.urlOf(planId);
  }

  read(planId: string): Promise<Ledger | undefined> {
    return this.#document(planId).read();
  }

  async isClosed(planId: string): Promise<boolean> {
    const ledger = await this.read(planId);
    return !ledger || !!ledger.isClosed;
  }

  async planIds(): Promise<string[]> {
    return (await toArray(this.#store.list(''))).map(({ key }) => key);
  }

  async list(): Promise<Ledger[]> {
    const ledgers = await inParallel(await this.planIds(), (planId) => this.read(planId));
    return ledgers.filter((ledger) => ledger !== undefined);
  }

  /** False means that the ledger is closed, and that the entry must not be sent. */
  addCommit(planId: string, commit: PendingCommit): Promise<boolean> {
    return this.#changeOpen(planId, ({ commits }) => ({ commits: [...commits, commit] }));
  }

  /** False means that the ledger is closed, and that the plan's files may be gone. */
  passOn(planId: string): Promise<boolean> {
    return this.#changeOpen(planId, () => ({ isPassedOn: true }));
  }

  /** Returns the ledger as it will stay, unless it is gone. */
  async close(planId: string): Promise<Ledger | undefined> {
    await this.#changeOpen(planId, () => ({ isClosed: true }));
    return this.read(planId);
  }

  delete(planId: string): Promise<void> {
    return this.#store.delete([planId]);
  }

  async #changeOpen(planId: string, change: (ledger: Ledger) => Partial<Ledger>): Promise<boolean> {
    const changed = await this.#document(planId).update({ runtime: this.#runtime }, (ledger) =>
      ledger && !ledger.isClosed ? { ...ledger, ...change(ledger) } : undefined,
    );
    return changed !== undefined;
  }

  #document(planId: string): StoredDocument<Ledger> {
    return new StoredDocument<Ledger>(
      this.#store,
      planId,
      "Delete it, which leaves a job's uncommitted files to vacuum.",
      (ledger) =>
        ledger.planId === planId &&
        !!ledger.job &&
        [ledger.holdsRowsOf, ledger.targets, ledger.commits].every((list) => Array.isArray(list)),
    );
  }
}
