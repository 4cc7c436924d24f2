// A publisher writes files beside a table's log, for engines that cannot read the log. Commits, vacuum and purge
// know only this list. Glue is not on it, since it names no data file: see lake/outside-readers.ts.
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { ICEBERG_FOLDER } from '../../protocol/paths.ts';
import { ICEBERG, isEnabled, MANIFESTS } from '../../protocol/properties/properties.ts';
import type { Table } from '../table.ts';
import { assertManifestProperties, MANIFEST_FOLDER, refreshManifests, writeManifests } from './manifests.ts';

interface TablePublisher {
  /** The table property that makes it follow each commit. */
  property: string;
  /** Where its files lie in the table's folder. Vacuum leaves them alone. */
  folder: string;
  /** Refuses a definition that it could not publish. `keepsFiles` says that those of `base` stay. */
  assertSupports(
    session: Session,
    table: Table,
    definition: Definition,
    base: Snapshot | undefined,
    keepsFiles: boolean,
  ): Promise<void>;
  publish(table: Table, latest: Snapshot): Promise<unknown>;
  /** Makes its files stop naming what a purge erased, whether or not its property is set. */
  afterPurge(table: Table, latest: Snapshot): Promise<void>;
  /** The same for the versions that a vacuum is about to let go, if its files name past versions. */
  beforeVacuum?(table: Table, latest: Snapshot): Promise<void>;
}

async function tidyIceberg(table: Table, latest: Snapshot): Promise<void> {
  await (await import('./iceberg/publish.ts')).tidyIceberg(table, latest);
}

export const PUBLISHERS: readonly TablePublisher[] = [
  {
    property: MANIFESTS,
    folder: MANIFEST_FOLDER,
    assertSupports: (session, { name }, definition, base, keepsFiles) =>
      assertManifestProperties(session, name, definition, keepsFiles ? base : undefined),
    publish: writeManifests,
    afterPurge: refreshManifests,
  },
  // Its code is loaded only when it is needed, since that takes time.
  {
    property: ICEBERG,
    folder: ICEBERG_FOLDER,
    assertSupports: async (...given) => (await import('./iceberg/supports.ts')).assertPublishable(...given),
    publish: async (table, latest) => (await import('./iceberg/publish.ts')).publishIceberg(table, latest),
    afterPurge: tidyIceberg,
    beforeVacuum: tidyIceberg,
  },
];

export function enabledPublishers(definition: Definition | undefined): TablePublisher[] {
  return PUBLISHERS.filter(({ property }) => isEnabled(definition?.metadata.configuration ?? {}, property));
}

/** Runs the table's publishers after anyone's commit of the version `committed`. */
export async function publishCommit(table: Table, committed = Number.POSITIVE_INFINITY): Promise<void> {
  const { held } = table.log;
  const latest = held && held.version >= committed ? held : await table.log.latest();
  if (latest) for (const publisher of enabledPublishers(latest)) await publisher.publish(table, latest);
}
