// The properties that a streaming table takes from its streams, unless its statement names them.
import type { Snapshot } from '../../log/snapshot.ts';
import type { Configuration } from '../../protocol/actions.ts';
import { ICEBERG, isEnabled, MANIFESTS } from '../../protocol/properties/properties.ts';
import type { LiveTable } from '../../table/table.ts';

const VECTORS = 'delta.enableDeletionVectors';

/**
 * Deletion vectors spare it rewriting its files. Not every reader supports them, so it gets them only if all its streams
 * have them, and only when it is first made: `held`, the table that it replaces, may have such readers already.
 */
export function withInherited(
  configuration: Configuration = {},
  streams: readonly LiveTable[],
  held: Snapshot | undefined,
): Configuration {
  const models = [...streams.map(({ latest }) => latest), ...(held ? [held] : [])];
  const inherits =
    streams.length > 0 &&
    ![MANIFESTS, ICEBERG].some((property) => isEnabled(configuration, property)) &&
    models.every(({ metadata }) => isEnabled(metadata.configuration, VECTORS));
  return inherits ? { [VECTORS]: 'true', ...configuration } : configuration;
}
