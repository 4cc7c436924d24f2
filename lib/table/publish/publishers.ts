// A publisher writes files beside a table's log, for engines that cannot read the log. Commits, vacuum and purge
// know only this list. Glue is not on it, since it names no data file: see lake/outside-readers.ts.
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { isEnabled, MANIFESTS } from '../../protocol/properties/properties.ts';
import type { Table } from '../table.ts';
import { assertManifestProperties, MANIFEST_FOLDER, refreshManifests, writeManifests } from './manifests.ts';

interface TablePublisher {
  /** The table property that makes it follow each commit. */
  property: string;
  /** Where its files lie in the table's folder. Vacuum leaves them alone. */
  folder: string;
  /** Refuses a definition that it could not publish. `kept` is the version whose files stay, if any do. */
  assertSupports(session: Session, name: string, definition: Definition, kept?: Snapshot): Promise<void>;
  publish(table: Table, latest: Snapshot): Promise<unknown>;
  /** Makes its files stop naming what a purge erased, whether or not its property is set. */
  afterPurge(table: Table, latest: Snapshot): Promise<void>;
}

export const PUBLISHERS: readonly TablePublisher[] = [
  {
    property: MANIFESTS,
    folder: MANIFEST_FOLDER,
    assertSupports: assertManifestProperties,
    publish: writeManifests,
    afterPurge: refreshManifests,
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
