import { isUtf8 } from 'node:buffer';
import { messageOf } from '../../base/errors.ts';

/** One record of Kafka or Kinesis. */
export interface StreamRecord {
  /** Kafka's offsets fit a `txn` action. Kinesis's sequence numbers do not. */
  system: 'kafka' | 'kinesis';
  /** Names the topic or stream for good, such as `main/orders`. */
  stream: string;
  /** The partition's number, or the shard's id. */
  partition: string;
  /** The offset or sequence number. */
  offset: bigint;
  /** Its place inside an aggregated record, all of which must come in one batch. */
  part?: number;
  timestampMs: number;
  key?: Uint8Array;
  /** Absent for a tombstone. */
  value?: Uint8Array;
}

export function streamNameOf({ system, stream }: StreamRecord): string {
  return `${system}:${stream}`;
}

export function partitionOf(record: StreamRecord): string {
  return `${streamNameOf(record)}/${record.partition}`;
}

export function placeOf(record: StreamRecord): string {
  return `${partitionOf(record)}@${record.offset}${record.part === undefined ? '' : `.${record.part}`}`;
}

/** Bytes that are no text are kept all the same. */
export function recordText(bytes: Uint8Array = new Uint8Array()): string {
  return isUtf8(bytes) ? Buffer.from(bytes).toString() : `base64:${Buffer.from(bytes).toString('base64')}`;
}

/** A value as one line of JSON, and its keys. Undefined for a tombstone. */
export type ParsedValue = { line: string; keys: string[]; depth: number } | { fault: string } | undefined;

function depthOf(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  return 1 + Object.values(value).reduce((most: number, inner) => Math.max(most, depthOf(inner)), 0);
}

/** Python writes NaN and Infinity for numbers that JSON lacks, and DuckDB reads them. */
export function parseLeniently(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(text.replace(/\b(NaN|Infinity)\b/g, '1'));
  }
}

export function readValue(value: Uint8Array | undefined): ParsedValue {
  if (!value) return undefined;
  if (value[0] === 0)
    return {
      fault: "the value starts with a zero byte, as a schema registry's framing does. Send plain JSON",
    };
  if (!isUtf8(value)) return { fault: 'the value is not valid UTF-8' };
  const text = Buffer.from(value).toString().trim();
  try {
    const parsed = parseLeniently(text || 'null');
    if (parsed === null) return undefined;
    if (!text.startsWith('{')) return { fault: 'the value is not a JSON object' };
    // In valid JSON, a line end can only be white space.
    return {
      line: text.replace(/[\r\n]/g, ' '),
      keys: Object.keys(parsed as object),
      depth: depthOf(parsed),
    };
  } catch (error) {
    return { fault: `the value is not valid JSON (${messageOf(error)})` };
  }
}
