// Judges the bucket against what callers asked for and were told. It knows the order of commits from the
// bucket itself, so a history is serializable if each commit does to the version before it what its request says.
import { type Row, textOf } from './delta-reader.ts';
import { History, type Version, Violation } from './history.ts';
import type { Scheduler } from './scheduler.ts';

/** The table that the actors write. The others are derived from it. */
export const SOURCE = 't';

export const DERIVED: Record<string, { create: string; derive(rows: Row[]): Row[] }> = {
  evens: {
    create: `CREATE STREAMING TABLE evens %properties AS SELECT id, part, n FROM STREAM(${SOURCE}) WHERE id % 2 = 0`,
    derive: (rows) => rows.filter(({ id }) => id! % 2 === 0),
  },
  totals: {
    create: `CREATE MATERIALIZED VIEW totals %properties AS SELECT part, count(*) AS items, sum(n)::BIGINT AS total FROM ${SOURCE} GROUP BY part`,
    derive: (rows) =>
      [...new Set(rows.map(({ part }) => part!))].map((part) => {
        const group = rows.filter((row) => row.part === part);
        return { part, items: group.length, total: group.reduce((sum, { n }) => sum + n!, 0) };
      }),
  },
};

/** What a caller wants done once, however often it asks. */
export interface Write {
  name: string;
  apply(rows: Row[]): Row[];
  /** The newest version when it was first asked for. */
  since: number;
  committed?: number;
}

/** One call. Its name goes into the commit as the user's. */
export interface Attempt {
  name: string;
  write: Write;
  isRefused?: boolean;
  committed?: number;
}

/** Rows that arrive by themselves, as a landing file or a stream's record does, and may share a commit. */
export interface Parcel {
  /** What a file gains at its end is another parcel of the same name. */
  name: string;
  rows: Row[];
  isSound: boolean;
  /** The version that first loaded it. */
  committed?: number;
}

export class Checker {
  readonly attempts = new Map<string, Attempt>();
  readonly parcels: Parcel[] = [];
  readonly #histories = new Map<string, History>();
  /** For each derived table, the oldest version of the source that it may now reflect. */
  readonly #positions = new Map<string, number>();
  /** For each version of the source, the parcels that were loaded and that no restore has undone. */
  readonly #loaded: Set<Parcel>[] = [];
  readonly #scheduler: Scheduler;
  readonly #keptMs: number;

  /** `keptMs` is how long a replaced version must stay, by the true clock. */
  constructor(scheduler: Scheduler, keptMs: number) {
    this.#scheduler = scheduler;
    this.#keptMs = keptMs;
  }

  history(table = SOURCE): History {
    return this.#histories.get(table) ?? this.#histories.set(table, new History(table)).get(table)!;
  }

  async written(table: string, key: string, bytes: Buffer): Promise<Version | undefined> {
    const history = this.history(table);
    const { horizon } = history;
    const version = await history.written(key, bytes);
    if (key === '_silt/lease') this.#scheduler.count('lease taken');
    if (key.endsWith('.checkpoint.parquet')) this.#scheduler.count('checkpoint');
    if (!version) return undefined;
    const { operation, userName = '' } = version.info;
    this.#scheduler.count(`commit: ${table === SOURCE || operation === 'VACUUM' ? operation : 'refresh'}`);
    this.#scheduler.trace(`  version ${version.number} of ${table}: ${operation} ${userName}`);
    const isExpired = ({ info }: Version) => info.timestamp <= this.#scheduler.nowMs - this.#keptMs;
    if (
      history.horizon < horizon ||
      (history.horizon > horizon && !history.versions.slice(history.horizon).some(isExpired))
    )
      throw new Violation(
        `The horizon ignores the retention: ${table} went from ${horizon} to ${history.horizon}.`,
      );
    if (table === SOURCE) this.#checkCommit(version);
    else this.#checkRefresh(table, version);
    return version;
  }

  deleted(table: string, keys: string[]): void {
    const history = this.history(table);
    for (const key of history.deleted(keys)) {
      if (/^_delta_log\/\d+\.json$/.test(key)) this.#scheduler.count('log entry cleaned');
      else if (history.isCommitted(key)) this.#scheduler.count('file vacuumed');
    }
  }

  /** An answer without a commit is right if, at some moment of the call, there was nothing to change. */
  acknowledged({ name, write }: Attempt, version: number): void {
    const found = this.history().versions[version];
    const isIdle = found && version >= write.since && textOf(write.apply(found.rows)) === textOf(found.rows);
    if (write.committed === undefined ? !isIdle : write.committed !== version)
      throw new Violation(`An acknowledged write is not there: ${name} was told version ${version}.`);
  }

  /** The same for a statement of a job, which does not say at which version. */
  finished({ name, write }: Attempt): void {
    const isIdle = ({ rows }: Version) => textOf(write.apply(rows)) === textOf(rows);
    if (write.committed === undefined && !this.history().versions.slice(write.since).some(isIdle))
      throw new Violation(`An acknowledged write is not there: ${name}.`);
  }

  refused(attempt: Attempt): void {
    attempt.isRefused = true;
    if (attempt.committed !== undefined)
      throw new Violation(`A refused write is there: ${attempt.name}, in version ${attempt.committed}.`);
  }

  /** A read must give one of the versions that it could have seen, whole. */
  read(sql: string, rows: readonly Record<string, unknown>[], candidates: Row[][]): void {
    if (!candidates.some((candidate) => textOf(candidate) === textOf(rows)))
      throw new Violation(
        `A read gave wrong rows: ${sql} gave ${textOf(rows)}, not ${candidates.map(textOf).join(' or ')}.`,
      );
  }

  #checkCommit(version: Version): void {
    const { number, info, rows } = version;
    const before = this.history().versions[number - 1]?.rows ?? [];
    // The statements of a job have one user, and differ by their operation.
    const attempt =
      this.attempts.get(`${info.userName} ${info.operation}`) ?? this.attempts.get(info.userName ?? '');
    const follows = info.operation === 'RESTORE' ? Number(info.operationParameters!.version) : number - 1;
    this.#loaded[number] = new Set(this.#loaded[follows]);
    const expected = attempt
      ? this.#applyAttempt(attempt, number, before)
      : this.#applyParcels(version, before);
    if (textOf(rows) !== textOf(expected))
      throw new Violation(
        `The history is not serializable: version ${number}, ${info.operation} ${info.userName ?? ''}, has ${textOf(rows)} in place of ${textOf(expected)}.`,
      );
  }

  #applyAttempt(attempt: Attempt, number: number, before: Row[]): Row[] {
    const { write } = attempt;
    if (write.committed !== undefined)
      throw new Violation(
        `A write is there twice: ${write.name}, in versions ${write.committed} and ${number}.`,
      );
    attempt.committed = write.committed = number;
    if (attempt.isRefused) this.refused(attempt);
    return write.apply(before);
  }

  /** Any other commit is a load, which adds whole parcels, or upkeep, which changes no row. */
  #applyParcels({ number, rows }: Version, before: Row[]): Row[] {
    const copies = (among: Row[], { rows: [first] }: Parcel) =>
      among.filter(({ id }) => id === first!.id).length;
    const loaded = this.parcels.filter((parcel) => copies(rows, parcel) > copies(before, parcel));
    // After a restore, only a fresh upload brings a file back, and then with all its rows.
    const fresh = loaded.filter(({ committed }) => committed === undefined).map(({ name }) => name);
    const standing = this.#loaded[number]!;
    for (const parcel of loaded) {
      if (!parcel.isSound)
        throw new Violation(`A refused write is there: ${parcel.name}, in version ${number}.`);
      if (standing.has(parcel) || !fresh.includes(parcel.name))
        throw new Violation(
          `A write is there twice: ${parcel.name}, in versions ${parcel.committed} and ${number}.`,
        );
      parcel.committed ??= number;
      standing.add(parcel);
    }
    const skipped = this.parcels.find(
      (parcel, index) =>
        !standing.has(parcel) &&
        this.parcels.slice(index).some((later) => later.name === parcel.name && loaded.includes(later)),
    );
    if (skipped)
      throw new Violation(`A file is there in part: version ${number} has only the end of ${skipped.name}.`);
    return [...before, ...loaded.flatMap((parcel) => parcel.rows)];
  }

  #checkRefresh(table: string, { number, rows }: Version): void {
    const source = this.history()
      .versions.slice(this.#positions.get(table) ?? 0)
      .find((version) => textOf(DERIVED[table]!.derive(version.rows)) === textOf(rows));
    if (!source)
      throw new Violation(
        `A derived table follows from no version of its source: ${number} of ${table} has ${textOf(rows)}.`,
      );
    this.#positions.set(table, source.number);
  }
}
