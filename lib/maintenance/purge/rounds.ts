// A purge reads files in several rounds, each of which depends on the last. In a stored job, a round that is too
// large runs as tasks. The purge then starts again, finds their results among the job's answers, and reads only the
// files that those do not cover. The answers quote the rows, and are deleted as soon as the purge has committed.
import { present, sum, toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { type ErrorCode, messageOf, SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import { HANDED_OVER, type JobKind, type JobOptions, PLAN_LIFETIME_MS } from '../../jobs/job.ts';
import { packTasks, runJob } from '../../jobs/run.ts';
import { horizonOf, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { commitTimeout } from '../../table/commit/transact.ts';
import { deleteAll } from '../../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { prefixed } from '../../storage/prefixed.ts';
import type { RowEdit } from '../../table/rows/edit.ts';
import { type Editing, logicalFileId } from '../../table/rows/partial-edit.ts';
import { type AttachedReads, attachReads, restoreReads } from '../../table/scan/attached-reads.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { discardFiles } from '../../table/write/uploads.ts';
import type { Binder } from '../condition.ts';
import { layoutOf } from '../optimize/job.ts';
import { DELETE_BYTES } from '../vacuum/vacuum.ts';
import { asLive, type FileResult, type FileWork, type WithCondition, workOn } from './file-work.ts';
import { unlessUnreadable } from './past-files.ts';

/** A purge needs a few rounds, and one or two for each tag. More show that it cannot keep up with the writers. */
const MAX_ROUNDS = 200;

/** Thrown once a round has been handed to tasks. It unwinds the purge, whose statement answers `HANDED_OVER`. */
export class PurgeHandedOver extends Error {}

export interface RoundOptions extends JobOptions {
  bind: Binder;
  /** It has another condition than its statement, and so must not share that one's results. */
  endsHistory?: boolean;
}

/** What some work on one set of files came to. */
interface Done extends FileResult {
  key: string;
  files: string[];
  fault?: { code: ErrorCode; message: string };
}

interface Plan extends AttachedReads {
  work: FileWork;
  key: string;
  edit: RowEdit;
  /** The files are read as this version's. */
  version: number;
  newestVersion: number;
  /** Where among the job's answers the results go. */
  folder: string;
}

function save(store: ObjectStore, name: string, done: Done[]): Promise<unknown> {
  return store.put(name, Buffer.from(JSON.stringify(done)));
}

/** A task's result is null where a vacuum or another purge has overtaken it. */
export const PURGE_FILES: JobKind<{ table: Table }, Plan, Add[][], Done[] | null, true> = {
  name: 'purge',
  async runTask(job, sets) {
    const { table } = job.tables;
    const { work, key, edit, version, newestVersion } = job.plan;
    const newest = async (): Promise<Snapshot> => mustExist(table, await table.log.latest());
    const withCondition: WithCondition = (use) =>
      table.engine.withLockedSession(job.options.signal, async (session) => {
        const base = asLive(await table.log.at(version, await newest()));
        session.reach(base.store);
        await restoreReads(session, job);
        return use({ session, table, base, edit }, present(edit.clauses[0]?.condition));
      });
    const done: Done[] = [];
    for (const set of sets) {
      // Only the purge knows whether a fault ends it, or means that a tag or a clone may hold the rows.
      const result = await workOn(withCondition, work, set).catch((error: SiltError) => {
        unlessUnreadable(error);
        return { fault: { code: error.code, message: messageOf(error) } };
      });
      done.push({ ...result, key, files: set.map(logicalFileId) });
    }
    const latest = await newest();
    const hasFailed = done.some(({ fault, unreadable = [] }) => fault ?? unreadable[0]);
    if (purgedAt(latest) <= newestVersion && !(hasFailed && horizonOf(latest) > newestVersion)) return done;
    // A purge deletes only the uploads that it saw.
    await PURGE_FILES.discard?.(job, [done]);
    return null;
  },
  async finish({ tables: { table }, plan, options }, results) {
    const done = results.flatMap((result) => result ?? []);
    await save(present(options.answers), plan.folder + table.runtime.uuid(), done);
    return results.includes(null) ? undefined : true;
  },
  discard: ({ tables: { table } }, results) =>
    discardFiles(
      table,
      results.flatMap((result) => result ?? []).flatMap(({ adds = [] }) => adds),
    ),
};

/** What a result depends on, besides its files. */
function keyOf(base: Snapshot, work: FileWork): string {
  // Another purge deletes the new files that are in no commit.
  const parts = work.kind === 'find' ? [] : [work, purgedAt(base)];
  return sha256(JSON.stringify([base.metadata.id, layoutOf(base), ...parts]));
}

/** Runs one purge's work on the files of one table, and remembers the results for its next try. */
export class Rounds {
  readonly #table: Table;
  readonly #options: RoundOptions;
  readonly #folder: string;
  #stored: Promise<Done[]> | undefined;
  /** What this process has worked out, and how many bytes it has read for that. */
  readonly #own: Done[] = [];
  #ownBytes = 0;

  constructor(table: Table, options: RoundOptions) {
    this.#table = table;
    this.#options = options;
    this.#folder = `purge-${sha256(JSON.stringify([options.request?.key, table.name, options.endsHistory]))}/`;
  }

  /** Each piece of work has a session, and so a time limit, of its own. */
  withCondition<T>(
    snapshot: Snapshot,
    use: (editing: Editing & { edit: Awaited<ReturnType<Binder>> }, condition: string) => Promise<T>,
  ): Promise<T> {
    const [table, base] = [this.#table, asLive(snapshot)];
    return table.engine.withLockedSession(this.#options.signal, async (session) => {
      const edit = await this.#options.bind(session, table, base);
      return use({ session, table, base, edit }, present(edit.clauses[0]?.condition));
    });
  }

  /** The paths of the files that tasks have written, which are known to be free of the rows. */
  async rewrittenPaths(): Promise<Set<string>> {
    return new Set((await this.#load()).flatMap(({ adds = [] }) => adds.map(({ path }) => path)));
  }

  /**
   * Results that cover `files`, in sets as `cut` makes them. `written` gets the files that this process stores,
   * which are the caller's to delete. Those of tasks may be in a commit of another attempt at this step.
   */
  async run(
    base: Snapshot,
    work: FileWork,
    files: readonly Add[],
    cut: (files: Add[]) => Add[][],
    written?: Add[],
  ): Promise<FileResult[]> {
    const key = keyOf(base, work);
    const left = new Map(files.map((file) => [logicalFileId(file), file]));
    const results: FileResult[] = [];
    for (const done of [...(await this.#load()), ...this.#own]) {
      if (done.key !== key || !this.#stillHolds(done, work, left)) continue;
      if (done.fault) throw new SiltError(done.fault.code, done.fault.message);
      results.push(done);
      for (const file of done.files) left.delete(file);
    }
    const sets = cut([...left.values()]);
    this.#ownBytes += weightOf(sets.flat());
    if (this.#options.driver && sets.length > 0 && this.#ownBytes > this.#table.limits.jobBytes)
      return this.#handOver(base, work, key, sets);
    for (const set of sets) {
      const result = await workOn((use) => this.withCondition(base, use), work, set);
      results.push(result);
      if (result.adds) written?.push(...result.adds);
      else this.#own.push({ ...result, key, files: set.map(logicalFileId) });
    }
    return results;
  }

  /** Deletes what was stored. */
  async forget(): Promise<void> {
    if (this.#store) await deleteAll(this.#store);
  }

  get #store(): ObjectStore | undefined {
    return this.#options.answers && prefixed(this.#options.answers, this.#folder);
  }

  #stillHolds(
    { files, fault, unreadable = [], adds = [] }: Done,
    work: FileWork,
    left: Map<string, Add>,
  ): boolean {
    const isWanted = (file: string): boolean => left.has(file);
    // A search tells of each file by itself.
    if (work.kind === 'find' && !fault)
      return files.some(isWanted) && (unreadable.length === 0 || !!work.mayBeUnreadable);
    if (work.kind === 'find' && work.mayBeUnreadable) return false;
    // Vacuum takes files that have waited too long for their commit.
    const oldestMs = this.#table.runtime.now() - PLAN_LIFETIME_MS;
    return files.every(isWanted) && adds.every(({ modificationTime }) => modificationTime > oldestMs);
  }

  #load(): Promise<Done[]> {
    const load = async (store: ObjectStore): Promise<Done[]> => {
      const objects = await inParallel(await toArray(store.list('')), ({ key }) => store.get(key));
      return objects.flatMap((object) => (object ? (JSON.parse(object.bytes.toString()) as Done[]) : []));
    };
    return (this.#stored ??= this.#store ? load(this.#store) : Promise.resolve([]));
  }

  async #handOver(base: Snapshot, work: FileWork, key: string, sets: Add[][]): Promise<never> {
    const table = this.#table;
    if (this.#store && this.#own.length > 0) await save(this.#store, table.runtime.uuid(), this.#own);
    // The calls of earlier passes answer at once.
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const answer = await runJob(PURGE_FILES, { table }, this.#options, (planning) =>
        this.withCondition(base, async ({ session, edit: { reads = [], ...edit } }) => ({
          plan: {
            ...(await attachReads(session, reads, planning)),
            work,
            key,
            edit,
            version: base.version,
            newestVersion: table.log.held?.version ?? base.version,
            folder: this.#folder,
          },
          tasks: packTasks(sets, weightOf, table.limits.taskBytes),
          bytes: Number.POSITIVE_INFINITY,
          // The tasks change no table. The statement checks its user's rights each time that it starts again.
          access: {},
        })),
      );
      if (answer === HANDED_OVER) throw new PurgeHandedOver();
    }
    throw commitTimeout(table);
  }
}

/** Each file may have to be deleted too, so a purge with very much to delete is a job from its start. */
function weightOf(files: readonly Add[]): number {
  return sum(files.map(({ size }) => Math.max(size, DELETE_BYTES)));
}
