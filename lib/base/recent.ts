/** Keeps the values that were used last, up to a total length of their keys. */
export class Recent<T> {
  readonly #values = new Map<string, T>();
  readonly #capacity: number;
  #length = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get(key: string): T | undefined {
    const value = this.#values.get(key);
    if (value !== undefined) this.set(key, value);
    return value;
  }

  /** A key that would take over an eighth of the room is not kept. */
  set(key: string, value: T): void {
    if (key.length > this.#capacity / 8) return;
    if (!this.#values.delete(key)) this.#length += key.length;
    this.#values.set(key, value);
    for (const oldest of this.#values.keys()) {
      if (this.#length <= this.#capacity) return;
      this.#values.delete(oldest);
      this.#length -= oldest.length;
    }
  }
}
