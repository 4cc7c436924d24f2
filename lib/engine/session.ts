import { rm, unlink, writeFile } from 'node:fs/promises';
import { type DuckDBConnection, DuckDBTypeId } from '@duckdb/node-api';
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import type { Limits } from '../base/limits.ts';
import { literal } from '../base/quote.ts';
import { isReadInPlace } from '../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { CallAbandoned, supervised } from './calls.ts';
import type { Database } from './database.ts';
import { engineFailure } from './failures.ts';
import type { FileCache, WantedFile } from './file-cache.ts';
import type { Scratch } from './scratch.ts';
import { fromDuckDBType, type Relation } from './types.ts';
import { exactValue, type Row } from './values.ts';

export interface SessionParts {
  database: Database;
  connection: DuckDBConnection;
  scratch: Scratch;
  files: FileCache;
  limits: Limits;
  /** Gives the reason why the session must stop, or undefined while it may go on. */
  stopReason(): Error | undefined;
  /** Lets another session run in its place during `wait`. */
  whileIdle(wait: () => Promise<void>): Promise<void>;
  beside<T>(work: (session: Session) => Promise<T>): Promise<T>;
}

/** One DuckDB connection for one piece of work. What it made or pinned is released when it ends. */
export class Session {
  readonly limits: Limits;
  bytesFetched = 0;
  /** A folder that the work needs and its locked database may not read. It stops the session. */
  lackedFolder: string | undefined;
  readonly #parts: SessionParts;
  readonly #paths: string[] = [];
  readonly #cleanups: (() => Promise<void>)[] = [];
  #isInTransaction = false;
  /** Set once a call would not stop. Any later call would wait behind it. */
  #abandoned: CallAbandoned | undefined;
  #onProgress: ((fraction: number) => void) | undefined;

  constructor(parts: SessionParts) {
    this.#parts = parts;
    this.limits = parts.limits;
  }

  async run(sql: string): Promise<void> {
    await this.#call((connection) => connection.run(sql));
  }

  async rows<T = Row>(sql: string): Promise<T[]> {
    const reader = await this.#call((connection) => connection.runAndReadAll(sql));
    return reader.convertRowObjects(exactValue) as T[];
  }

  /** Each row as a list of its values. */
  async valueLists(sql: string): Promise<Row[string][][]> {
    const reader = await this.#call((connection) => connection.runAndReadAll(sql));
    return reader.convertRows(exactValue);
  }

  async row<T = Row>(sql: string): Promise<T> {
    return present((await this.rows<T>(sql))[0]);
  }

  /** Shares the result of `work` with later sessions. It must depend on `key` alone, and nobody may change it. */
  async remembered<T>(key: string, work: () => Promise<T>): Promise<T> {
    this.throwIfStopped();
    const { remembered } = this.#parts.database;
    const result = (remembered.get(key) as T | undefined) ?? (await work());
    if (result !== undefined) remembered.set(key, result);
    return result;
  }

  /** The rows of a query that reads nothing but its own text. */
  constantRows<T>(sql: string): Promise<readonly Readonly<T>[]> {
    return this.remembered(sql, () => this.rows<T>(sql));
  }

  async countRows(query: string): Promise<number> {
    return (await this.row<{ count: number }>(`SELECT count(*)::DOUBLE AS count FROM (${query})`)).count;
  }

  async hasRows(query: string): Promise<boolean> {
    return (await this.rows(`SELECT 1 FROM (${query}) LIMIT 1`)).length > 0;
  }

  /** The first rows of a query as JSON, cut to fit in a message. */
  async shownRows(query: string, count = 1): Promise<string[]> {
    const rows = await this.rows<{ json: string }>(
      `SELECT left(to_json("silt shown")::VARCHAR, 300) AS json FROM (${query} LIMIT ${count}) AS "silt shown"`,
    );
    return rows.map(({ json }) => json);
  }

  /** Binds a query without running it. */
  relation(sql: string): Promise<Relation> {
    return this.#call(async (connection) => {
      const prepared = await connection.prepare(sql);
      // A PIVOT learns its columns from the data.
      const isBound = prepared.columnTypeId(0) !== DuckDBTypeId.INVALID;
      const shape = isBound ? prepared : await connection.run(`FROM (${sql}) LIMIT 0`);
      const columns = Array.from({ length: shape.columnCount }, (_, index) => ({
        name: shape.columnName(index),
        type: fromDuckDBType(shape.columnType(index)),
      }));
      prepared.destroySync();
      return { sql, columns };
    });
  }

  /** DuckDB's plan as JSON, which holds `error` where the query has none. */
  async plan(sql: string, { optimize = true } = {}): Promise<string> {
    const options = `optimize := ${optimize}, skip_null := true, skip_empty := true`;
    const query = `SELECT json_serialize_plan(${literal(sql)}, ${options}) AS plan`;
    return (await this.#parts.database.whilePlanning(() => this.row<{ plan: string }>(query))).plan;
  }

  /** Starts a transaction in an empty catalog that only this session uses. It is never committed. */
  async enterPrivateCatalog(): Promise<void> {
    const { database, connection } = this.#parts;
    const catalog = await database.borrowCatalog();
    await connection.run(`USE ${catalog.name}; BEGIN`);
    this.#isInTransaction = true;
    this.#cleanups.push(async () => {
      if (!this.#abandoned) await connection.run('ROLLBACK').then(catalog.giveBack);
    });
  }

  /** Holds a query's rows until the session ends, or the step that it is in. */
  async temporary(query: string): Promise<string> {
    const table = this.newName('rows');
    await this.run(`CREATE TEMP TABLE ${table} AS ${query}`);
    this.#cleanups.push(() => this.run(`DROP TABLE ${table}`));
    return table;
  }

  /** A FROM item for a table that sessions share under `key`. A transaction can neither make one nor see a new one. */
  async cachedTable(key: string, query: () => Promise<string>): Promise<string> {
    if (this.#isInTransaction) return this.temporary(await query());
    const pin = await this.#parts.database.tables.pin(key, 1, async () => {
      const table = `memory.main.${this.newName('cached')}`;
      await this.run(`CREATE TABLE ${table} AS ${await query()}`);
      return table;
    });
    this.#cleanups.push(() => pin.release());
    return pin.value;
  }

  /** A short spelling of one of Siltlake's own fixed types. A transaction might not see a new name, so it gets the type itself. */
  async namedType(type: string): Promise<string> {
    if (this.#isInTransaction) return type;
    return this.#parts.database.namedType(type).catch((error: unknown) => {
      throw engineFailure(error, this.limits, false, this.#parts.scratch.folder);
    });
  }

  /** A name for a temporary table or variable. */
  newName(prefix: string): string {
    return this.#parts.database.newName(prefix);
  }

  /** A path on the scratch disk, removed when the session ends. */
  newPath(): string {
    const path = this.#parts.scratch.newPath();
    this.#paths.push(path);
    return path;
  }

  /** Writes a scratch file, and returns its path. */
  async newFile(content: Parameters<typeof writeFile>[1]): Promise<string> {
    const path = this.newPath();
    await writeFile(path, content);
    return path;
  }

  /** Makes sure that DuckDB may read a store in place. If not, the session stops, and the engine starts its work over. */
  reach({ folder }: ObjectStore): void {
    if (folder === undefined || this.#parts.database.reaches(folder)) return;
    this.lackedFolder = folder;
    this.throwIfStopped();
  }

  /** Where DuckDB can read an object. A folder's files are read in place. */
  async localPath(store: ObjectStore, file: WantedFile): Promise<string> {
    if (isReadInPlace(store)) return store.url(file.key);
    this.throwIfStopped();
    const pin = await this.#parts.files.pin(store, file, (bytes) => (this.bytesFetched += bytes));
    this.#cleanups.push(() => pin.release());
    return pin.value.path;
  }

  /** Deletes this process's copies of remote files: always, or once for each `reason`. */
  dropCopies(reason?: string): Promise<void> {
    return this.#parts.files.clear(reason);
  }

  /** Has long statements report how far they are. */
  async reportProgress(onProgress: (fraction: number) => void): Promise<void> {
    await this.run('SET enable_progress_bar_print = false; SET enable_progress_bar = true');
    this.#onProgress = onProgress;
  }

  /** Releases what `work` pinned or put on the scratch disk as soon as it ends, so that a long job fits the disk. */
  async step<T>(work: () => Promise<T>): Promise<T> {
    const marks = [this.#cleanups.length, this.#paths.length] as const;
    try {
      return await work();
    } finally {
      await this.#release(...marks);
    }
  }

  whileIdle(wait: () => Promise<void>): Promise<void> {
    return this.#parts.whileIdle(wait);
  }

  /** Runs `work` in a locked session of its own, which takes this one's place and stops when this one must. */
  beside<T>(work: (session: Session) => Promise<T>): Promise<T> {
    this.throwIfStopped();
    return this.#parts.beside(work);
  }

  throwIfStopped(): void {
    const reason = this.#abandoned ?? this.#parts.stopReason();
    if (reason) throw reason;
    if (this.lackedFolder !== undefined) throw new Error(`This session may not read ${this.lackedFolder}.`);
  }

  async close(): Promise<void> {
    await this.#release(0, 0);
    // Closing waits for a running call, and would block the whole process.
    if (!this.#abandoned) this.#parts.connection.closeSync();
  }

  async #release(firstCleanup: number, firstPath: number): Promise<void> {
    // The work is done or has its own error, and a failure to tidy up must hide neither.
    for (const cleanup of this.#cleanups.splice(firstCleanup).toReversed())
      await cleanup().catch(() => undefined);
    await inParallel(this.#paths.splice(firstPath), (path) =>
      unlink(path).catch(() => rm(path, { recursive: true, force: true }).catch(() => undefined)),
    );
  }

  async #call<T>(work: (connection: DuckDBConnection) => Promise<T>): Promise<T> {
    const { database, connection, stopReason } = this.#parts;
    this.throwIfStopped();
    database.running++;
    try {
      return await supervised(work(connection), {
        stopReason,
        interrupt: () => connection.interrupt(),
        onPoll: () => this.#onProgress?.(Math.max(0, connection.progress.percentage) / 100),
      });
    } catch (error) {
      if (error instanceof CallAbandoned) {
        this.#abandoned = error;
        throw error;
      }
      throw (
        stopReason() ?? engineFailure(error, this.limits, database.running === 1, this.#parts.scratch.folder)
      );
    } finally {
      database.running--;
    }
  }
}
