// A source's log starts over after a failover or a restore, and positions in two logs cannot be compared. No envelope
// names its log, so this tells them apart: a change that was made after Debezium had read some position, and yet lies
// before that position, is in a later log.
import { present } from '../../base/collections.ts';

/** How far the clocks of the source and of Debezium's host may differ. */
const CLOCK_SKEW_MS = 10_000;

/** What an envelope tells of the log that it is in. */
export interface Sighting {
  /** Its position, as digits that sort. Undefined for a snapshot's read that has none. */
  digits?: string;
  isRead: boolean;
  /** As in `Envelope`. */
  isOpening: boolean;
  /** When the source made the change, and when Debezium read it. */
  madeMs?: number;
  readMs?: number;
  /** MySQL and MariaDB: the binlog's name without its number, the server that made the change, and its GTID. */
  binlog?: string;
  server?: string;
  gtidSource?: string;
  gtidNumber?: number;
}

/** What has been seen of one log. */
export interface SourceLog {
  /** 0 for the log that the table saw first. Later logs count up, and earlier ones down. */
  number: number;
  /** When the change was made by which the table first saw it. */
  openedMs: number;
  lowest: string;
  firstMadeMs: number;
  firstReadMs: number;
  highest: string;
  isHighestRead: boolean;
  /** When Debezium read the highest position. */
  highestReadMs: number;
  lastMadeMs: number;
  binlog?: string;
  servers: string[];
  /** The highest transaction number of each source of GTIDs. */
  gtids: Record<string, number>;
}

/** `silt.ingest.newLog`: when a new log began, or that only positions count. */
export type NewLog = number | 'never' | undefined;

export interface LogVerdict {
  log: SourceLog;
  /** It may be in a later or an earlier log than that one. */
  doubt?: 'later' | 'earlier';
}

type Answer = 'no' | 'maybe' | 'yes';
type Timed = Sighting & { digits: string; madeMs: number };

export function emptyLog(number: number, openedMs: number): SourceLog {
  return {
    number,
    openedMs,
    lowest: '~',
    firstMadeMs: Number.MAX_SAFE_INTEGER,
    firstReadMs: Number.MAX_SAFE_INTEGER,
    highest: '',
    isHighestRead: false,
    highestReadMs: 0,
    lastMadeMs: 0,
    servers: [],
    gtids: {},
  };
}

/** What the positions of a log start with, so that they sort by log. Those of log 0 start with a hexadecimal digit. */
export function prefixOf({ number }: SourceLog): string {
  if (number === 0) return '';
  return `${number > 0 ? 'log' : '/'}${String(number > 0 ? number : 1e6 + number).padStart(6, '0')}.`;
}

function hasOtherBinlog({ binlog }: Sighting, log: SourceLog): boolean {
  return binlog !== undefined && log.binlog !== undefined && binlog !== log.binlog;
}

function hasOtherServer({ server }: Sighting, { servers }: SourceLog): boolean {
  return server !== undefined && servers.length > 0 && !servers.includes(server);
}

function isLater(seen: Timed, log: SourceLog): Answer {
  const { digits, madeMs, readMs = madeMs, gtidSource = '', gtidNumber = 0 } = seen;
  const isRenamed = hasOtherBinlog(seen, log);
  // Debezium reads a log in order, so what it read before the highest position has only come late.
  if ((digits >= log.highest && !isRenamed) || readMs < log.highestReadMs) return 'no';
  if (gtidNumber > (log.gtids[gtidSource] ?? Number.POSITIVE_INFINITY)) return 'yes';
  if (isRenamed && readMs > log.highestReadMs) return 'yes';
  if (isRenamed || hasOtherServer(seen, log)) return madeMs >= log.lastMadeMs ? 'yes' : 'maybe';
  // After a crash Debezium reads changes again, and they keep the time at which they were made.
  if (madeMs <= log.lastMadeMs + (readMs === log.highestReadMs ? CLOCK_SKEW_MS : 0)) return 'no';
  // A snapshot takes a while, and a transaction may be open throughout, so both can be later than their positions.
  const mayLag = (seen.isRead && seen.readMs === undefined) || (seen.isOpening && log.isHighestRead);
  return !mayLag && madeMs > Math.max(log.lastMadeMs, log.highestReadMs) + CLOCK_SKEW_MS ? 'yes' : 'maybe';
}

/** Clocks that were set back look the same as an earlier log, so only another binlog or server makes it certain. */
function isEarlier(seen: Timed, log: SourceLog): Answer {
  const { digits, madeMs, readMs } = seen;
  const isRenamed = hasOtherBinlog(seen, log);
  if (isRenamed) return (readMs ?? madeMs) < log.firstReadMs ? 'yes' : 'maybe';
  if (readMs === undefined) return 'no';
  const atMostMs = Math.max(madeMs, readMs) + CLOCK_SKEW_MS;
  if (digits > log.lowest && atMostMs < Math.min(log.firstMadeMs, log.firstReadMs))
    return hasOtherServer(seen, log) ? 'yes' : 'maybe';
  return digits > log.highest && atMostMs < Math.min(log.lastMadeMs, log.highestReadMs) ? 'maybe' : 'no';
}

function record(seen: Timed, log: SourceLog): void {
  const { digits, madeMs, readMs = madeMs, server, gtidSource, gtidNumber = 0 } = seen;
  if (digits > log.highest)
    Object.assign(log, { highest: digits, isHighestRead: seen.isRead, highestReadMs: readMs });
  if (digits < log.lowest) log.lowest = digits;
  log.firstMadeMs = Math.min(log.firstMadeMs, madeMs);
  log.firstReadMs = Math.min(log.firstReadMs, readMs);
  log.lastMadeMs = Math.max(log.lastMadeMs, madeMs);
  log.binlog ??= seen.binlog;
  if (server !== undefined && !log.servers.includes(server)) log.servers.push(server);
  if (gtidSource !== undefined) log.gtids[gtidSource] = Math.max(log.gtids[gtidSource] ?? 0, gtidNumber);
}

/** The last log that had begun when the change was made. */
function indexByTime(logs: readonly SourceLog[], { digits, madeMs, readMs }: Sighting): number {
  return logs.findLastIndex((log, index) => {
    const before = logs[index - 1];
    if (!before || madeMs === undefined) return true;
    // The old server's clock may have been ahead of the new one's.
    const continuesOld =
      digits !== undefined && digits >= before.highest && (readMs ?? madeMs) < log.firstReadMs;
    return madeMs >= log.firstMadeMs && madeMs > before.lastMadeMs && !continuesOld;
  });
}

/** Finds an envelope's log among `logs`, which are in order, and brings them up to date unless it is in doubt. */
export function placeInLog(logs: SourceLog[], sighting: Sighting, newLog: NewLog): LogVerdict {
  const { digits, madeMs } = sighting;
  if (logs.length === 0) logs.push(emptyLog(0, madeMs ?? 0));
  const at = (index: number): SourceLog => present(logs.at(index));
  let index = indexByTime(logs, sighting);
  if (digits === undefined || madeMs === undefined) return { log: at(index) };
  const seen = { ...sighting, digits, madeMs };
  const into = (log: SourceLog): LogVerdict => {
    record(seen, log);
    return { log };
  };
  const intoLater = (): LogVerdict => into(at(logs.push(emptyLog(at(-1).number + 1, madeMs)) - 1));

  const statedMs = typeof newLog === 'number' ? newLog : undefined;
  if (statedMs !== undefined && madeMs >= statedMs) {
    if (at(-1).openedMs < statedMs) return intoLater();
    index = Math.max(
      index,
      logs.findIndex(({ openedMs }) => openedMs >= statedMs),
    );
  }
  while (index < logs.length - 1 && isLater(seen, at(index)) !== 'no') index++;
  const log = at(index);
  if (newLog === 'never') return into(log);
  const later = isLater(seen, log);
  if (later !== 'no') return later === 'yes' ? intoLater() : { log, doubt: 'later' };
  const earlier = isEarlier(seen, log);
  if (earlier === 'no') return into(log);
  const isStated = statedMs !== undefined && madeMs < statedMs && statedMs <= log.firstMadeMs;
  if (index > 0 || !(earlier === 'yes' || isStated)) return { log, doubt: 'earlier' };
  logs.unshift(emptyLog(log.number - 1, madeMs));
  return into(at(0));
}
