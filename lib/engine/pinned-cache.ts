interface Entry<T> {
  value: Promise<T>;
  weight: number;
  pins: number;
}

export interface Pin<T> {
  value: T;
  release(): Promise<void>;
}

/** Keeps what was used last, up to a total weight. An entry in use is never evicted. */
export class PinnedCache<T> {
  readonly #entries = new Map<string, Entry<T>>();
  readonly #capacity: number;
  readonly #dispose: (value: T) => Promise<void>;
  #weight = 0;

  constructor(capacity: number, dispose: (value: T) => Promise<void>) {
    this.#capacity = capacity;
    this.#dispose = dispose;
  }

  async pin(key: string, weight: number, create: () => Promise<T>): Promise<Pin<T>> {
    const cached = this.#entries.get(key);
    const entry = cached ?? { value: create(), weight, pins: 0 };
    if (!cached) this.#weight += weight;
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    entry.pins++;
    const release = async (): Promise<void> => {
      entry.pins--;
      await this.#evict();
    };
    try {
      return { value: await entry.value, release };
    } catch (error) {
      if (this.#entries.get(key) === entry) this.#remove(key, entry);
      // Another caller's cancellation is no reason for this one to fail.
      if (cached) return this.pin(key, weight, create);
      throw error;
    }
  }

  #remove(key: string, entry: Entry<T>): void {
    this.#entries.delete(key);
    this.#weight -= entry.weight;
  }

  async #evict(): Promise<void> {
    for (const [key, entry] of this.#entries) {
      if (this.#weight <= this.#capacity) return;
      if (entry.pins > 0) continue;
      this.#remove(key, entry);
      await this.#dispose(await entry.value);
    }
  }
}
