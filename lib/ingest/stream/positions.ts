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
const CLOCK_SKEW_MS = 3_600_000;

/** No record past either bound has been read. */
interface Bounds {
  offset: bigint;
  newestMs: number;
  /** Nor has any that is dated between these. Without this, one record from the future would hide a new topic. */
  gap?: { afterMs: number; beforeMs: number };
}

export interface StreamPosition extends Bounds {
  committedMs: number;
  /** Every record from here to `offset` has been read. Before it, a consumer may have left some out. */
  runStart: bigint;
  /** What had been read when the partition started over with no proof that its topic is new. */
  earlier?: Bounds;
}

interface Stored {
  offset: string;
  newestMs: number;
  committedMs: number;
  earlier?: { offset: string; newestMs: number };
}

export function streamPositionIn(
  { txns, domains }: Snapshot,
  record: StreamRecord,
): StreamPosition | undefined {
  const name = STREAM_POSITION + partitionOf(record);
  if (record.system === 'kinesis') {
    const stored = domains.get(name)?.configuration;
    if (stored === undefined) return undefined;
    const { offset, earlier, ...times } = JSON.parse(stored) as Stored;
    return {
      ...times,
      offset: BigInt(offset),
      // Sequence numbers do not show whether any were left out.
      runStart: BigInt(offset),
      earlier: earlier && { ...earlier, offset: BigInt(earlier.offset) },
    };
  }
  const { version = -1, lastUpdated = 0 } = txns.get(name) ?? {};
  if (version < 0) return undefined;
  const numberOf = (suffix: string): number | undefined => txns.get(`${name} ${suffix}`)?.version;
  const [earlier, beforeMs] = [numberOf('earlier') ?? -1, numberOf('gap end') ?? -1];
  return {
    offset: BigInt(version),
    newestMs: numberOf('time') ?? 0,
    gap: beforeMs < 0 ? undefined : { afterMs: numberOf('gap') ?? 0, beforeMs },
    committedMs: lastUpdated,
    runStart: BigInt(numberOf('run') ?? version),
    earlier: earlier < 0 ? undefined : { offset: BigInt(earlier), newestMs: numberOf('earlier time') ?? 0 },
  };
}

function isWithin({ offset, timestampMs }: StreamRecord, bounds: Bounds | undefined): boolean {
  const isInGap = !!bounds?.gap && timestampMs > bounds.gap.afterMs && timestampMs < bounds.gap.beforeMs;
  return !!bounds && offset <= bounds.offset && timestampMs <= bounds.newestMs && !isInGap;
}

/** Gives the times between the records that were dated in the future when they were read, and all the others. */
function gapAfter(from: Bounds | undefined, taken: readonly StreamRecord[], nowMs: number): Bounds['gap'] {
  const stands = from?.gap && from.gap.afterMs < from.newestMs;
  let { afterMs = from?.newestMs ?? 0, beforeMs = Number.POSITIVE_INFINITY } = stands
    ? present(from.gap)
    : {};
  for (const { timestampMs } of taken)
    if (timestampMs > nowMs + CLOCK_SKEW_MS) beforeMs = Math.min(beforeMs, timestampMs);
    else afterMs = Math.max(afterMs, timestampMs);
  return Number.isFinite(beforeMs) ? { afterMs, beforeMs } : undefined;
}

/**
 * Where to go on from, given a partition's batch. A record behind the position, yet later than all that was read,
 * is no repeat, so the partition starts over. Only at an offset that was surely read does it prove a new topic.
 * Elsewhere it may be one that a consumer left out, and the records after it may be repeats.
 */
function resumed(base: Snapshot, group: readonly StreamRecord[]): StreamPosition | undefined {
  const held = streamPositionIn(base, present(group[0]));
  if (!held) return undefined;
  const behind = group.filter((record) => record.offset <= held.offset && !isWithin(record, held));
  if (behind.length === 0) return held;
  const isNewTopic = behind.some(({ offset }) => offset >= held.runStart);
  const offset = held.earlier && held.earlier.offset > held.offset ? held.earlier.offset : held.offset;
  const earlier = isNewTopic ? undefined : { offset, newestMs: held.newestMs };
  return { ...held, offset: -1n, runStart: 0n, earlier };
}

/** The records that the table has not had, each once, and each partition's in order. */
export function unread(base: Snapshot, records: readonly StreamRecord[]): StreamRecord[] {
  return [...groupBy(records, partitionOf).values()].flatMap((group) => {
    const { offset: from = -1n, earlier } = resumed(base, group) ?? {};
    const distinct = new Map(group.map((record) => [`${record.offset}.${record.part}`, record]));
    return [...distinct.values()]
      .filter((record) => record.offset > from && !isWithin(record, earlier))
      .toSorted((a, b) => Number(a.offset - b.offset) || (a.part ?? 0) - (b.part ?? 0));
  });
}

/** `taken` are one partition's, and `batch` is all that came of it. */
function advanced(base: Snapshot, taken: StreamRecord[], batch: StreamRecord[], nowMs: number): Action[] {
  const [first, last] = [present(taken[0]), present(taken.at(-1))];
  const name = STREAM_POSITION + partitionOf(last);
  const from = resumed(base, batch);
  const newestMs = taken.reduce((ms, { timestampMs }) => Math.max(ms, timestampMs), from?.newestMs ?? 0);
  if (last.system === 'kinesis') {
    const earlier = from?.earlier && { ...from.earlier, offset: String(from.earlier.offset) };
    const stored: Stored = { offset: String(last.offset), newestMs, committedMs: nowMs, earlier };
    return [{ domainMetadata: { domain: name, configuration: JSON.stringify(stored), removed: false } }];
  }
  const txn = (appId: string, version: bigint | number): Action => ({
    txn: { appId, version: Number(version), lastUpdated: nowMs },
  });
  const { offset = -1n, newestMs: earlierMs = 0 } = from?.earlier ?? {};
  const hasEarlier = !!(from?.earlier ?? streamPositionIn(base, last)?.earlier);
  const gap = gapAfter(from, taken, nowMs);
  return [
    txn(name, last.offset),
    txn(`${name} time`, newestMs),
    txn(`${name} run`, from?.offset === first.offset - 1n ? from.runStart : first.offset),
    ...((gap ?? from?.gap)
      ? [txn(`${name} gap`, gap?.afterMs ?? -1), txn(`${name} gap end`, gap?.beforeMs ?? -1)]
      : []),
    ...(hasEarlier ? [txn(`${name} earlier`, offset), txn(`${name} earlier time`, earlierMs)] : []),
  ];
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

/** `taken` are the start of what `unread` gave for `records`. */
export function withPositions(
  change: Change,
  base: Snapshot,
  { records, taken }: Record<'records' | 'taken', readonly StreamRecord[]>,
  { nowMs, retentionMs = LONGEST_RETENTION_MS }: { nowMs: number; retentionMs?: number },
): Change {
  const batches = groupBy(records, partitionOf);
  const positions = [
    ...[...groupBy(taken, partitionOf)].flatMap(([partition, own]) =>
      advanced(base, own, present(batches.get(partition)), nowMs),
    ),
    ...forgotten(base, taken, nowMs - retentionMs - DAY_MS),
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
