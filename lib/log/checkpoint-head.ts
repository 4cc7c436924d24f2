import type { RowGroup } from 'hyparquet';
import { type Action, type HeadActions, summarizeCommit } from '../protocol/actions.ts';
import { openParquet } from '../storage/parquet-object.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';

/** Each head action's column, and a field that every such action has. */
const REQUIRED_FIELD = {
  protocol: 'minReaderVersion',
  metaData: 'id',
  txn: 'appId',
  domainMetadata: 'domain',
  sidecar: 'path',
};

function columnsWithActions(group: RowGroup): string[] {
  return Object.entries(REQUIRED_FIELD).flatMap(([column, required]) => {
    const chunk = group.columns.find(
      ({ meta_data }) => meta_data?.path_in_schema.join() === `${column},${required}`,
    );
    return chunk && chunk.meta_data?.statistics?.null_count !== group.num_rows ? [column] : [];
  });
}

function plain(action: unknown): Action {
  return JSON.parse(
    JSON.stringify(action, (_, value) => (typeof value === 'bigint' ? Number(value) : (value ?? undefined))),
  );
}

/** Reads the head actions of one checkpoint file, and none of its file actions. */
export async function readCheckpointHead(store: ObjectStore, part: ObjectInfo): Promise<HeadActions> {
  if (part.key.endsWith('.json')) return summarizeCommit(await store.getRange(part.key, 0, part.size));
  const parquet = await openParquet(store, part);
  const head: HeadActions = { txns: [], domains: [], sidecars: [] };
  let rowStart = 0;
  for (const group of parquet.metadata.row_groups) {
    const rowEnd = rowStart + Number(group.num_rows);
    const columns = columnsWithActions(group);
    for (const [column, value] of await parquet.readValues(columns, rowStart, rowEnd)) {
      const { protocol, metaData, txn, domainMetadata, sidecar } = plain({ [column]: value });
      if (protocol?.minReaderVersion !== undefined) head.protocol = protocol;
      if (metaData?.id !== undefined) head.metaData = metaData;
      if (sidecar?.path !== undefined) head.sidecars.push(sidecar);
      if (txn?.appId !== undefined) head.txns.push(txn);
      if (domainMetadata?.domain !== undefined) head.domains.push(domainMetadata);
    }
    rowStart = rowEnd;
  }
  return head;
}
