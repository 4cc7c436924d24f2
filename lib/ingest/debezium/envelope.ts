// One Debezium message: what it does, and where it stands in the source's log.
import { parse } from 'lossless-json';
import { messageOf, shown } from '../../base/errors.ts';
import { badFile } from '../../formats/source.ts';
import { type ConnectSchema, type Decoder, fieldDecoders, integerOf, isObject, type Json } from './values.ts';

/** Read in a snapshot, created, updated, deleted, truncated. At one place in the log, the later here is the newer. */
const OPS = ['r', 'c', 'u', 'd', 't'] as const;
export type Op = (typeof OPS)[number];

const PLACE_FIELDS = ['lsn', 'pos', 'commit_lsn', 'scn'];
const LATEST_MS = 8.64e15;
const [SCHEMA_KEY, PAYLOAD_KEY] = ['{"schema":', ',"payload":'];

/** What tells one of the source's logs from another. See `Sighting` in source-logs.ts. */
export interface LogIdentity {
  /** The connector's name and the source's database. */
  database: string;
  /** Its place can be compared with those of other rows' changes. */
  isPlaced: boolean;
  madeMs?: number;
  binlog?: string;
  server?: string;
  gtidSource?: string;
  gtidNumber?: number;
}

export interface Envelope {
  op: Op;
  before?: Json;
  after?: Json;
  connector: string;
  /** `schema.table` */
  table?: string;
  /** Sorts as text. See `positionOf`. */
  place: string;
  /** Of the first transaction after a PostgreSQL snapshot, which may have written before that was taken. */
  isOpening: boolean;
  /** Undefined for a source whose changes are ordered by their times. */
  origin?: LogIdentity;
  /** When Debezium read it. */
  readMs?: number;
  /** By column, where it has its schema. */
  decoders?: Map<string, Decoder>;
}

export function positionOf(place: string, op: Op): string {
  return `${place}:${OPS.indexOf(op)}`;
}

/** SQL for the op of a position. */
export function opAt(position: string): string {
  return `'${OPS.join('')}'[right(${position}, 1)::INTEGER + 1]`;
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : integerOf(value)?.toString();
}

function numberOf(value: unknown): bigint | undefined {
  const text = textOf(value);
  return text !== undefined && /^\d+$/.test(text) ? BigInt(text) : undefined;
}

function nanosOf({ ts_ns: ns, ts_us: us, ts_ms: ms }: Json): bigint | undefined {
  const [count, unit] = ns ? [ns, 1n] : us ? [us, 1000n] : [ms, 1_000_000n];
  const number = numberOf(count);
  return number === undefined ? undefined : number * unit;
}

/** PostgreSQL's `sequence` is the last commit's LSN and the change's own. */
function sequenceOf({ sequence }: Json): (bigint | undefined)[] {
  const parts = typeof sequence === 'string' ? /^\["?(\w+)"?, ?"?(\w+)"?\]$/.exec(sequence) : null;
  return parts?.slice(1).map(numberOf) ?? [];
}

/** Numbers that order the changes to one row. */
function placeOf(op: Op, source: Json, envelope: Json): bigint[] | undefined {
  const [lastCommit = 0n, current] = sequenceOf(source);
  const lsn = numberOf(source.lsn) ?? current;
  // A transaction that was open during the snapshot has changes that lie before it, and are newer all the same.
  if (lsn !== undefined) return [lsn > lastCommit ? lsn : lastCommit, op === 'r' ? 0n : lsn];
  const offset = numberOf(source.pos);
  if (offset !== undefined && typeof source.file === 'string')
    return [BigInt(/\d*$/.exec(source.file)?.[0] ?? ''), offset, numberOf(source.row) ?? 0n];
  const [commitLsn, changeLsn] = [source.commit_lsn, source.change_lsn].map((text) =>
    typeof text === 'string' && /^[\da-f]+(:[\da-f]+)*$/i.test(text)
      ? BigInt(`0x${text.replaceAll(':', '')}`)
      : undefined,
  );
  if (commitLsn !== undefined)
    return [commitLsn, changeLsn ?? 0n].flatMap((number) => [number >> 64n, BigInt.asUintN(64, number)]);
  const scn = numberOf(source.scn);
  if (scn !== undefined) return [numberOf(source.commit_scn) ?? scn, scn, numberOf(source.ssn) ?? 0n];
  // A read with no place in the log fills a gap, and overrules no change.
  if (op === 'r' && PLACE_FIELDS.some((name) => name in source)) return [0n];
  const time = nanosOf(source) ?? nanosOf(envelope);
  return time === undefined ? undefined : [time, nanosOf(envelope) ?? 0n];
}

/** Debezium writes 0 for a time that it does not know. */
function millisOf(timed: Json): number | undefined {
  const ms = Number((nanosOf(timed) ?? 0n) / 1_000_000n);
  return ms > 0 && ms < LATEST_MS ? ms : undefined;
}

function originOf(op: Op, source: Json, envelope: Json, place: bigint[]): LogIdentity | undefined {
  if (!PLACE_FIELDS.some((name) => name in source)) return undefined;
  const [madeMs, readMs] = [millisOf(source), millisOf(envelope)];
  const server = textOf(source.server_id);
  // MySQL's is `uuid:number`, and MariaDB's is `domain-server-number`.
  const [, uuid, domain, number] = /^(?:(.+):|(\d+)-\d+-)(\d{1,15})$/.exec(textOf(source.gtid) ?? '') ?? [];
  return {
    database: `${textOf(source.name) ?? ''}.${textOf(source.db) ?? ''}`,
    // Oracle's incremental snapshot has the SCN of the oldest open transaction, however far the log has come.
    isPlaced: place.length > 1 && !('scn' in source && source.snapshot === 'incremental'),
    // A snapshot asks the database for the time, which may answer in its own zone.
    madeMs: op === 'r' && readMs !== undefined ? Math.min(madeMs ?? readMs, readMs) : madeMs,
    binlog: textOf(source.file)?.replace(/^.*[/\\]|\.?\d*$/g, '') || undefined,
    server: server === '0' ? undefined : server,
    gtidSource: uuid ?? (domain && `domain ${domain}`),
    gtidNumber: number === undefined ? undefined : Number(number),
  };
}

function decodersOf(schema: unknown): Envelope['decoders'] {
  try {
    const row = (schema as ConnectSchema | null)?.fields?.find(({ field }) => field === 'after');
    return row && fieldDecoders(row);
  } catch (error) {
    throw badFile(`its schema is not one of Kafka Connect (${messageOf(error)})`, error);
  }
}

export class EnvelopeReader {
  #last?: { start: string; decoders: Envelope['decoders'] };

  /** Undefined for a tombstone, a heartbeat or any other message that changes no row. */
  read(text: string): Envelope | undefined {
    const { payload, decoders } = this.#unwrap(text);
    if (payload === null) return undefined;
    if (!isObject(payload)) throw badFile('it is not an object');
    const { op, before, after } = payload;
    const isNotice =
      'ddl' in payload || 'data_collections' in payload || Object.keys(payload).join() === 'ts_ms';
    if (op === 'm' || (op === undefined && isNotice)) return undefined;
    const known = OPS.find((candidate) => candidate === op);
    if (!known) {
      const found = typeof op === 'string' ? `its op is ${shown(op)}` : 'it has no op';
      throw badFile(
        `${found}, so it is no Debezium envelope. For flattened records, UNSET silt.ingest.format`,
      );
    }
    const side = known === 'd' ? 'before' : 'after';
    if (known !== 't' && !isObject(payload[side]))
      throw badFile(`its op is "${known}", but its ${side} is not a row`);
    const source = isObject(payload.source) ? payload.source : {};
    const place = placeOf(known, source, payload);
    if (!place)
      throw badFile('its source has neither a place in the log nor a time, so it cannot be put in order');
    const [schema, table] = [textOf(source.schema) ?? textOf(source.db), textOf(source.table)];
    const [lastCommit, current] = sequenceOf(source);
    return {
      op: known,
      before: isObject(before) ? before : undefined,
      after: isObject(after) ? after : undefined,
      connector: textOf(source.connector) ?? '',
      table: table && schema ? `${schema}.${table}` : table,
      place: place.map((number) => number.toString(16).padStart(16, '0')).join('-'),
      isOpening: known !== 'r' && lastCommit === undefined && current !== undefined,
      origin: originOf(known, source, payload, place),
      readMs: millisOf(payload),
      decoders,
    };
  }

  /** A schema is most of the text, and mostly the last one again. */
  #unwrap(text: string): { payload: unknown; decoders?: Envelope['decoders'] } {
    const last = this.#last;
    if (last && text.startsWith(last.start))
      return {
        payload: parsed(`{"payload":${text.slice(last.start.length)}`).payload,
        decoders: last.decoders,
      };
    const whole = parsed(text);
    if (!('payload' in whole) || 'op' in whole) return { payload: whole };
    const decoders = decodersOf(whole.schema);
    const at = text.indexOf(PAYLOAD_KEY);
    if (text.startsWith(SCHEMA_KEY) && at > 0 && at === text.lastIndexOf(PAYLOAD_KEY))
      this.#last = { start: text.slice(0, at + PAYLOAD_KEY.length), decoders };
    return { payload: whole.payload, decoders };
  }
}

function parsed(object: string): Json {
  try {
    return parse(object) as Json;
  } catch (error) {
    throw badFile(`it is not valid JSON (${messageOf(error)})`, error);
  }
}
