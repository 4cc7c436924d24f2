// Serves the engines that do not find tables by their folders. One table's failure stops no other's update.
import { inParallel } from '../base/concurrency.ts';
import { ignoring } from '../base/errors.ts';
import { parseTableName } from '../catalog/names.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Metadata } from '../protocol/actions.ts';
import { isWebHdfsUrl } from '../storage/hdfs/webhdfs-url.ts';
import { isPublished, lineageOf, pointerOf } from '../table/publish/iceberg/pointer.ts';
import { publishCommit } from '../table/publish/publishers.ts';
import { live } from '../table/table.ts';

/** A published table is listed a second time, in a schema whose name ends so. A real table of that name comes first. */
const ICEBERG_SUFFIX = '__iceberg';

/** With `icebergMetadata`, the URI of a metadata file, the table is listed as Iceberg. */
export type ListedTable = Snapshot & { icebergMetadata?: string };

function icebergName(name: string): string {
  return name.replace('.', `${ICEBERG_SUFFIX}.`);
}

/** This is another system's list of the lake's tables, such as Glue. Names are `schema.table`. */
export interface ExternalCatalog {
  names(): Promise<string[]>;
  /** Makes a name's entry agree with what `read` then gives. */
  update(name: string, read: () => Promise<ListedTable | undefined>): Promise<void>;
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
    if (names) return this.#updateAll(registry, [...names, ...names.map(icebergName)]);
    // Neither Athena nor a function reaches Hadoop.
    const tables = (await this.#resolver.all()).filter(({ location }) => !isWebHdfsUrl(location));
    return this.#updateAll(registry, [
      ...tables.flatMap(({ name, log }) => (isPublished(log.held) ? [name, icebergName(name)] : name)),
      ...(await registry.names()),
    ]);
  }

  /** The same after commits that have just been read. A Delta entry shows only the metadata, which few commits change. */
  async registerChanged(registry: ExternalCatalog, names: readonly string[]): Promise<PublishFailure[]> {
    const changed: string[] = [];
    for (const name of names) {
      const { held } = (await this.#resolver.resolve({ folders: parseTableName(name) }, 'read')).log;
      if (!held || !this.#registered.has(held.metadata)) changed.push(name, icebergName(name));
      else if (isPublished(held)) changed.push(icebergName(name));
    }
    return this.#updateAll(registry, changed);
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

  async #updateAll(registry: ExternalCatalog, names: readonly string[]): Promise<PublishFailure[]> {
    const failures: PublishFailure[] = [];
    await inParallel(new Set(names), (table) =>
      this.#update(registry, table)
        // A schema's name may leave no room for the suffix.
        .catch(ignoring('invalid_name'))
        .catch((error: unknown) => failures.push({ table, error })),
    );
    return failures;
  }

  async #update(registry: ExternalCatalog, name: string): Promise<void> {
    let latest: Snapshot | undefined;
    await registry.update(name, async () => {
      latest = live((await this.#resolver.read(name)).latest);
      return latest ?? this.#asIceberg(name);
    });
    if (latest) this.#registered.add(latest.metadata);
  }

  /** Gives the published table that a name with the suffix stands for. */
  async #asIceberg(name: string): Promise<ListedTable | undefined> {
    if (!name.includes(`${ICEBERG_SUFFIX}.`)) return undefined;
    const { table, latest } = await this.#resolver.read(name.replace(`${ICEBERG_SUFFIX}.`, '.'));
    if (!isPublished(latest) || table.location !== undefined) return undefined;
    const { lineage, fault, metadata } = (await pointerOf(table).read()) ?? {};
    const isListed = lineage === lineageOf(latest) && !fault && metadata !== undefined;
    return isListed ? { ...latest, icebergMetadata: metadata } : undefined;
  }
}
