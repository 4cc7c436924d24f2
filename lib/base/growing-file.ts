// A local file that is read while it is still being written, from its start to its end.
import { EventEmitter, once } from 'node:events';

export class GrowingFile {
  readonly path: string;
  readonly #events = new EventEmitter().setMaxListeners(0);
  #bytes = 0;
  #outcome: 'whole' | { error: unknown } | undefined;

  constructor(path: string) {
    this.path = path;
  }

  /** The file holds at least so many bytes. */
  grewTo(bytes: number): void {
    this.#bytes = bytes;
    this.#events.emit('change');
  }

  end(outcome: 'whole' | { error: unknown }): void {
    this.#outcome = outcome;
    this.#events.emit('change');
  }

  /** Waits until the file has so many bytes, or is whole, and says whether it may still grow. Throws the writer's error. */
  async reach(bytes: number): Promise<boolean> {
    while (!this.#outcome && this.#bytes < bytes) await once(this.#events, 'change');
    if (typeof this.#outcome === 'object') throw this.#outcome.error;
    return !this.#outcome;
  }
}
