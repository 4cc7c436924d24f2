// What a mirror knows of its source's logs is stored in the commit that holds the rows, as a property. How far the
// newest log has come changes with every commit, and a new property would make OPTIMIZE start over each time. So
// those numbers are also in `txn` actions, and the property is written only when something else has changed.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import type { Action, Configuration } from '../../protocol/actions.ts';
import { STREAM_POSITION } from '../../table/schema/definition.ts';
import type { SourceLog } from './source-logs.ts';

const PROPERTY = 'silt.sourceLogs';
const FORMAT = 1;
/** So many hexadecimal digits fit a number exactly. */
const DIGITS_PER_NUMBER = 12;
/** The longest position is SQL Server's, of four numbers with 16 digits each. */
export const POSITION_DIGITS = 6 * DIGITS_PER_NUMBER;

/** The logs of each database, in order. Unless a mirror takes several source tables, it has just the one named ''. */
export type SourceLogs = Map<string, SourceLog[]>;

function progressOf({ highest, isHighestRead, highestReadMs, lastMadeMs, gtids }: SourceLog): number[] {
  const digits = highest.padEnd(POSITION_DIGITS, '0');
  const position = Array.from({ length: POSITION_DIGITS / DIGITS_PER_NUMBER }, (_, index) =>
    Number.parseInt(digits.slice(index * DIGITS_PER_NUMBER, (index + 1) * DIGITS_PER_NUMBER), 16),
  );
  return [highestReadMs, lastMadeMs, Number(isHighestRead), ...position, ...Object.values(gtids)];
}

function withProgress(
  log: SourceLog,
  [highestReadMs = 0, lastMadeMs = 0, isRead, ...rest]: number[],
): SourceLog {
  const position = rest.splice(0, POSITION_DIGITS / DIGITS_PER_NUMBER);
  return {
    ...log,
    highest: position.map((number) => number.toString(16).padStart(DIGITS_PER_NUMBER, '0')).join(''),
    isHighestRead: isRead === 1,
    highestReadMs,
    lastMadeMs,
    gtids: Object.fromEntries(Object.keys(log.gtids).map((source, index) => [source, rest[index] ?? 0])),
  };
}

/** It is named like a stream's position, so that RESTORE takes it back with the rows. */
function appId(database: string, { number }: SourceLog, index: number): string {
  return `${STREAM_POSITION}debezium:${database}/${number}/${index}`;
}

function inProperty({ name, metadata }: Snapshot): SourceLogs {
  const text = metadata.configuration[PROPERTY];
  if (text === undefined) return new Map();
  let stored: { format: number; logs: [string, SourceLog[]][] };
  try {
    stored = JSON.parse(text);
  } catch (error) {
    throw damaged(name, `its property ${PROPERTY} cannot be read. RESTORE a version where it can.`, error);
  }
  if (stored.format === FORMAT) return new Map(stored.logs);
  throw new SiltError('unsupported', `${name} was mirrored by a newer Siltlake. Upgrade.`);
}

export function storedLogs(base: Snapshot): SourceLogs {
  const all = inProperty(base);
  for (const [database, logs] of all) {
    const newest = present(logs.pop());
    const numbers = progressOf(newest).map((_, index) =>
      Math.max(0, base.txns.get(appId(database, newest, index))?.version ?? 0),
    );
    // A clone has the property alone.
    logs.push(numbers[0] ? withProgress(newest, numbers) : newest);
  }
  return all;
}

function withoutProgress(all: SourceLogs): string {
  return JSON.stringify(
    [...all].map(([database, logs]) => [database, logs.slice(0, -1), withProgress(present(logs.at(-1)), [])]),
  );
}

/** What a commit on `base` must hold to store these. */
export function storing(
  base: Snapshot,
  all: SourceLogs,
  nowMs: number,
): { properties: Configuration; actions: Action[] } {
  const isSame = withoutProgress(all) === withoutProgress(inProperty(base));
  return {
    properties: isSame ? {} : { [PROPERTY]: JSON.stringify({ format: FORMAT, logs: [...all] }) },
    actions: [...all].flatMap(([database, logs]) =>
      progressOf(present(logs.at(-1)))
        .map((version, index) => ({
          txn: { appId: appId(database, present(logs.at(-1)), index), version, lastUpdated: nowMs },
        }))
        .filter(({ txn }) => txn.version > 0 || (base.txns.get(txn.appId)?.version ?? 0) > 0),
    ),
  };
}
