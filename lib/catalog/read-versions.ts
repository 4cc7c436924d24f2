// Lets a query be run again on the data that it read before, as for a download of a result on a screen.
import { SiltError } from '../base/errors.ts';
import { live, type Resolved, snapshotAt } from '../table/table.ts';

/** The id tells a table or view from a later one of the same name. */
export interface ReadVersion {
  id: string;
  version: number;
}

/** Holds each table and view at the version that was given for it, or else at the first one that is read. */
export class ReadVersions {
  readonly #byName: Map<string, ReadVersion>;

  constructor(given: Record<string, ReadVersion>) {
    this.#byName = new Map(Object.entries(given));
  }

  /** Takes a table back to the version that is held for it. A view keeps no earlier definition to go back to. */
  async apply({ table, latest }: Resolved): Promise<Resolved> {
    const snapshot = live(latest);
    const newest = table.view ?? (snapshot && { id: snapshot.metadata.id, version: snapshot.version });
    if (!newest) return { table, latest };
    const { id, version } = this.#byName.get(table.name) ?? newest;
    this.#byName.set(table.name, { id, version });
    if (id === newest.id && version === newest.version) return { table, latest };
    if (id === newest.id && snapshot)
      return { table, latest: await snapshotAt(table, snapshot, { version }) };
    throw new SiltError(
      'version_not_found',
      `${table.name} has been replaced since this query read it. Run the query again.`,
    );
  }

  toJSON(): Record<string, ReadVersion> {
    return Object.fromEntries(this.#byName);
  }
}
