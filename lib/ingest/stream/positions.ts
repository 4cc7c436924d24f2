// How far a table has read each partition. It is stored in the commit that holds the rows.
import { groupBy, present } from '../../base/collections.ts';
import { DAY_MS } from '../../base/limits.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action } from '../../protocol/actions.ts';
import { protocolFor, withFeature } from '../../protocol/features.ts';
import { amended, type Change } from '../../table/commit/change.ts';
import { STREAM_POSITION } from '../../table/schema/definition.ts';
import { partitionOf, streamNameOf, type StreamRecord } from './record.ts';

const LONGEST_RETENTION_MS = 365 * DAY_MS;

export interface StreamPosition {
  offset: bigint;
  /** The latest timestamp of any record up to there. */
  newestMs: number;
  committedMs: number;
}

type Stored = Omit<StreamPosition, 'offset'> & { offset: string };

export function streamPositionIn(
  { txns, domains }: Snapshot,
  record: StreamRecord,
): StreamPosition | undefined {
  const name = STREAM_POSITION + partitionOf(record);
  if (record.system === 'kinesis') {
    const stored = domains.get(name)?.configuration;
    const position = stored === undefined ? undefined : (JSON.parse(stored) as Stored);
    return position && { ...position, offset: BigInt(position.offset) };
  }
  const { version = -1, lastUpdated = 0 } = txns.get(name) ?? {};
  if (version < 0) return undefined;
  return {
    offset: BigInt(version),
    newestMs: txns.get(`${name} time`)?.version ?? 0,
    committedMs: lastUpdated,
  };
}

/** A record at an offset that was read, yet later than all that was read, is no repeat: its topic was made anew. */
function isRestart({ offset, timestampMs }: StreamRecord, position: StreamPosition): boolean {
  return offset <= position.offset && timestampMs > position.newestMs;
}

/** The records that the table has not had, each once, and each partition's in order. */
export function unread(base: Snapshot, records: readonly StreamRecord[]): StreamRecord[] {
  return [...groupBy(records, partitionOf).values()].flatMap((group) => {
    const position = streamPositionIn(base, present(group[0]));
    const from = !position || group.some((record) => isRestart(record, position)) ? -1n : position.offset;
    const distinct = new Map(group.map((record) => [`${record.offset}.${record.part}`, record]));
    return [...distinct.values()]
      .filter(({ offset }) => offset > from)
      .toSorted((a, b) => Number(a.offset - b.offset) || (a.part ?? 0) - (b.part ?? 0));
  });
}

function advanced(base: Snapshot, group: StreamRecord[], nowMs: number): Action[] {
  const last = present(group.at(-1));
  const name = STREAM_POSITION + partitionOf(last);
  const held = streamPositionIn(base, last);
  const goesOn = held && present(group[0]).offset > held.offset;
  const newestMs = group.reduce(
    (ms, { timestampMs }) => Math.max(ms, timestampMs),
    goesOn ? held.newestMs : 0,
  );
  if (last.system === 'kafka') {
    return [
      { txn: { appId: name, version: Number(last.offset), lastUpdated: nowMs } },
      { txn: { appId: `${name} time`, version: newestMs, lastUpdated: nowMs } },
    ];
  }
  const stored: Stored = { offset: String(last.offset), newestMs, committedMs: nowMs };
  return [{ domainMetadata: { domain: name, configuration: JSON.stringify(stored), removed: false } }];
}

/** Shards come and go. One is forgotten once the stream holds no record of it that could come again. */
function forgotten(base: Snapshot, records: readonly StreamRecord[], beforeMs: number): Action[] {
  const streams = [...new Set(records.map((record) => `${STREAM_POSITION}${streamNameOf(record)}/`))];
  const current = new Set(records.map((record) => STREAM_POSITION + partitionOf(record)));
  return [...base.domains.values()]
    .filter(({ domain }) => !current.has(domain) && streams.some((start) => domain.startsWith(start)))
    .filter(({ configuration }) => (JSON.parse(configuration) as Stored).newestMs < beforeMs)
    .map((gone) => ({ domainMetadata: { ...gone, removed: true } }));
}

/** `records` are the start of what `unread` gave. */
export function withPositions(
  change: Change,
  base: Snapshot,
  records: readonly StreamRecord[],
  { nowMs, retentionMs = LONGEST_RETENTION_MS }: { nowMs: number; retentionMs?: number },
): Change {
  const positions = [
    ...[...groupBy(records, partitionOf).values()].flatMap((group) => advanced(base, group, nowMs)),
    ...forgotten(base, records, nowMs - retentionMs - DAY_MS),
  ];
  const hasDomains = positions.some(({ domainMetadata }) => domainMetadata);
  return amended(change, ({ definition, actions = [] }) => {
    const { metadata, schema } = definition;
    return {
      definition: hasDomains
        ? { protocol: withFeature(protocolFor(definition), 'domainMetadata'), metadata, schema }
        : definition,
      actions: [...actions, ...positions],
      isEmpty: false,
    };
  });
}
