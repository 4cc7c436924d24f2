import pLimit from 'p-limit';
import { cancelled, hasCode, SiltError, unlessFull } from '../base/errors.ts';
import { type Limits, MIB } from '../base/limits.ts';
import type { Runtime } from '../base/runtime.ts';
import { abandonedCalls } from './calls.ts';
import { Database } from './database.ts';
import { FileCache } from './file-cache.ts';
import { Scratch } from './scratch.ts';
import { Session } from './session.ts';

export interface EngineOptions {
  runtime: Runtime;
  limits: Limits;
  scratchFolder: string;
  /** Where a local lake keeps its tables. */
  tablesFolder: string | undefined;
}

type Kind = 'own' | 'background' | 'locked';

/** This much memory is enough to sort at full speed. Anything beyond it spills to disk. */
const BACKGROUND_BYTES = 640 * MIB;

/** A running statement holds one of Node's pool threads; half stay free for files and loads. */
const QUERY_THREADS = Math.max(1, Math.floor((Number(process.env.UV_THREADPOOL_SIZE) || 4) / 2));

type Work<T> = (session: Session) => Promise<T>;

/** The work's result; or, if its session stopped for lack of a folder, that folder. */
async function tryWork<T>(
  session: Session,
  work: Work<T>,
): Promise<{ result: T } | { lackedFolder: string }> {
  try {
    return { result: await work(session) };
  } catch (error) {
    if (session.lackedFolder === undefined) throw error;
    return { lackedFolder: session.lackedFolder };
  }
}

/** Runs SQL: ours in one DuckDB, and users' in another that is locked. Each opens on first use. */
export class Engine {
  readonly scratch: Scratch;
  readonly #options: EngineOptions;
  readonly #files: FileCache;
  /** What the locked database may read. */
  readonly #folders: string[];
  readonly #databases: Partial<Record<Kind, Promise<Database>>> = {};
  readonly #querySlots = pLimit(QUERY_THREADS);

  constructor(options: EngineOptions) {
    this.#options = options;
    this.#folders = options.tablesFolder === undefined ? [] : [options.tablesFolder];
    this.scratch = new Scratch(options.scratchFolder, options.runtime);
    this.#files = new FileCache(this.scratch, options.limits.cacheBytes);
  }

  /** A session for SQL that Siltlake wrote. */
  withSession<T>(signal: AbortSignal | undefined, work: Work<T>): Promise<T> {
    return this.#within('own', signal, Number.POSITIVE_INFINITY, work);
  }

  /** Like `withSession`, but with a separate memory limit, so that bulk work leaves room for loads. */
  withBackgroundSession<T>(signal: AbortSignal | undefined, work: Work<T>): Promise<T> {
    return this.#within('background', signal, Number.POSITIVE_INFINITY, work);
  }

  /** A session for users' SQL: no settings, no files but the lake's tables, and a time limit. */
  withLockedSession<T>(signal: AbortSignal | undefined, work: Work<T>): Promise<T> {
    const { runtime, limits } = this.#options;
    return this.#querySlots(async () => {
      // More such queries would take the last threads, and then even reading a file would wait in silence.
      if (abandonedCalls() >= QUERY_THREADS)
        throw new SiltError(
          'engine_busy',
          'Earlier statements that would not stop hold all the threads for queries. Try again later, or restart the process.',
        );
      return this.#locked(signal, runtime.now() + limits.queryTimeMs, work);
    });
  }

  async close(): Promise<void> {
    for (const opened of await Promise.allSettled(Object.values(this.#databases))) {
      if (opened.status === 'fulfilled') opened.value.close();
    }
    await this.scratch.close();
  }

  async #locked<T>(signal: AbortSignal | undefined, deadlineMs: number, work: Work<T>): Promise<T> {
    for (;;) {
      const tried = await this.#within('locked', signal, deadlineMs, (session) => tryWork(session, work));
      if ('result' in tried) return tried.result;
      // A locked database cannot gain a folder, so the work starts over in a new one.
      if (!this.#folders.includes(tried.lackedFolder)) {
        this.#folders.push(tried.lackedFolder);
        this.#retire('locked');
      }
    }
  }

  /** New sessions get a new database. The old one closes with its last session. */
  #retire(kind: Kind): void {
    void this.#databases[kind]?.then((database) => database.sessions === 0 && database.close());
    delete this.#databases[kind];
  }

  #database(kind: Kind): Promise<Database> {
    const { limits } = this.#options;
    this.#databases[kind] ??= Database.open({
      memoryBytes:
        kind === 'background' ? Math.min(BACKGROUND_BYTES, limits.queryMemoryBytes) : limits.queryMemoryBytes,
      spillFolder: this.scratch.newPath(),
      onlyFolders: kind !== 'locked' ? undefined : [this.scratch.folder, ...this.#folders],
    });
    return this.#databases[kind];
  }

  async #within<T>(
    kind: Kind,
    signal: AbortSignal | undefined,
    deadlineMs: number,
    work: Work<T>,
  ): Promise<T> {
    const { runtime, limits } = this.#options;
    const stopReason = (): SiltError | undefined => {
      if (signal?.aborted) return cancelled();
      if (runtime.now() <= deadlineMs) return undefined;
      return new SiltError(
        'query_too_large',
        `The query ran past the time limit of ${limits.queryTimeMs / 1000} s. Narrow it, or raise SILT_LIMIT_QUERY_TIME_MS.`,
      );
    };
    const opening = this.#database(kind);
    const database = await opening;
    database.sessions++;
    const connection = await database.connect();
    const session = new Session({
      database,
      connection,
      scratch: this.scratch,
      files: this.#files,
      limits,
      stopReason,
      beside: (other) => this.#locked(signal, deadlineMs, other),
      whileIdle: (wait) => {
        const slots = Number(kind === 'locked');
        this.#querySlots.concurrency += slots;
        return wait().finally(() => (this.#querySlots.concurrency -= slots));
      },
    });
    try {
      return await work(session);
    } catch (error) {
      if (hasCode(error, 'engine_failed') && this.#databases[kind] === opening) this.#retire(kind);
      throw unlessFull(this.scratch.folder, error);
    } finally {
      await session.close();
      if (--database.sessions === 0 && this.#databases[kind] !== opening) database.close();
    }
  }
}
