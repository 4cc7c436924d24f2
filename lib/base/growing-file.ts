// A local file that is read while it is still being written, from its start to its end.
import { EventEmitter, once } from 'node:events';
import { readRange } from './files.ts';
import { MIB } from './limits.ts';

export class GrowingFile {
  readonly path: string;
  readonly #events = new EventEmitter().setMaxListeners(0);
  #bytes = 0;
  #outcome: 'whole' | { error: unknown } | undefined;

  constructor(path: string) {
    this.path = path;
  }

  static whole(path: string): GrowingFile {
    const file = new GrowingFile(path);
    file.end('whole');
    return file;
  }

  /** The file holds at least so many bytes. */
  grewTo(bytes: number): void {
    this.#bytes = bytes;
    this.#events.emit('change');
  }

  /** Whatever was read of it is then void. */
  get hasFailed(): boolean {
    return typeof this.#outcome === 'object';
  }

  /** The first outcome stands. */
  end(outcome: 'whole' | { error: unknown }): void {
    this.#outcome ??= outcome;
    this.#events.emit('change');
  }

  /** Waits until the file has so many bytes, or is whole, and says whether it may still grow. Throws the writer's error. */
  async reach(bytes: number): Promise<boolean> {
    while (!this.#outcome && this.#bytes < bytes) await once(this.#events, 'change');
    if (typeof this.#outcome === 'object') throw this.#outcome.error;
    return !this.#outcome;
  }

  /** Its bytes as they come. This ends only once the file is whole, and else throws the writer's error. */
  async *chunks(): AsyncGenerator<Buffer> {
    for (let offset = 0; ;) {
      const isGrowing = await this.reach(offset + MIB);
      const chunk = await readRange(this.path, offset, MIB);
      if (chunk.length === 0 && !isGrowing) return;
      offset += chunk.length;
      yield chunk;
    }
  }
}
