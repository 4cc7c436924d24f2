// DynamoDB's export in DynamoDB JSON, where each value is wrapped in its type: {"Item": {"id": {"N": "1"}}}.
import { shown } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { objects } from '../json/json.ts';
import type { Source, SourceOptions } from '../source.ts';
import { eventsIn, isJsonObject, jsonOf, type LogEvent, MalformedEvent } from './events.ts';
import { openJsonEvents } from './json-events.ts';

/** DynamoDB itself nests no deeper than 32. */
const MAX_DEPTH = 64;
const NUMBER = /^\+?(-?)(?=\.?\d)0*([1-9]\d*)?(?:\.(\d*))?([eE][-+]?\d+)?$/;

/** As text, since its 38 digits would not survive a double. */
function numberOf(text: unknown): string | undefined {
  const [match, sign, whole = '0', fraction, exponent = ''] =
    (typeof text === 'string' && NUMBER.exec(text)) || [];
  return match && `${sign}${whole}${fraction ? `.${fraction}` : ''}${exponent}`;
}

function listOf(items: unknown, itemOf: (item: unknown) => string | undefined): string | undefined {
  const list = Array.isArray(items) ? items.map(itemOf) : [undefined];
  return list.includes(undefined) ? undefined : `[${list.join(',')}]`;
}

function textOf(text: unknown): string | undefined {
  return typeof text === 'string' ? jsonOf(text) : undefined;
}

function unwrapped(type: string, value: unknown, depth: number): string | undefined {
  if (type === 'S' || type === 'B') return textOf(value);
  if (type === 'N') return numberOf(value);
  if (type === 'BOOL') return typeof value === 'boolean' ? String(value) : undefined;
  if (type === 'NULL') return 'null';
  if (type === 'SS' || type === 'BS') return listOf(value, textOf);
  if (type === 'NS') return listOf(value, numberOf);
  if (type === 'L') return listOf(value, (item) => valueOf(item, depth + 1));
  return type === 'M' && isJsonObject(value) ? itemJson(value, depth + 1) : undefined;
}

function valueOf(attribute: unknown, depth: number): string {
  if (depth > MAX_DEPTH) throw new MalformedEvent(`is nested more than ${MAX_DEPTH} deep`);
  const [entry, other] = isJsonObject(attribute) ? Object.entries(attribute) : [];
  const json = entry && !other ? unwrapped(entry[0], entry[1], depth) : undefined;
  if (json !== undefined) return json;
  throw new MalformedEvent(`has ${shown(JSON.stringify(attribute))}, which is no DynamoDB value`);
}

function itemJson(item: Record<string, unknown>, depth = 0): string {
  return `{${Object.entries(item)
    .map(([name, attribute]) => `${jsonOf(name)}:${valueOf(attribute, depth)}`)
    .join(',')}}`;
}

/** An item of a full export; or a change of an incremental one, with its Metadata, Keys, OldImage and NewImage. */
function rowOf(json: string): string {
  const record = JSON.parse(json) as Record<string, unknown>;
  const members = Object.entries(record);
  if (members.length === 1 && isJsonObject(record.Item)) return itemJson(record.Item);
  if (!isJsonObject(record.Keys)) throw new MalformedEvent('is neither {"Item": …} nor a change with Keys');
  const { WriteTimestampMicros: micros } = isJsonObject(record.Metadata) ? record.Metadata : {};
  // AWS's examples show this number both wrapped and bare.
  const metadata = typeof micros === 'string' ? { Metadata: { WriteTimestampMicros: { N: micros } } } : {};
  return itemJson(
    Object.fromEntries(Object.entries({ ...record, ...metadata }).map(([name, item]) => [name, { M: item }])),
  );
}

/** Whether some JSON is a record of an export. */
export function isDynamoDbRecord(json: string): boolean {
  const record = { bytes: Buffer.from(json), line: 1, offset: 0 };
  return eventsIn(record, rowOf)[0]?.fault === undefined;
}

export function openDynamoDb(session: Session, path: string, options: SourceOptions): Promise<Source> {
  async function* read(): AsyncGenerator<LogEvent[]> {
    for await (const records of objects(session, path))
      yield records.flatMap((record) => eventsIn(record, rowOf));
  }
  return openJsonEvents(session, read, options, { layout: 'dynamodb' });
}
