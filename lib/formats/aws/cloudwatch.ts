// A CloudWatch Logs subscription sends batches of events, and Firehose writes them one after another.
import { MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { arrayOf, type DataType } from '../../protocol/schema/schema.ts';
import { objects } from '../json/json.ts';
import { observedOfType } from '../observe/observed.ts';
import type { Source, SourceOptions } from '../source.ts';
import type { TextRecord } from '../text/records.ts';
import { eventsIn, isJsonObject, jsonOf, type LogEvent, MalformedEvent } from './events.ts';
import { openJsonEvents } from './json-events.ts';

/** Each row repeats its batch's own members, so a small file could otherwise fill the memory. */
const MAX_REPEATED_LENGTH = 128 * MIB;

/** Any other key, such as `extractedFields`, is text. */
const TYPES = new Map<string, DataType>([
  ['timestamp', 'timestamp'],
  ['message', 'string'],
  ['id', 'string'],
  ['logGroup', 'string'],
  ['logStream', 'string'],
  ['owner', 'string'],
  ['subscriptionFilters', arrayOf('string')],
  ['messageType', 'string'],
]);

function rowOf(batch: Record<string, unknown>, event: unknown): string {
  const time =
    isJsonObject(event) && typeof event.timestamp === 'number' && new Date(event.timestamp).toJSON();
  if (!time) throw new MalformedEvent('has no timestamp in milliseconds');
  return jsonOf({ ...batch, ...event, timestamp: time });
}

function eventsOfBatch(record: TextRecord): LogEvent[] {
  return eventsIn(record, (json) => {
    const { logEvents, ...batch } = JSON.parse(json) as Record<string, unknown>;
    // CloudWatch sends these to see whether the destination can be reached.
    if (batch.messageType === 'CONTROL_MESSAGE') return [];
    if (!Array.isArray(logEvents)) throw new MalformedEvent('has no logEvents');
    if (JSON.stringify(batch).length * logEvents.length > MAX_REPEATED_LENGTH)
      throw new MalformedEvent('has far more beside its logEvents than CloudWatch writes');
    return logEvents.flatMap((event: unknown) =>
      eventsIn({ ...record, bytes: Buffer.from(JSON.stringify(event)) }, () => rowOf(batch, event)),
    );
  });
}

export function openCloudWatch(session: Session, path: string, options: SourceOptions): Promise<Source> {
  async function* read(): AsyncGenerator<LogEvent[]> {
    for await (const records of objects(session, path)) yield records.flatMap(eventsOfBatch);
  }
  return openJsonEvents(session, read, options, {
    layout: 'cloudwatch',
    statedKeys: [...TYPES.keys()],
    stated: (key) => observedOfType(TYPES.get(key) ?? 'string'),
  });
}
