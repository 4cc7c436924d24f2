// Judges the bucket against what callers asked for and were told. It knows the order of commits from the
// bucket itself, so a history is serializable if each commit does to the version before it what its request says.
import {
  type Columns,
  type Content,
  contentText,
  FIRST_COLUMNS,
  inFirstColumns,
  withLoaded,
} from './columns.ts';
import { type Row, textOf } from './delta-reader.ts';
import { History, type Version, Violation } from './history.ts';
import { Objects } from './objects.ts';
import { POINTER, Published } from './published.ts';
import type { Scheduler } from './scheduler.ts';

const TABLE_KEY = /^tables\/main\/([^/]+)\/(.*)$/;

/** The table that the actors write. The others are derived or cloned from it. */
export const SOURCE = 't';

export const DERIVED: Record<string, { create: string; derive(rows: Row[]): Row[] }> = {
  evens: {
    create: `CREATE STREAMING TABLE evens %properties AS SELECT id, part, n FROM STREAM(${SOURCE}) WHERE id % 2 = 0`,
    derive: (rows) => inFirstColumns(rows).filter(({ id }) => id! % 2 === 0),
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
  /** What it does to the columns. Unless `isCommit`, the checker is only asking whether it would change them. */
  alter?(columns: Columns, isCommit: boolean): Columns;
  /** Rows that it then loads, which may bring a column. */
  loads?: Row[];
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
  /** A restore takes a stream's offsets back, so a record may then come again. */
  isRecord?: boolean;
  /** The version that first loaded it. */
  committed?: number;
}

const renamesIn = (version: Version | undefined) => version?.metaData.configuration['silt.ingest.rename'];

function outcomeOf(write: Write, before: Version, isCommit = false): Content {
  const columns = write.alter?.(before.columns, isCommit) ?? before.columns;
  return withLoaded({ rows: write.apply(before.rows), columns }, write.loads ?? [], renamesIn(before));
}

const isIdle = (write: Write, version: Version) =>
  contentText(outcomeOf(write, version)) === contentText(version);

export class Checker {
  readonly objects = new Objects();
  /** Each hears of every object that is written. */
  readonly listeners: ((key: string, bytes: Buffer) => void)[] = [];
  /** What judges each version of a table that is neither the source nor derived. */
  readonly rules = new Map<string, (version: Version) => unknown>();
  /** For a user who commits again and again, what each commit must make of the rows before it. */
  readonly recurring = new Map<string, (version: Version, rows: Row[]) => Row[]>();
  /** The id that each purge erases, by the name of its user. */
  readonly purges = new Map<string, number>();
  /** The source of each clone that has been asked for. */
  readonly clonedFrom = new Map<string, string>();
  readonly attempts = new Map<string, Attempt>();
  readonly parcels: Parcel[] = [];
  readonly #histories = new Map<string, History>();
  readonly #published = new Map<string, Published>();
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
    return (
      this.#histories.get(table) ?? this.#histories.set(table, new History(table, this.objects)).get(table)!
    );
  }

  published(table: string): Published {
    if (!this.#published.has(table))
      this.#published.set(table, new Published(this.history(table), this.objects));
    return this.#published.get(table)!;
  }

  /** These tables, and those that were cloned from them. */
  withClones(tables: string[]): string[] {
    const all = new Set(tables);
    for (const [clone, source] of this.clonedFrom) if (all.has(source)) all.add(clone);
    return [...all];
  }

  /** Whether a reader of some table, as Delta or as Iceberg, has ever been led to the object, or is now. */
  isPartOfTable(key: string): boolean {
    if (this.objects.deleted.has(key)) return false;
    const [, table, digits] = /^tables\/main\/([^/]+)\/_delta_log\/(\d+)\.json$/.exec(key) ?? [];
    if (table) return !!this.history(table).versions[Number(digits)]?.entry.equals(this.objects.get(key)!);
    return (
      [...this.#histories.values()].some((history) => history.isCommitted(key)) ||
      [...this.#published.values()].some(({ keys }) => keys.has(key))
    );
  }

  /** Returns the commit that this write made, if it made one. */
  async written(fullKey: string, bytes: Buffer): Promise<[table: string, version: number] | undefined> {
    const before = this.objects.put(fullKey, bytes);
    for (const listener of this.listeners) listener(fullKey, bytes);
    const [, table, key] = TABLE_KEY.exec(fullKey) ?? [];
    if (!table || !key) return undefined;
    const history = this.history(table);
    const { horizon } = history;
    const version = await history.written(key, bytes, before);
    if (key === POINTER) {
      this.published(table).pointerWritten(bytes);
      this.#scheduler.count('Iceberg pointer checked');
    }
    if (key === '_silt/lease') this.#scheduler.count('lease taken');
    if (key.endsWith('.checkpoint.parquet')) this.#scheduler.count('checkpoint');
    if (!version) return undefined;
    const { operation, userName = '' } = version.info;
    const isRefresh = table in DERIVED && !['VACUUM', 'PURGE'].includes(operation);
    this.#scheduler.count(`commit: ${isRefresh ? 'refresh' : operation}`);
    this.#scheduler.trace(`  version ${version.number} of ${table}: ${operation} ${userName}`);
    const isExpired = ({ info }: Version) => info.timestamp <= this.#scheduler.nowMs - this.#keptMs;
    if (
      history.horizon < horizon ||
      (history.horizon > horizon &&
        operation !== 'PURGE' &&
        !history.versions.slice(history.horizon).some(isExpired))
    )
      throw new Violation(
        `The horizon ignores the retention: ${table} went from ${horizon} to ${history.horizon}.`,
      );
    if (table === SOURCE) this.#checkCommit(version);
    else if (table in DERIVED) this.#checkRefresh(table, version);
    else await this.rules.get(table)!(version);
    return [table, version.number];
  }

  deleted(keys: string[]): void {
    const gone = keys.filter((key) => this.objects.all.delete(key));
    for (const key of gone) {
      this.objects.deleted.add(key);
      const [, table] = TABLE_KEY.exec(key) ?? [];
      if (table && /_delta_log\/\d+\.json$/.test(key)) this.#scheduler.count('log entry cleaned');
      else if (table && this.history(table).isCommitted(key)) this.#scheduler.count('file vacuumed');
      for (const published of this.#published.values()) published.deleted(key);
    }
    if (gone.some((key) => !/\/[._]silt\//.test(key)))
      for (const history of this.#histories.values()) history.checkRetained();
  }

  /** Upkeep changes no row. A purge takes out its own, unless the commit only finishes one. */
  afterUpkeep({ info, rows }: Version, before: Row[]): Row[] {
    const id = info.operation === 'PURGE' ? this.purges.get(info.userName ?? '') : undefined;
    return rows.some((row) => row.id === id) ? before : before.filter((row) => row.id !== id);
  }

  /** An answer without a commit is right if, at some moment of the call, there was nothing to change. */
  acknowledged({ name, write }: Attempt, version: number): void {
    const found = this.history().versions[version];
    const isRight =
      write.committed === undefined
        ? found && version >= write.since && isIdle(write, found)
        : write.committed === version;
    if (!isRight)
      throw new Violation(`An acknowledged write is not there: ${name} was told version ${version}.`);
  }

  /** The same for a statement of a job, which does not say at which version. */
  finished({ name, write }: Attempt): void {
    if (
      write.committed === undefined &&
      !this.history()
        .versions.slice(write.since)
        .some((version) => isIdle(write, version))
    )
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
    const { number, info } = version;
    const before = this.history().versions[number - 1] ?? { ...version, rows: [], columns: FIRST_COLUMNS };
    const recurring = this.recurring.get(info.userName ?? '');
    // The statements of a job have one user, and differ by their operation.
    const attempt =
      this.attempts.get(`${info.userName} ${info.operation}`) ?? this.attempts.get(info.userName ?? '');
    const follows = info.operation === 'RESTORE' ? Number(info.operationParameters!.version) : number - 1;
    this.#loaded[number] = new Set(this.#loaded[follows]);
    const expected = attempt
      ? this.#applyAttempt(attempt, number, before)
      : recurring
        ? { ...before, rows: recurring(version, before.rows) }
        : this.#applyParcels(version, before);
    if (contentText(version) !== contentText(expected))
      throw new Violation(
        `The history is not serializable: version ${number}, ${info.operation} ${info.userName ?? ''}, has ${contentText(version)} in place of ${contentText(expected)}.`,
      );
    if (
      Object.entries(before.columns).some(
        ([name, type]) => type === 'long' && version.columns[name] === 'double',
      )
    )
      this.#scheduler.count('column widened by a file');
    if (
      info.operation !== 'RESTORE' &&
      Object.keys(version.columns).some((name) => /^f\d/.test(name) && !before.columns[name])
    )
      this.#scheduler.count('column brought by a file');
  }

  #applyAttempt(attempt: Attempt, number: number, before: Version): Content {
    const { write } = attempt;
    if (write.committed !== undefined)
      throw new Violation(
        `A write is there twice: ${write.name}, in versions ${write.committed} and ${number}.`,
      );
    attempt.committed = write.committed = number;
    if (attempt.isRefused) this.refused(attempt);
    return outcomeOf(write, before, true);
  }

  /** Any other commit is a load, which adds whole parcels, or upkeep. */
  #applyParcels(version: Version, before: Version): Content {
    const { number, rows } = version;
    const copies = (among: Row[], { rows: [first] }: Parcel) =>
      among.filter(({ id }) => id === first!.id).length;
    const loaded = this.parcels.filter((parcel) => copies(rows, parcel) > copies(before.rows, parcel));
    // After a restore, only a fresh upload brings a file back, and then with all its rows.
    const fresh = loaded
      .filter(({ committed, isRecord }) => committed === undefined || isRecord)
      .map(({ name }) => name);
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
    const kept = { ...before, rows: this.afterUpkeep(version, before.rows) };
    return withLoaded(
      kept,
      loaded.flatMap((parcel) => parcel.rows),
      renamesIn(before),
    );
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
