// Where AWS documents the types, only the keys have to be found in a file. Finding them in DuckDB copies every
// nested object into memory, so the few rows that bring a new key are picked out while the file is walked.
import { MIB } from '../../base/limits.ts';

const MAX_SAMPLE_LENGTH = 4 * MIB;
/** Stands for any element of an array. */
const ELEMENT = 0;

type KeyTree = Map<string | typeof ELEMENT, KeyTree>;

/** Returns whether `value` had a key, at any depth, that `known` lacked. */
function addKeys(known: KeyTree, value: unknown): boolean {
  let isNew = false;
  const pending: [KeyTree, unknown][] = [[known, value]];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const [tree, container] = next;
    for (const [name, inner] of Object.entries(container as object)) {
      const key = Array.isArray(container) ? ELEMENT : name;
      let child = tree.get(key);
      if (!child) {
        tree.set(key, (child = new Map()));
        isNew = true;
      }
      if (typeof inner === 'object' && inner !== null) pending.push([child, inner]);
    }
  }
  return isNew;
}

/** Gathers rows that between them have every key of all the rows that it is shown. */
export class KeySample {
  readonly #known: KeyTree = new Map();
  #lines = '';

  add(row: string): void {
    if (this.lines !== undefined && addKeys(this.#known, JSON.parse(row))) this.#lines += `${row}\n`;
  }

  /** As JSON Lines. Undefined where it would take too many rows. */
  get lines(): string | undefined {
    return this.#lines.length > MAX_SAMPLE_LENGTH ? undefined : this.#lines;
  }
}
