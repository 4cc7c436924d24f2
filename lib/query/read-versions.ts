// Lets a query be run again on the data that it read before, as for a download of a result on a screen.
import { SiltError } from '../base/errors.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { snapshotAt, type Table, type View } from '../table/table.ts';

/** The id tells a table or view from a later one of the same name. */
export interface ReadVersion {
  id: string;
  version: number;
}

function replaced(name: string): SiltError {
  return new SiltError(
    'version_not_found',
    `${name} has been replaced since this query read it. Run the query again.`,
  );
}

/** Holds each table and view at the version that was given for it, or else at the first one that is read. */
export class ReadVersions {
  readonly #byName: Map<string, ReadVersion>;

  constructor(given: Record<string, ReadVersion>) {
    this.#byName = new Map(Object.entries(given));
  }

  /** The snapshot that the query is to take for the table's newest. */
  async snapshotOf(table: Table, latest: Snapshot): Promise<Snapshot> {
    const { id, version } = this.#hold(table.name, { id: latest.metadata.id, version: latest.version });
    if (id !== latest.metadata.id) throw replaced(table.name);
    return version === latest.version ? latest : snapshotAt(table, latest, { version });
  }

  /** A view keeps no earlier definition to go back to. */
  assertSameView(name: string, view: View): void {
    const { id, version } = this.#hold(name, { id: view.id, version: view.version });
    if (id !== view.id || version !== view.version) throw replaced(name);
  }

  toJSON(): Record<string, ReadVersion> {
    return Object.fromEntries(this.#byName);
  }

  #hold(name: string, newest: ReadVersion): ReadVersion {
    const held = this.#byName.get(name) ?? newest;
    this.#byName.set(name, held);
    return held;
  }
}
