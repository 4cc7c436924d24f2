// Serves the engines that do not find tables by their folders. One table's failure stops no other's update.
import { inParallel } from '../base/concurrency.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { publishCommit } from '../table/publish/publishers.ts';
import { live } from '../table/table.ts';

/** This is another system's list of the lake's tables, such as Glue. Names are `schema.table`. */
export interface ExternalCatalog {
  names(): Promise<string[]>;
  /** Makes a name's entry agree with what `read` then gives. */
  update(name: string, read: () => Promise<Snapshot | undefined>): Promise<void>;
}

export interface PublishFailure {
  table: string;
  error: unknown;
}

export class OutsideReaders {
  readonly #resolver: Resolver;

  constructor(resolver: Resolver) {
    this.#resolver = resolver;
  }

  /** Updates the entries of these tables, or else of all that the lake or the registry has. */
  async register(registry: ExternalCatalog, names?: readonly string[]): Promise<PublishFailure[]> {
    const all = names ?? [
      ...(await this.#resolver.all()).map(({ name }) => name),
      ...(await registry.names()),
    ];
    const failures: PublishFailure[] = [];
    await inParallel(new Set(all), (table) =>
      registry
        .update(table, async () => live((await this.#resolver.read(table)).latest))
        .catch((error: unknown) => failures.push({ table, error })),
    );
    return failures;
  }

  /** Runs the publishers of the lake's own tables, in case the work after a commit was missed. */
  async republish(): Promise<PublishFailure[]> {
    const failures: PublishFailure[] = [];
    for (const table of await this.#resolver.all())
      if (table.location === undefined)
        await publishCommit(table).catch((error: unknown) => failures.push({ table: table.name, error }));
    return failures;
  }
}
