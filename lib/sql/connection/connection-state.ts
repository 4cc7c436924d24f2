// What a client's connection remembers between statements: its schema, its temporary names and its transaction.
// All of it is plain data, so that a connection can go on in another process.
import { type ErrorCode, hasCode, SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import { DEFAULT_SCHEMA, type TableName } from '../../catalog/names.ts';
import type { Overlay, Resolver } from '../../catalog/resolver.ts';
import type { Listing } from '../../formats/output/result.ts';
import type { WriteOptions } from '../../table/commit/transact.ts';
import { Temporaries, type Temporary } from './temporaries.ts';
import { type Attempts, OpenTransaction, type TransactionState } from './transaction.ts';

/** After a statement has `failed`, the transaction is rolled back, and refuses all but COMMIT and ROLLBACK. */
export type TransactionStatus = 'idle' | 'open' | 'failed';

const REMEMBERED_KEYS = 100;

/** This is how far the statements that came under one idempotency key have run. */
export interface KeyedProgress {
  key: string;
  next: number;
  /** This is the answer of the statement before `next`, unless that was a query. */
  answer?: Listing<object>;
  /** A COMMIT among them failed, and ended a transaction that an earlier request had begun. */
  failedCommit?: { code: ErrorCode; message: string };
}

/** A rollback takes these back to how they were at BEGIN. */
interface Undoable {
  temporaries: readonly Temporary[];
  progress: readonly KeyedProgress[];
}

export interface ConnectionData extends Partial<Undoable> {
  /** This names the folder of its temporary tables. */
  id: string;
  schema?: string;
  touchedMs?: number;
  transaction?: TransactionState & { atBegin: Undoable };
  /** This says why its transaction has failed. */
  failure?: string;
}

/** A connection is stored where no purge looks, so it keeps no message that could quote a row. */
function codeOf(error: unknown): string {
  return error instanceof SiltError ? error.code : 'internal_error';
}

export class ConnectionState {
  schema: string;
  readonly temporaries: Temporaries;
  readonly #id: string;
  #progress: readonly KeyedProgress[];
  #open: { transaction: OpenTransaction; atBegin: Undoable } | undefined;
  #failure: string | undefined;

  constructor(resolver: Resolver, data: ConnectionData) {
    this.#id = data.id;
    this.schema = data.schema ?? DEFAULT_SCHEMA;
    this.temporaries = new Temporaries(resolver, data.id, data.temporaries, data.touchedMs);
    this.#progress = data.progress ?? [];
    this.#failure = data.failure;
    if (!data.transaction) return;
    const { atBegin, ...state } = data.transaction;
    this.#open = { transaction: new OpenTransaction(state), atBegin };
  }

  get status(): TransactionStatus {
    return this.#open ? 'open' : this.#failure === undefined ? 'idle' : 'failed';
  }

  get transaction(): OpenTransaction | undefined {
    return this.#open?.transaction;
  }

  toJSON(): ConnectionData {
    return {
      id: this.#id,
      schema: this.schema,
      temporaries: this.temporaries.all,
      touchedMs: this.temporaries.touchedMs,
      progress: this.#progress,
      transaction: this.#open && { ...this.#open.transaction.state, atBegin: this.#open.atBegin },
      failure: this.#failure,
    };
  }

  /** Gives a resolver for the same request that sees the temporary names, and the tables as the transaction has them. */
  seenThrough(resolver: Resolver): Resolver {
    const { temporaries, transaction } = this;
    if (!transaction && temporaries.all.length === 0) return resolver;
    const overlay: Overlay = {
      async resolve(name: TableName, access, below) {
        const temporary = temporaries.find(name);
        if (temporary) return temporaries.table(temporary);
        if (!transaction) return undefined;
        const found = await below.read(name, access);
        return found.table.isHidden ? found.table : transaction.table(found, access);
      },
      holds: (name) => transaction?.holds(name) ?? false,
    };
    return resolver.withOverlay(overlay);
  }

  progressOf(key: string): KeyedProgress | undefined {
    return this.#progress.find((one) => one.key === sha256(key));
  }

  noteProgress(progress: KeyedProgress): void {
    const key = sha256(progress.key);
    this.#progress = [...this.#progress.filter((one) => one.key !== key), { ...progress, key }].slice(
      -REMEMBERED_KEYS,
    );
  }

  /** Only a conflict or an unknown outcome keeps its code. Any other might tell the client to send it again. */
  noteFailedCommit(key: string, error: unknown): void {
    const failedCommit = hasCode(error, 'serialization_failure', 'commit_unknown', 'transaction_failed')
      ? { code: error.code, message: error.message }
      : {
          code: 'transaction_failed' as const,
          message: `This COMMIT has failed before, and its transaction has ended. The error was ${codeOf(error)}.`,
        };
    this.noteProgress({ key, next: this.progressOf(key)?.next ?? 0, failedCommit });
  }

  assertNotFailed(): void {
    if (this.#failure === undefined) return;
    throw new SiltError(
      'transaction_failed',
      `The transaction has failed. ${this.#failure} End it with ROLLBACK.`,
    );
  }

  begin(beganMs: number, isReadOnly: boolean, attempts?: Attempts): void {
    if (this.#open)
      throw new SiltError('invalid_sql', 'A transaction is open already, and transactions do not nest.');
    this.#open = {
      transaction: new OpenTransaction({ beganMs, isReadOnly, pins: [] }, attempts),
      atBegin: { temporaries: this.temporaries.all, progress: this.#progress },
    };
  }

  /** Gives the new version, or null if nothing was written. Whatever happens, no transaction is open afterwards. */
  async commit(resolver: Resolver, options: WriteOptions): Promise<number | null> {
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure !== undefined)
      throw new SiltError('transaction_failed', `The transaction had failed, and has ended. ${failure}`);
    if (!this.#open) return null;
    try {
      const version = await this.#open.transaction.commit(resolver, options);
      this.#open = undefined;
      return version;
    } catch (error) {
      await this.rollback(resolver);
      // A repeat of this COMMIT would otherwise find no transaction, and seem to succeed.
      if (hasCode(error, 'commit_unknown')) this.#failure = error.message;
      throw error;
    }
  }

  async rollback(resolver: Resolver): Promise<void> {
    const { transaction } = this;
    this.#undo();
    await transaction?.rollback(resolver);
  }

  /** Rolls back any open transaction, which then waits for the client to end it. */
  async fail(resolver: Resolver, error: unknown): Promise<void> {
    if (!this.#open) return;
    await this.rollback(resolver);
    this.#failure = `A statement ended in ${codeOf(error)}.`;
  }

  /** Fails any open transaction but leaves its files, for when it is unknown whether a COMMIT went through. */
  abandon(why: string): void {
    if (!this.#open) return;
    this.#undo();
    this.#failure = why;
  }

  async close(resolver: Resolver): Promise<void> {
    await this.rollback(resolver);
    await this.temporaries.close();
  }

  #undo(): void {
    this.#failure = undefined;
    if (!this.#open) return;
    const { temporaries, progress } = this.#open.atBegin;
    this.temporaries.restore(temporaries);
    [this.#open, this.#progress] = [undefined, progress];
  }
}
