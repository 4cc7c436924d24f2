import { existsSync, realpathSync } from 'node:fs';
import { sep } from 'node:path';
import { type DuckDBConnection, DuckDBInstance } from '@duckdb/node-api';
import { globEscaped, literal } from '../base/quote.ts';
import { Recent } from '../base/recent.ts';
import { PinnedCache } from './pinned-cache.ts';

const CACHED_TABLES = 64;
/** The characters of SQL for which answers are kept. A parse tree is some fifty times as long as its text. */
const REMEMBERED_SQL = 400_000;
/** Planning turns these optimizers off: they would prune the empty stand-in tables, or hide a scan's columns. */
const OFF_WHILE_PLANNING = 'statistics_propagation,late_materialization,column_lifetime';

export interface DatabaseOptions {
  memoryBytes: number;
  spillFolder: string;
  /** Locks the database: it then reaches these folders only, and its settings cannot change. */
  onlyFolders?: string[];
}

/** One in-memory DuckDB, and what its sessions share. */
export class Database {
  readonly tables: PinnedCache<string>;
  readonly remembered = new Recent<unknown>(REMEMBERED_SQL);
  /** Statements under way, which share its memory. */
  running = 0;
  sessions = 0;
  readonly #instance: DuckDBInstance;
  readonly #onlyFolders: string[] | undefined;
  readonly #freeCatalogs: string[] = [];
  readonly #typeNames = new Map<string, Promise<string>>();
  #names = 0;
  #planners = 0;
  #optimizers: Promise<void> = Promise.resolve();

  private constructor(instance: DuckDBInstance, onlyFolders: string[] | undefined) {
    this.#onlyFolders = onlyFolders;
    this.#instance = instance;
    this.tables = new PinnedCache(CACHED_TABLES, (table) => this.#run(`DROP TABLE ${table}`));
  }

  static async open({ memoryBytes, spillFolder, onlyFolders }: DatabaseOptions): Promise<Database> {
    const instance = await DuckDBInstance.create(':memory:', {
      // With threads that write in the background, a COPY that fails part-way can deadlock in DuckDB 2.0.
      async_threads: '0',
      autoinstall_known_extensions: 'false',
      autoload_known_extensions: 'false',
      allow_community_extensions: 'false',
      // Nothing here is persistent, so one statement's internal error need not end the others.
      disable_database_invalidation: 'true',
      enable_external_file_cache: 'false',
      memory_limit: `${memoryBytes}B`,
      temp_directory: spillFolder,
    });
    const database = new Database(instance, onlyFolders);
    const settings = ["TimeZone = 'UTC'", "Calendar = 'gregorian'", 'enable_geoparquet_conversion = false'];
    if (onlyFolders) {
      settings.push(
        `allowed_directories = ${literal(onlyFolders.flatMap((folder) => [folder + sep, globEscaped(folder) + sep]))}`,
        'enable_external_access = false',
        "allowed_configs = ['disabled_optimizers']",
        'lock_configuration = true',
      );
    }
    await database.#run(settings.map((setting) => `SET GLOBAL ${setting};`).join(''));
    return database;
  }

  connect(): Promise<DuckDBConnection> {
    return this.#instance.connect();
  }

  /** Real paths are compared, as DuckDB does, because a table's folder may be a symbolic link. */
  reaches(folder: string): boolean {
    const real = (path: string): string => (existsSync(path) ? realpathSync(path) : path) + sep;
    return (
      this.#onlyFolders?.some((allowed) => allowed === folder || real(folder).startsWith(real(allowed))) ??
      true
    );
  }

  newName(prefix: string): string {
    return `silt_${prefix}_${++this.#names}`;
  }

  /** Gives a type a name, which lasts as long as the database. */
  namedType(type: string): Promise<string> {
    const create = async (): Promise<string> => {
      const name = `memory.main.${this.newName('type')}`;
      await this.#run(`CREATE TYPE ${name} AS ${type}`).catch((error: unknown) => {
        this.#typeNames.delete(type);
        throw error;
      });
      return name;
    };
    const name = this.#typeNames.get(type) ?? create();
    this.#typeNames.set(type, name);
    return name;
  }

  /** An empty catalog for one session's own use. Attaching is slow, so they are handed back. */
  async borrowCatalog(): Promise<{ name: string; giveBack(): void }> {
    const free = this.#freeCatalogs.pop();
    const name = free ?? this.newName('lake');
    if (free === undefined) await this.#run(`ATTACH ':memory:' AS ${name}`);
    return { name, giveBack: () => void this.#freeCatalogs.push(name) };
  }

  /** DuckDB switches optimizers for all sessions at once. One that plans meanwhile is only a little slower. */
  async whilePlanning<T>(plan: () => Promise<T>): Promise<T> {
    const disable = (optimizers: string): void => {
      const set = (): Promise<void> => this.#run(`SET GLOBAL disabled_optimizers = ${literal(optimizers)}`);
      this.#optimizers = this.#optimizers.then(set, set);
    };
    if (this.#planners++ === 0) disable(OFF_WHILE_PLANNING);
    try {
      await this.#optimizers;
      return await plan();
    } finally {
      if (--this.#planners === 0) disable('');
      await this.#optimizers;
    }
  }

  close(): void {
    this.#instance.closeSync();
  }

  async #run(sql: string): Promise<void> {
    const connection = await this.connect();
    try {
      await connection.run(sql);
    } finally {
      connection.closeSync();
    }
  }
}
