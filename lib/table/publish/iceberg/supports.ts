// Refuses a commit of ours that would leave a table with `silt.iceberg` in a state that cannot be published.
import { SiltError } from '../../../base/errors.ts';
import type { Session } from '../../../engine/session.ts';
import { liveFiles } from '../../../log/file-list.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import type { Definition } from '../../../protocol/features.ts';
import { ICEBERG, isDropped, isEnabled } from '../../../protocol/properties/properties.ts';
import type { Table } from '../../table.ts';
import { dataFiles } from './data-files.ts';
import { NameMapping } from './name-mapping.ts';
import { shapeOf } from './schema.ts';
import { Unpublishable } from './unpublishable.ts';

function definitionFault({ location }: Table, definition: Definition): string | undefined {
  if (location !== undefined)
    return "it lies outside the lake, where other writers' commits would go unseen. Publish a clone of it.";
  if (isEnabled(definition.metadata.configuration, 'delta.enableDeletionVectors'))
    return `set either 'delta.enableDeletionVectors' or '${ICEBERG}' to 'false'.`;
  try {
    shapeOf(definition, new NameMapping());
    return undefined;
  } catch (error) {
    if (error instanceof Unpublishable) return error.message;
    throw error;
  }
}

async function filesFault(
  session: Session,
  definition: Definition,
  kept: Snapshot,
): Promise<string | undefined> {
  const mapping = new NameMapping();
  try {
    const files = dataFiles(session, kept, await liveFiles(session, kept), shapeOf(definition, mapping), {
      mapping,
    });
    for await (const _ of files) session.throwIfStopped();
    return undefined;
  } catch (error) {
    if (error instanceof Unpublishable) return error.message;
    throw error;
  }
}

export async function assertPublishable(
  session: Session,
  table: Table,
  definition: Definition,
  base: Snapshot | undefined,
  keepsFiles: boolean,
): Promise<void> {
  const wasOn = base && !isDropped(base.metadata) && isEnabled(base.metadata.configuration, ICEBERG);
  // What another engine has done must not block a purge, or the commit that mends it.
  if (isDropped(definition.metadata) || (wasOn && definitionFault(table, base) !== undefined)) return;
  const fault =
    definitionFault(table, definition) ??
    (base && keepsFiles && !wasOn ? await filesFault(session, definition, base) : undefined);
  if (fault !== undefined)
    throw new SiltError('unsupported_feature', `${table.name} cannot be published as Iceberg: ${fault}`);
}
