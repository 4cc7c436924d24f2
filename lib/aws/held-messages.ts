import { inParallel } from '../base/concurrency.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Message, WorkQueue } from './work-queue.ts';

/** The queue's own timeout is far longer. With this one, the messages of a dead function are soon back. */
const LEASE_SECONDS = 120;
const RENEW_MS = 40_000;
const MAX_MESSAGES = 1000;
const MAX_GATHER_MS = 3000;
const RECEIVERS = 8;

/** The messages that one invocation has taken and not yet finished. */
export class HeldMessages {
  readonly #queue: WorkQueue;
  readonly #held: Set<Message>;
  readonly #delivered: ReadonlySet<Message>;
  readonly #finished: Message[] = [];
  readonly #timer: NodeJS.Timeout;
  #renewing: Promise<void>;

  constructor(queue: WorkQueue, delivered: readonly Message[]) {
    this.#queue = queue;
    this.#held = new Set(delivered);
    this.#delivered = new Set(delivered);
    const renew = (): Promise<void> => queue.hide([...this.#held], LEASE_SECONDS).catch(() => undefined);
    this.#renewing = renew();
    this.#timer = setInterval(() => {
      this.#renewing = this.#renewing.then(renew);
    }, RENEW_MS);
  }

  get all(): Message[] {
    return [...this.#held];
  }

  /**
   * Lambda hands over more than ten messages only after a window, which delays a lone upload.
   * So the function takes more itself, for as long as they keep coming.
   */
  async gather(runtime: Runtime): Promise<void> {
    const endMs = runtime.now() + MAX_GATHER_MS;
    const take = async (waitSeconds: number): Promise<boolean> => {
      const messages = await this.#queue.receive(waitSeconds, LEASE_SECONDS).catch(() => []);
      for (const message of messages) this.#held.add(message);
      return messages.length > 0;
    };
    if (!(await take(0)) && this.#held.size < 10) return;
    await inParallel(Array.from({ length: RECEIVERS }), async () => {
      while (this.#held.size < MAX_MESSAGES && runtime.now() < endMs && (await take(1)));
    });
  }

  /** Lambda deletes the messages that it delivered, once the function has returned. */
  async finish(messages: readonly Message[]): Promise<void> {
    for (const message of messages) this.#held.delete(message);
    this.#finished.push(...messages.filter((message) => this.#delivered.has(message)));
    await this.#delete(messages.filter((message) => !this.#delivered.has(message)));
  }

  /** Call this before work that may kill the function, which would bring Lambda's finished messages back. */
  deleteFinished(): Promise<void> {
    return this.#delete(this.#finished.splice(0));
  }

  /** What is still held goes back to the queue when its lease ends. */
  async release(): Promise<void> {
    clearInterval(this.#timer);
    await this.#renewing;
  }

  /** A message that comes back is harmless: its file has a receipt. */
  async #delete(messages: readonly Message[]): Promise<void> {
    await this.#queue.delete(messages).catch(() => undefined);
  }
}
