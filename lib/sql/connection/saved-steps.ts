// A script may be taken up again by a job, or by a repeat with its idempotency key. Its temporary tables cannot be made
// a second time, since the tables that they were read from may have changed by then. So it saves them as it goes.
import { toArray } from '../../base/collections.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { StoredDocument } from '../../storage/document.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { prefixed } from '../../storage/prefixed.ts';
import { type Temporary, temporaryStore } from './temporaries.ts';

type Saved = { temporaries: readonly Temporary[] };

export class SavedSteps {
  readonly #store: ObjectStore;

  constructor(resolver: Resolver, connectionId: string) {
    this.#store = prefixed(temporaryStore(resolver, connectionId), 'steps/');
  }

  /** Gives the furthest statement that any run has reached with a change of its temporary names, and those names. */
  async last(): Promise<(Saved & { next: number }) | undefined> {
    const keys = (await toArray(this.#store.list('done/'))).map(({ key }) =>
      Number(key.slice('done/'.length)),
    );
    const next = Math.max(0, ...keys.filter(Number.isInteger));
    const saved = next > 0 ? await this.#document(`done/${next}`).read() : undefined;
    return saved && { ...saved, next };
  }

  /** Of two runs at once, both go on with what the first one saved. */
  async save(next: number, temporaries: readonly Temporary[]): Promise<readonly Temporary[]> {
    const document = this.#document(`done/${next}`);
    if (await document.create({ temporaries })) return temporaries;
    return (await document.read())?.temporaries ?? temporaries;
  }

  /** Saves what a transaction did to them, for a run that finds its COMMIT done and no step saved after it. */
  saveBeforeCommit(commit: number, temporaries: readonly Temporary[]): Promise<void> {
    return this.#document(`committing/${commit}`).put({ temporaries });
  }

  async beforeCommit(commit: number): Promise<readonly Temporary[] | undefined> {
    return (await this.#document(`committing/${commit}`).read())?.temporaries;
  }

  #document(key: string): StoredDocument<Saved> {
    return new StoredDocument(this.#store, key, 'Run the script again under another idempotency key.');
  }
}
