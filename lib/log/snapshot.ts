import { unescape } from 'node:querystring';
import { SiltError } from '../base/errors.ts';
import type { DomainMetadata, HeadActions, Sidecar, Txn } from '../protocol/actions.ts';
import type { Definition } from '../protocol/features.ts';
import { LOG_FOLDER } from '../protocol/log-files.ts';
import { allFields, isDataType, isStruct, type StructType } from '../protocol/schema/schema.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';
import type { Segment } from './segment.ts';

/** One version of a table, without its files: those stay in the engine (file-list.ts). */
export interface Snapshot extends Definition {
  /** The table's name, for messages. */
  name: string;
  store: ObjectStore;
  version: number;
  txns: ReadonlyMap<string, Txn>;
  domains: ReadonlyMap<string, DomainMetadata>;
  segment: Segment;
  /** The sidecar files of the segment's checkpoint. */
  sidecars: readonly Pick<ObjectInfo, 'key' | 'size' | 'etag'>[];
  /** The other stores that its absolute paths may lead into. The first holds the lake's tables. */
  neighbours(): Promise<ObjectStore[]>;
}

export function damaged(name: string, fault: string, cause?: unknown): SiltError {
  return new SiltError('damaged_table', `The table ${name} is damaged: ${fault}`, { cause });
}

function parseSchema(name: string, schemaString: string): StructType {
  try {
    const schema: unknown = JSON.parse(schemaString);
    if (!isDataType(schema) || !isStruct(schema)) throw new Error('it is no struct of named types');
    for (const column of allFields(schema)) column.metadata ??= {};
    return schema;
  } catch (error) {
    if (/"type"\s*:\s*"udt"/.test(schemaString))
      throw new SiltError(
        'unsupported_feature',
        `${name} has a column of a user-defined Spark type, which Siltlake cannot read.`,
      );
    throw damaged(name, 'its schema cannot be read.', error);
  }
}

/** A sidecar lies in the table's own folder, however its path is spelled. */
export function sidecarKey({ path }: Sidecar): string {
  return `${LOG_FOLDER}_sidecars/${unescape(path).replace(/.*\//s, '')}`;
}

/** Replays `steps` in order on top of `earlier`. For each kind of action, the last one wins. */
export function replayHead(
  table: Pick<Snapshot, 'name' | 'store' | 'neighbours'>,
  segment: Segment,
  earlier: Snapshot | undefined,
  steps: readonly HeadActions[],
): Snapshot {
  const { name, store, neighbours } = table;
  const protocol = steps.findLast((step) => step.protocol)?.protocol ?? earlier?.protocol;
  const changed = steps.findLast((step) => step.metaData)?.metaData;
  const metadata = changed
    ? {
        ...changed,
        configuration: Object.fromEntries(
          Object.entries(changed.configuration ?? {}).map(([key, value]: [string, unknown]) => [
            key,
            String(value),
          ]),
        ),
        partitionColumns: changed.partitionColumns ?? [],
      }
    : earlier?.metadata;
  if (!protocol || !metadata) {
    throw damaged(
      name,
      `its log has no ${protocol ? 'metaData' : 'protocol'} action up to version ${segment.version}.`,
    );
  }
  const schema = earlier && !changed ? earlier.schema : parseSchema(name, metadata.schemaString);
  const txns = new Map(earlier?.txns);
  const domains = new Map(earlier?.domains);
  for (const step of steps) {
    for (const txn of step.txns) txns.set(txn.appId, txn);
    for (const domain of step.domains) {
      if (domain.removed) domains.delete(domain.domain);
      else domains.set(domain.domain, domain);
    }
  }
  // A sidecar never changes.
  const sidecars =
    earlier?.sidecars ??
    steps
      .flatMap((step) => step.sidecars)
      .map((sidecar) => ({ key: sidecarKey(sidecar), size: sidecar.sizeInBytes, etag: '' }));
  return {
    name,
    store,
    neighbours,
    sidecars,
    version: segment.version,
    protocol,
    metadata,
    schema,
    txns,
    domains,
    segment,
  };
}

export function versionName({ name, version }: Snapshot): string {
  return `${name}@${version}`;
}
