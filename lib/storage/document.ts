// A document is a small JSON object that Siltlake stores beside its tables. It carries a format number, and
// writers that may race change it by compare-and-swap.
import { hasCode, SiltError } from '../base/errors.ts';
import { DEFAULT_LIMITS, type Limits } from '../base/limits.ts';
import { attempts, type Runtime } from '../base/runtime.ts';
import { type ObjectStore, putOver, type StoredObject } from './object-store.ts';

const FORMAT = 1;

/** A writer that loses a swap tries again for `commitTimeMs`, and then throws the error of `timedOut`. */
export interface Retry {
  runtime: Runtime;
  limits?: Limits;
  timedOut?(): SiltError;
}

export function documentBytes(value: object): Buffer {
  return Buffer.from(JSON.stringify({ format: FORMAT, ...value }));
}

/** Whether a document could not be read for a fault of its own, as opposed to an outage. */
export function isUnreadableDocument(error: unknown): error is SiltError {
  return hasCode(error, 'damaged_table', 'unsupported');
}

/**
 * Repeats a compare-and-swap, with jittered pauses, for as long as `attempt` answers false. Use it directly only
 * for an object that has a format of its own, such as a receipt. `what` names the object in the error.
 */
export async function retrySwap<T>(
  { runtime, limits = DEFAULT_LIMITS, timedOut }: Retry,
  what: string,
  attempt: () => Promise<T | false>,
): Promise<T> {
  for await (const _ of attempts(runtime, runtime.now() + limits.commitTimeMs)) {
    const result = await attempt();
    if (result !== false) return result;
  }
  throw timedOut?.() ?? new SiltError('commit_timeout', `Others kept changing ${what}. Try again.`);
}

export class StoredDocument<T extends object> {
  readonly #store: ObjectStore;
  readonly #key: string;
  readonly #remedy: string;
  readonly #isWhole: (value: Partial<T>) => boolean;

  /** `remedy` tells the user what to do if it is damaged. `isWhole` detects valid JSON that lacks a part. */
  constructor(store: ObjectStore, key: string, remedy: string, isWhole = (_: Partial<T>): boolean => true) {
    this.#store = store;
    this.#key = key;
    this.#remedy = remedy;
    this.#isWhole = isWhole;
  }

  parse({ bytes }: StoredObject): T {
    const url = this.#store.url(this.#key);
    let cause: unknown;
    try {
      const { format, ...value } = JSON.parse(bytes.toString()) as { format: number };
      if (format === FORMAT && this.#isWhole(value as Partial<T>)) return value as T;
      if (format > FORMAT) throw new SiltError('unsupported', `${url} is from a newer Siltlake. Upgrade.`);
    } catch (error) {
      if (error instanceof SiltError) throw error;
      cause = error;
    }
    throw new SiltError('damaged_table', `${url} cannot be read. ${this.#remedy}`, { cause });
  }

  async read(): Promise<T | undefined> {
    return (await this.readForSwap())?.value;
  }

  async readForSwap(): Promise<{ value: T; stored: StoredObject } | undefined> {
    const stored = await this.#store.get(this.#key);
    return stored && { value: this.parse(stored), stored };
  }

  put(value: T): Promise<void> {
    return this.#store.put(this.#key, documentBytes(value));
  }

  /** False means that the document exists already. */
  async create(value: T): Promise<boolean> {
    return (await this.#store.create(this.#key, documentBytes(value))) !== undefined;
  }

  /** False means that someone else has changed the document since `previous` was read. */
  async swap(previous: StoredObject | undefined, value: T): Promise<boolean> {
    const [store, key, bytes] = [this.#store, this.#key, documentBytes(value)];
    // A write whose reply was lost looks like a lost race, so finding the same bytes there counts as a success.
    const written = (await putOver(store, key, previous, bytes)) ?? (await store.get(key));
    return written?.bytes.equals(bytes) ?? false;
  }

  /** Applies `change` to the newest value, again after each lost race. Where it gives undefined, nothing is written. */
  update(
    retry: Retry,
    change: (value?: T) => T | undefined | Promise<T | undefined>,
  ): Promise<T | undefined> {
    return retrySwap(retry, this.#store.url(this.#key), async () => {
      const found = await this.readForSwap();
      const next = await change(found?.value);
      return next && (await this.swap(found?.stored, next)) && next;
    });
  }
}
