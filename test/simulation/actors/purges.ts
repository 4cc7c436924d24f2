// Rows are purged while all else goes on, and the whole bucket is then searched for them.
import { SOURCE } from '../checker.ts';
import { Violation } from '../history.ts';
import { folderOf } from '../objects.ts';
import { DAY } from '../scheduler.ts';
import { FIRST_TELLING_ID, holdersOf } from '../traces.ts';
import type { World } from '../world.ts';
import { insist } from './calls.ts';
import { append } from './writers.ts';

/** Outlasts the time for which vacuum spares a file that no commit names. */
const UNCOMMITTED_MS = 8 * DAY;

interface Answer {
  table: string;
  version: number;
  landingFiles: string[];
  quarantinedFiles: string[];
  otherTables: string[];
}

interface Purge {
  id: number;
  answers: Answer[];
  /** How many writes the bucket had seen when the purge was first asked for. */
  askedAt: number;
  /** The clones that had been made by then. */
  settled: string[];
  /** An answer may name fewer files if an earlier call, with no key, did the work. */
  isFirstAnswer: boolean;
}

const namedIn = (answers: Answer[]) =>
  answers.flatMap(({ otherTables }) => otherTables).map((name) => name.replace(/^main\./, ''));

export class Purges {
  readonly #world: World;
  readonly #done: Purge[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  async purge(): Promise<void> {
    const world = this.#world;
    const { checker, random, scheduler } = world;
    // Some of these have been deleted since, and are only in old versions.
    const ids = checker
      .history()
      .versions.slice(-8)
      .flatMap(({ rows }) => rows.map(({ id }) => id!))
      .filter((id) => id > FIRST_TELLING_ID && ![...checker.purges.values()].includes(id));
    if (ids.length === 0) return append(world);
    const id = random.pick(ids);
    const userName = `purge${world.serial()}`;
    checker.purges.set(userName, id);
    const sql = `PURGE FROM ${SOURCE} WHERE id = ${id}${random.chance(0.7) ? ' CASCADE' : ''}`;
    const idempotencyKey = random.chance(0.5) ? userName : undefined;
    const askedAt = checker.objects.writes;
    const settled = [...world.clones];
    let calls = 0;
    const { rows: answers } = await insist(world, `${userName} ${sql}`, (lake) => {
      calls++;
      return lake.sql<Answer>(sql, { userName, idempotencyKey });
    });
    const purge = {
      id,
      answers,
      askedAt,
      settled,
      isFirstAnswer: calls === 1 || idempotencyKey !== undefined,
    };
    await this.#checkErased(purge, (key) => this.#isStraggler(key, purge) || this.#isPinned(key, purge));
    this.#done.push(purge);
    scheduler.count('row purged');
    if (answers.length > 1) scheduler.count('purge of a clone or derived table');
  }

  /** Waits until vacuum may take what the writers that a purge overtook have left. */
  async outwait(): Promise<void> {
    if (this.#done.length === 0) return;
    await this.#world.scheduler.sleep(UNCOMMITTED_MS);
    await this.#world.call('expire jobs', (lake) => lake.jobs.expire());
  }

  async checkFinished(): Promise<void> {
    for (const purge of this.#done) await this.#checkErased(purge, () => false);
  }

  async #checkErased(purge: Purge, isExcused: (key: string) => boolean): Promise<void> {
    const { checker, cloud } = this.#world;
    // A restore takes a stream's offsets back, so its records may rightly come again.
    const isRecord = checker.parcels.some((parcel) => parcel.isRecord && parcel.rows[0]!.id === purge.id);
    if (isRecord && checker.history().versions.some(({ info }) => info.operation === 'RESTORE')) return;
    const left = (await holdersOf(cloud.bucket, purge.id)).filter(
      (key) => !this.#isNamed(key, purge) && !isExcused(key),
    );
    if (left.length > 0)
      throw new Violation(
        `A purged row is still there: ${purge.id}, in ${left.join(', ')}. The answer was ${JSON.stringify(purge.answers, (_, value) => (typeof value === 'bigint' ? Number(value) : value))}.`,
      );
  }

  /** Whether the answer has told its caller that the object may still hold the row. */
  #isNamed(key: string, { answers, askedAt, isFirstAnswer }: Purge): boolean {
    const { checker } = this.#world;
    const [, area, path = ''] = /^(landing|quarantine)\/(.*)$/.exec(key) ?? [];
    if (area === 'landing') return !isFirstAnswer || answers[0]!.landingFiles.includes(path);
    // An upload of a named file that is refused afterwards goes there too.
    if (area === 'quarantine')
      return answers[0]!.quarantinedFiles.includes(path) || checker.objects.all.get(key)!.place > askedAt;
    return checker.withClones(namedIn(answers)).some((name) => {
      const { versions } = checker.history(name);
      const isBorrowed = versions.some(({ files }) =>
        [...files.values()].some(({ keys }) => keys.includes(key)),
      );
      return key.startsWith(folderOf(name)) || isBorrowed;
    });
  }

  /** The source keeps the version that a clone is being made of, and the answer names that clone. */
  #isPinned(key: string, { answers, settled }: Purge): boolean {
    const { checker } = this.#world;
    return namedIn(answers).some((name) => {
      const source = checker.clonedFrom.get(name);
      if (source === undefined || settled.includes(name)) return false;
      return (
        checker.history(source).isCommitted(key) ||
        (key.startsWith(folderOf(source)) && key.endsWith('.checkpoint.parquet'))
      );
    });
  }

  /** A writer that has yet to learn of the purge may still store a file, though nothing may ever name it. */
  #isStraggler(key: string, { askedAt }: Purge): boolean {
    const { checker } = this.#world;
    return (checker.objects.all.get(key)?.place ?? 0) > askedAt && !checker.isPartOfTable(key);
  }
}
