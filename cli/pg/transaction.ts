// A client's transaction as PostgreSQL's clients expect it to behave, on top of the lake's.
import { shown } from '../../lib/base/errors.ts';
import type { Backend } from './backends/backend.ts';
import { notSupported, PgError } from './errors.ts';
import type { Outcome } from './portals.ts';
import type { Settings } from './settings.ts';

const MAX_SAVEPOINTS = 1000;

export class Transaction {
  /** These are ReadyForQuery's letters for idle, in a transaction, and in a failed one. */
  status: 'I' | 'T' | 'E' = 'I';
  readonly #backend: Backend;
  readonly #settings: Settings;
  readonly #onEnd: () => Promise<void>;
  #isInDoubt = false;
  #writes = 0;
  #savepoints: { name: string; writes: number }[] = [];

  constructor(backend: Backend, settings: Settings, onEnd: () => Promise<void>) {
    this.#backend = backend;
    this.#settings = settings;
    this.#onEnd = onEnd;
  }

  /** Any error fails an open transaction, also one that the lake never heard of. */
  fail(): void {
    if (this.status === 'T') this.status = 'E';
  }

  assertNotFailed(): void {
    if (this.status === 'E') throw new PgError('25P02', 'The transaction has failed. End it with ROLLBACK.');
  }

  noteWrite(tag: string): void {
    if (this.#settings.isOn(this.status === 'I' ? 'default_transaction_read_only' : 'transaction_read_only'))
      throw new PgError('25006', `${tag} cannot run in a read-only transaction.`);
    this.#writes++;
  }

  async begin(isReadOnly = this.#settings.isOn('default_transaction_read_only')): Promise<Outcome> {
    if (this.status !== 'I')
      return { tag: 'BEGIN', warning: new PgError('25001', 'A transaction is open already.') };
    this.#isInDoubt = true;
    await this.#send('BEGIN');
    this.#isInDoubt = false;
    [this.status, this.#writes, this.#savepoints] = ['T', 0, []];
    this.#settings.begin();
    this.setReadOnly(isReadOnly);
    return { tag: 'BEGIN' };
  }

  setReadOnly(isReadOnly: boolean | undefined): Outcome {
    if (isReadOnly !== undefined && this.status !== 'I')
      this.#settings.set('transaction_read_only', String(isReadOnly), true);
    return { tag: 'SET' };
  }

  /** A COMMIT of a failed transaction rolls it back, and says so in its tag. */
  async end(wantsCommit: boolean): Promise<Outcome> {
    const tag = wantsCommit && this.status !== 'E' ? 'COMMIT' : 'ROLLBACK';
    if (this.status === 'I') return { tag, warning: new PgError('25P01', 'No transaction is open.') };
    let isCommitted = false;
    try {
      this.#isInDoubt = true;
      await this.#send(tag, tag === 'COMMIT' && this.#writes > 0);
      this.#isInDoubt = false;
      isCommitted = tag === 'COMMIT';
      return { tag };
    } finally {
      this.status = 'I';
      this.#settings.end(isCommitted);
      await this.#onEnd();
    }
  }

  /** After a BEGIN or an end that failed, the lake may have a transaction open, which would swallow later writes. */
  async settle(): Promise<void> {
    if (this.#isInDoubt) await this.#send('ROLLBACK');
    this.#isInDoubt = false;
  }

  savepoint(name: string): Outcome {
    if (this.status === 'I') throw new PgError('25P01', 'A savepoint needs a transaction.');
    if (this.#savepoints.length >= MAX_SAVEPOINTS)
      throw new PgError('54000', `A transaction can have at most ${MAX_SAVEPOINTS} savepoints.`);
    this.#savepoints.push({ name, writes: this.#writes });
    return { tag: 'SAVEPOINT' };
  }

  release(name: string): Outcome {
    this.#savepoints.length = this.#indexOf(name);
    return { tag: 'RELEASE' };
  }

  /** The lake has no savepoints, but drivers put them around their own queries, where there is nothing to undo. */
  rollbackTo(name: string): Outcome {
    const index = this.#indexOf(name);
    if (this.#savepoints[index]?.writes !== this.#writes || this.#backend.status !== 'open')
      throw notSupported(
        'A savepoint cannot undo a write or a failed statement. ROLLBACK undoes the whole transaction.',
      );
    this.#savepoints.length = index + 1;
    this.status = 'T';
    return { tag: 'ROLLBACK' };
  }

  #indexOf(name: string): number {
    const index = this.status === 'I' ? -1 : this.#savepoints.findLastIndex((one) => one.name === name);
    if (index < 0) throw new PgError('3B001', `There is no savepoint ${shown(name)}.`);
    return index;
  }

  async #send(sql: string, writes = false): Promise<void> {
    await (await this.#backend.run(sql, { writes, changesConnection: true })).close();
  }
}
