// An open transaction. It holds each table at the version where it first met it, lets its statements commit to a
// draft of the one table that they write, and at the end commits the draft as one change.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { attempts } from '../../base/runtime.ts';
import { dropHiddenHolders } from '../../catalog/register.ts';
import type { Access, Resolver } from '../../catalog/resolver.ts';
import { horizonOf } from '../../log/horizon.ts';
import { Contention } from '../../log/lease.ts';
import { isolationAdvice } from '../../protocol/conflicts.ts';
import { RENAMED_TO } from '../../protocol/properties/properties.ts';
import type { Change } from '../../table/commit/change.ts';
import { transactOrWithdraw, type WriteOptions, type Written } from '../../table/commit/transact.ts';
import { DraftLog, draftTable } from '../../table/draft/draft-log.ts';
import { discardDraft, draftEntries, squash } from '../../table/draft/squash.ts';
import { live, mustExist, type Resolved, type Services, type Table, type View } from '../../table/table.ts';

/** This is what a name stood for when the transaction first met it. */
interface Pin {
  name: string;
  /** This is -1 where there was no log. */
  version: number;
  id?: string;
  location?: string;
  view?: View;
  /** A statement has depended on its rows. */
  isRead?: boolean;
}

export interface TransactionState {
  beganMs: number;
  isReadOnly: boolean;
  pins: Pin[];
  /** This is the one table that it writes, with the keys of its draft's entries. */
  written?: { name: string; access: Access; entries: string[] };
}

/** These belong to a transaction that can be run again from its BEGIN. */
export interface Attempts {
  /** Makes the whole transaction happen once. */
  request?: WriteOptions['request'];
  /** This lasts through all the attempts, so that one which keeps losing gets the table's lease. */
  contended?: { name: string; contention: Contention };
}

/** Ends a transaction whose idempotency key shows that an earlier run has committed it. */
export class AlreadyCommitted extends Error {
  readonly version: number;

  constructor(version: number) {
    super('The transaction has been committed before.');
    this.version = version;
  }
}

function serializationFailure(why: string): SiltError {
  return new SiltError(
    'serialization_failure',
    `${why}, so nothing of the transaction was committed. Run it again from BEGIN.`,
  );
}

function changedHands(name: string): SiltError {
  return serializationFailure(`${name} has become another table's name`);
}

/** A vacuum takes an old draft even where it keeps the version that the draft continues. */
function draftTaken(name: string): (error: unknown) => never {
  return (error) => {
    throw hasCode(error, 'not_found')
      ? serializationFailure(`VACUUM or PURGE has taken what was written to ${name}`)
      : error;
  };
}

/** Runs a whole transaction, and again after each conflict, for as long as one statement would go on trying. */
export async function repeatTransaction<T>(
  { runtime, limits }: Services,
  request: Attempts['request'],
  run: (shared: Attempts) => Promise<T>,
): Promise<T> {
  const shared: Attempts = { request };
  let deadlineMs: number | undefined;
  try {
    for await (const _ of attempts(runtime, Number.POSITIVE_INFINITY)) {
      try {
        return await run(shared);
      } catch (error) {
        if (!hasCode(error, 'serialization_failure')) throw error;
        if (runtime.now() >= (deadlineMs ??= runtime.now() + limits.commitTimeMs)) break;
      }
    }
    const { name, contention } = shared.contended ?? {};
    const remedy = name && contention?.hasLostToAppends ? ` ${isolationAdvice(name)}` : '';
    throw new SiltError(
      'commit_timeout',
      `Other writers kept changing the transaction's tables for ${limits.commitTimeMs / 1000} s. Nothing of it was committed; try again.${remedy}`,
    );
  } finally {
    await shared.contended?.contention.end();
  }
}

export class OpenTransaction {
  readonly state: TransactionState;
  readonly #attempts: Attempts | undefined;
  /** A log that was read under an older horizon may name files that have been cleaned away since. */
  readonly #logs = new Map<string, { log: DraftLog; horizon: number }>();
  /** These are the tables of the running statement, which compares them by identity. */
  #tables = new Map<string, Promise<Table>>();

  constructor(state: TransactionState, shared?: Attempts) {
    this.state = state;
    this.#attempts = shared;
  }

  holds(name: string): boolean {
    return this.state.pins.some((pin) => pin.name === name);
  }

  /** Gives the table as this transaction sees it. `found` is what its name stands for now. */
  async table(found: Resolved, access: Access): Promise<Table> {
    const { name } = found.table;
    if (access !== 'read') await this.#admitWrite(found.table, access);
    const opening =
      this.#tables.get(name) ?? this.#open(found).then((log) => this.#drafted(found.table, log));
    this.#tables.set(name, opening);
    return opening;
  }

  /** Runs one statement, and notes what it read and wrote. After a failure, the transaction must be rolled back. */
  async statement<T>(resolver: Resolver, run: () => Promise<T>): Promise<T> {
    const before = this.state.written?.entries.length ?? 0;
    this.#tables = new Map();
    let result: T;
    try {
      result = await run();
    } catch (cause) {
      await this.#noteStatement(before);
      if (hasCode(cause, 'name_changed'))
        throw serializationFailure('A name has passed to another table or view');
      if (hasCode(cause, 'damaged_table', 'query_failed', 'not_found', 'version_not_found'))
        await this.#assertKept(resolver, [...this.#tables.keys()]);
      if (hasCode(cause, 'damaged_table')) await this.#assertSameTables(resolver);
      if (hasCode(cause, 'damaged_table', 'query_failed', 'not_found')) await this.#assertDraftKept(resolver);
      throw cause;
    }
    const hasWritten = await this.#noteStatement(before);
    // A purge deletes only the uncommitted files that it saw, and these may hold rows that it erased.
    if (hasWritten) await this.#assertKept(resolver, [present(this.state.written).name]);
    return result;
  }

  /** Gives the table's new version, or null if there was nothing to commit. It ends the transaction in any case. */
  async commit(resolver: Resolver, options: WriteOptions): Promise<number | null> {
    const { written } = this.state;
    if (!written) return null;
    let committed: { version: number; change?: Change } | undefined;
    try {
      const answer = await this.#commitDraft(resolver, options, (version, change) => {
        committed = { version, change };
      });
      if ('withdrawn' in answer) throw serializationFailure(`Another writer has changed ${written.name}`);
      return written.entries.length > 0 && answer.version >= 0 ? answer.version : null;
    } catch (error) {
      // What fails after the entry is in, such as closing a receipt, must not look like a rollback.
      if (committed) return committed.version;
      // An entry that may yet land keeps its files.
      if (hasCode(error, 'commit_unknown')) this.state.written = undefined;
      throw hasCode(error, 'name_changed')
        ? serializationFailure(`${written.name} has passed to another table or view`)
        : error;
    } finally {
      await this.#discard(resolver, committed?.change);
    }
  }

  rollback(resolver: Resolver): Promise<void> {
    return this.#discard(resolver);
  }

  async #commitDraft(
    resolver: Resolver,
    options: WriteOptions,
    onCommit: (version: number, change: Change | undefined) => void,
  ): Promise<Written | { withdrawn: true }> {
    const { name, access, entries: keys } = present(this.state.written);
    const found = await resolver.read(name, access);
    if (found.table.isHidden) mustExist(found.table, undefined);
    const log = await this.#open(found);
    const entries = await draftEntries(found.table.log, keys).catch(draftTaken(name));
    let change: Change | undefined;
    const table: Table = {
      ...found.table,
      onCommit(_, version) {
        onCommit(version, change);
        found.table.onCommit(found.table, version);
      },
    };
    const shared = this.#attempts;
    if (shared && shared.contended?.name !== name) {
      await shared.contended?.contention.end();
      shared.contended = { name, contention: new Contention(table.log.store, table.runtime) };
    }
    const [request, contention] = [shared?.request ?? options.request, shared?.contended?.contention];
    const own = { ...options, request, contention, plannedMs: this.state.beganMs };
    return transactOrWithdraw<true>(table, own, async (_, commit) => {
      if (entries.length === 0) return { version: log.base?.version ?? -1, rows: 0 };
      return table.engine.withSession(options.signal, async (session) => {
        const isRead = this.#pinOf(name)?.isRead ?? false;
        change = await squash(session, this.#drafted(table, log), log.base, entries, isRead).catch(
          draftTaken(name),
        );
        if (!live(log.held)) await dropHiddenHolders(table);
        return (await commit(session, change, { plannedOn: { base: log.base } })) ?? { withdrawn: true };
      });
    });
  }

  /** What cannot be deleted now is left to VACUUM. */
  async #discard(resolver: Resolver, committed?: Change): Promise<void> {
    const { written } = this.state;
    this.state.written = undefined;
    if (!written || written.entries.length === 0) return;
    const { name, access, entries } = written;
    const location = this.#pinOf(name)?.location;
    const discard = async (): Promise<void> => {
      const table = await (location
        ? resolver.asOwner().resolve({ name, location }, access)
        : resolver.asOwner().resolve(name, access));
      // A purge may have taken some of them.
      const left = await inParallel(entries, (key) => draftEntries(table.log, [key]).catch(() => []));
      await discardDraft(table, left.flat(), committed);
    };
    await discard().catch(() => undefined);
  }

  async #admitWrite(table: Table, access: Access): Promise<void> {
    const { written } = this.state;
    if (written?.name === table.name) {
      // COMMIT checks the rights again, for the most that any statement needed.
      if (written.access === 'insert' || (written.access === 'write' && access !== 'insert'))
        written.access = access;
      return;
    }
    if (written)
      throw new SiltError(
        'unsupported',
        `A transaction can write to one table, and this one has written to ${written.name}. Write to ${table.name} in a transaction of its own.`,
      );
    this.state.written = { name: table.name, access, entries: [] };
    const request = this.#attempts?.request;
    const earlier =
      request && (await transactOrWithdraw(table, { request }, async () => ({ withdrawn: true })));
    if (earlier && !('withdrawn' in earlier)) throw new AlreadyCommitted(earlier.version);
  }

  /** Tells whether the statement added an entry to the draft, which had `before` of them. */
  async #noteStatement(before: number): Promise<boolean> {
    const { written } = this.state;
    const log = written && this.#logs.get(written.name)?.log;
    if (written && log) written.entries = log.keys;
    const last = (written?.entries.length ?? 0) > before ? log?.held?.segment.commits.at(-1) : undefined;
    const isBlind = last && (await log?.readCommit(last.version, last.etag))?.commitInfo?.isBlindAppend;
    for (const pin of this.state.pins)
      if (this.#tables.has(pin.name) && !(isBlind && pin.name === written?.name)) pin.isRead = true;
    return last !== undefined;
  }

  async #assertKept(resolver: Resolver, names: string[]): Promise<void> {
    await inParallel(names, async (name) => {
      try {
        await this.#open(await resolver.asOwner().read(name));
      } catch (error) {
        if (await resolver.may(name, 'read')) throw error;
        throw serializationFailure('A table that it used has been renamed, vacuumed or purged');
      }
    });
  }

  async #assertDraftKept(resolver: Resolver): Promise<void> {
    const { written } = this.state;
    if (!written || written.entries.length === 0) return;
    const { table } = await resolver.asOwner().read(written.name);
    await draftEntries(table.log, written.entries).catch(draftTaken(written.name));
  }

  /** A rename takes a table's files along, and the name's next table hides that there was one. */
  async #assertSameTables(resolver: Resolver): Promise<void> {
    await inParallel([...this.#tables.keys()], async (name) => {
      const [id, { latest }] = [this.#pinOf(name)?.id, await resolver.asOwner().read(name)];
      if (id !== undefined && id !== latest?.metadata.id) throw changedHands(name);
    });
  }

  #pinOf(name: string): Pin | undefined {
    return this.state.pins.find((pin) => pin.name === name);
  }

  #drafted(table: Table, log: DraftLog): Table {
    return draftTable({ ...table, view: this.#pinOf(table.name)?.view }, log);
  }

  async #open({ table, latest }: Resolved): Promise<DraftLog> {
    const { name, location, view } = table;
    if (!this.holds(name))
      this.state.pins.push({ name, version: latest?.version ?? -1, id: latest?.metadata.id, location, view });
    const pin = present(this.#pinOf(name));
    const horizon = latest ? horizonOf(latest) : 0;
    if (pin.location !== location || (latest?.version ?? -1) < pin.version) throw changedHands(name);
    if (latest && latest.version > pin.version && RENAMED_TO in latest.metadata.configuration)
      throw serializationFailure(`${name} has been renamed`);
    if (pin.version >= 0 && horizon > pin.version)
      throw serializationFailure(`VACUUM or PURGE has taken version ${pin.version} of ${name}`);
    const held = this.#logs.get(name);
    if (held?.horizon === horizon) return held.log;
    const base = latest && pin.version >= 0 ? await table.log.at(pin.version, latest) : undefined;
    if (base?.metadata.id !== pin.id) throw changedHands(name);
    const { written } = this.state;
    const log = await DraftLog.open(
      table.log,
      table.runtime,
      base,
      written?.name === name ? written.entries : [],
    ).catch(draftTaken(name));
    this.#logs.set(name, { log, horizon });
    return log;
  }
}
