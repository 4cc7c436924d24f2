// A connection whose state lies in the lake between requests, so that any process can serve the next one. A request
// holds it by a mark in that document, which it renews for as long as it runs.
import { toArray } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { type ConnectionData, ConnectionState } from '../../sql/connection/connection-state.ts';
import { CONNECTION_LIFETIME_MS, expireTemporaries } from '../../sql/connection/temporaries.ts';
import { StoredDocument } from '../../storage/document.ts';

const POLL_MS = 500;
/** A request that has not renewed its mark for this long is taken for dead. */
const HOLD_MS = 30_000;

interface ConnectionRecord {
  /** Only this caller can use it. */
  userName?: string;
  userId?: string;
  usedMs: number;
  state: ConnectionData;
  holder?: { id: string; untilMs: number; isCancelled?: boolean };
  isClosed?: boolean;
}

/** Deletes what was stored for connections that were never closed. On AWS, the bucket expires their records. */
export async function expireConnections(resolver: Resolver): Promise<void> {
  const { storage, services } = resolver;
  await expireTemporaries(resolver);
  if (storage.signer) return;
  const beforeMs = services.runtime.now() - CONNECTION_LIFETIME_MS;
  const expired = (await toArray(storage.connections.list(''))).filter(
    ({ modifiedMs }) => modifiedMs < beforeMs,
  );
  if (expired.length > 0) await storage.connections.delete(expired.map(({ key }) => key));
}

function lostRequest(): string {
  return 'A request on this connection broke off. If that was a COMMIT, the history shows whether it went through.';
}

export class StoredConnection {
  readonly #resolver: Resolver;
  readonly #key: string;
  readonly #document: StoredDocument<ConnectionRecord>;

  /** `resolver` is the caller's. The id is a secret, so only its hash is stored. */
  constructor(resolver: Resolver, id: string) {
    this.#resolver = resolver;
    this.#key = sha256(id);
    this.#document = new StoredDocument(resolver.storage.connections, this.#key, 'Open another connection.');
  }

  async create(): Promise<ConnectionState> {
    const { userName, services } = this.#resolver;
    const state = new ConnectionState(this.#resolver, { id: services.runtime.uuid() });
    await this.#document.put({
      userName,
      userId: this.#resolver.user?.id,
      usedMs: services.runtime.now(),
      state: state.toJSON(),
    });
    return state;
  }

  async read(): Promise<ConnectionState> {
    return this.#stateOf(this.#own(await this.#document.read()));
  }

  /** Runs `work` as the connection's only request, and stores the state that it leaves, also if it fails. */
  async use<T>(work: (state: ConnectionState, cancelled: AbortSignal) => Promise<T>): Promise<T> {
    const { services } = this.#resolver;
    const { runtime } = services;
    const id = runtime.uuid();
    let state!: ConnectionState;
    await this.#document.update(services, (found) => {
      const record = this.#own(found);
      if (this.#isHeld(record) && record.holder?.id !== id)
        throw new SiltError('connection_busy', 'Another request is running on this connection. Wait for it.');
      state = this.#stateOf(record);
      return { ...record, state: state.toJSON(), holder: { id, untilMs: runtime.now() + HOLD_MS } };
    });
    const controller = new AbortController();
    const stopWatching = this.#watch(id, controller);
    try {
      return await work(state, controller.signal);
    } finally {
      await stopWatching();
      await this.#release(id, state);
    }
  }

  /** Asks the request that is running to stop. */
  async cancel(): Promise<void> {
    await this.#document.update(this.#resolver.services, (found) => {
      const record = this.#own(found);
      return record.holder && { ...record, holder: { ...record.holder, isCancelled: true } };
    });
  }

  /** A request that is running is stopped, and cleans up after itself. */
  async close(): Promise<void> {
    const { services } = this.#resolver;
    const closed = await this.#document.update(services, (found) => ({
      ...this.#own(found),
      isClosed: true,
    }));
    if (closed && !this.#isHeld(closed)) await this.#erase(this.#stateOf(closed));
  }

  async #erase(state: ConnectionState): Promise<void> {
    await state.close(this.#resolver);
    await this.#resolver.storage.connections.delete([this.#key]);
  }

  async #release(id: string, state: ConnectionState): Promise<void> {
    const { services } = this.#resolver;
    const released = await this.#document.update(services, (record) =>
      record?.holder?.id === id
        ? { ...record, usedMs: services.runtime.now(), state: state.toJSON(), holder: undefined }
        : undefined,
    );
    if (!released) throw new SiltError('commit_unknown', lostRequest());
    if (released.isClosed) await this.#erase(state);
  }

  /** Renews the mark, and watches for a cancel, until the returned function is called. */
  #watch(id: string, controller: AbortController): () => Promise<void> {
    const { services } = this.#resolver;
    const { runtime } = services;
    const renewed = (record: ConnectionRecord | undefined): ConnectionRecord | undefined => {
      const holder = record?.holder?.id === id ? record.holder : undefined;
      if (!holder || holder.isCancelled === true || record?.isClosed) controller.abort();
      const isDue = record && holder && holder.untilMs - runtime.now() < (HOLD_MS * 2) / 3;
      return isDue ? { ...record, holder: { ...holder, untilMs: runtime.now() + HOLD_MS } } : undefined;
    };
    let [looking, isStopped] = [Promise.resolve(), false];
    const look = (): void => {
      looking = this.#document
        .update(services, renewed)
        .catch(() => undefined)
        .then(() => {
          if (!isStopped) cancelTimer = runtime.defer(POLL_MS, look);
        });
    };
    let cancelTimer = runtime.defer(POLL_MS, look);
    return () => {
      isStopped = true;
      cancelTimer();
      return looking;
    };
  }

  #isHeld({ holder }: ConnectionRecord): boolean {
    return holder !== undefined && holder.untilMs > this.#resolver.services.runtime.now();
  }

  #stateOf(record: ConnectionRecord): ConnectionState {
    const state = new ConnectionState(this.#resolver, record.state);
    if (record.holder && !this.#isHeld(record)) state.abandon(lostRequest());
    return state;
  }

  /** Another caller's connection looks like one that does not exist. */
  #own(record: ConnectionRecord | undefined): ConnectionRecord {
    const { userName, services } = this.#resolver;
    const isLive =
      record && !record.isClosed && services.runtime.now() - record.usedMs < CONNECTION_LIFETIME_MS;
    if (isLive && record.userName === userName && record.userId === this.#resolver.user?.id) return record;
    throw new SiltError(
      'connection_not_found',
      'There is no such connection: it was closed, or went unused for a day. Open another one.',
    );
  }
}
