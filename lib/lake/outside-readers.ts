// Serves the engines that do not find tables by their folders. One table's failure stops no other's update.
import { inParallel } from '../base/concurrency.ts';
import { parseTableName } from '../catalog/names.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Metadata } from '../protocol/actions.ts';
import { isWebHdfsUrl } from '../storage/hdfs/webhdfs-url.ts';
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
  readonly #registered = new WeakSet<Metadata>();

  constructor(resolver: Resolver) {
    this.#resolver = resolver;
  }

  /** Updates the entries of these tables, or else of all that the lake or the registry has. */
  async register(registry: ExternalCatalog, names?: readonly string[]): Promise<PublishFailure[]> {
    const all = names ?? [
      // Neither Athena nor a function reaches Hadoop.
      ...(await this.#resolver.all())
        .filter(({ location }) => !isWebHdfsUrl(location))
        .map(({ name }) => name),
      ...(await registry.names()),
    ];
    const failures: PublishFailure[] = [];
    await inParallel(new Set(all), (table) =>
      this.#update(registry, table).catch((error: unknown) => failures.push({ table, error })),
    );
    return failures;
  }

  /** The same after commits that have just been read. An entry shows only the metadata, which few commits change. */
  async registerChanged(registry: ExternalCatalog, names: readonly string[]): Promise<PublishFailure[]> {
    const changed: string[] = [];
    for (const name of names) {
      const { held } = (await this.#resolver.resolve({ folders: parseTableName(name) }, 'read')).log;
      if (!held || !this.#registered.has(held.metadata)) changed.push(name);
    }
    return this.register(registry, changed);
  }

  /** Runs the publishers of the lake's own tables, in case the work after a commit was missed. */
  async republish(): Promise<PublishFailure[]> {
    const failures: PublishFailure[] = [];
    for (const table of await this.#resolver.all())
      if (table.location === undefined)
        await publishCommit(table, table.log.held?.version).catch((error: unknown) =>
          failures.push({ table: table.name, error }),
        );
    return failures;
  }

  async #update(registry: ExternalCatalog, name: string): Promise<void> {
    let latest: Snapshot | undefined;
    await registry.update(name, async () => (latest = live((await this.#resolver.read(name)).latest)));
    if (latest) this.#registered.add(latest.metadata);
  }
}
