// CloudTrail writes {"Records": [event, …]}. The members of an event are those of "CloudTrail record contents".
import { shown } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { splitObjects } from '../json/json.ts';
import { Kind, observed, type Observed, observedOfType } from '../observe/observed.ts';
import { badFile, type Source, type SourceOptions } from '../source.ts';
import { readRecords, type Splitter } from '../text/records.ts';
import { eventsIn, jsonOf, type LogEvent, MalformedEvent } from './events.ts';
import { openJsonEvents } from './json-events.ts';

export const RECORDS_OPENING = /^\s*\{\s*"Records"\s*:\s*\[/;
const OPENING_BYTES = 64;
const OPEN_OBJECT = 123;

const TEXT = observedOfType('string');

function texts(names: string): [string, Observed][] {
  return names.split(' ').map((name) => [name, TEXT]);
}

function objectOf(textNames: string, others: Record<string, Observed> = {}): Observed {
  return { ...observed(Kind.object), fields: new Map([...texts(textNames), ...Object.entries(others)]) };
}

/** Each service fills these in its own way, so they are JSON text. So is any object that is not among MEMBERS. */
const FREE_FORM = ['requestParameters', 'responseElements', 'additionalEventData', 'serviceEventDetails'];

/** Every table gets these, so that a query need not wait for the first event that has, say, an error. */
const MEMBERS = new Map<string, Observed>([
  ['eventTime', observedOfType('timestamp')],
  ...texts('eventVersion eventSource eventName awsRegion sourceIPAddress userAgent errorCode errorMessage'),
  [
    'userIdentity',
    objectOf('type principalId arn accountId accessKeyId userName invokedBy', {
      sessionContext: objectOf('sourceIdentity webIdFederationData', {
        sessionIssuer: objectOf('type principalId arn accountId userName'),
        attributes: objectOf('creationDate mfaAuthenticated'),
      }),
    }),
  ],
  ...texts(FREE_FORM.join(' ')),
  ['resources', { ...observed(Kind.array), element: objectOf('ARN accountId type') }],
  ['tlsDetails', objectOf('tlsVersion cipherSuite clientProvidedHostHeader')],
  ['readOnly', observedOfType('boolean')],
  ['managementEvent', observedOfType('boolean')],
  ...texts(
    'requestID eventID eventType eventCategory apiVersion recipientAccountId sharedEventID vpcEndpointId',
  ),
]);

/** What AWS does not document is text: `apiVersion` is `2012-08-10` in one file and `2015_03_31` in the next. */
function typeOf(documented: Observed | undefined, seen: Observed | undefined): Observed {
  if (!documented) return TEXT;
  const { element, fields } = documented;
  if (element) return { ...documented, element: typeOf(element, seen?.element) };
  if (!fields) return documented;
  const spelled = [...(seen?.fields?.keys() ?? [])];
  const names = [...fields.keys()].map(
    (name) => spelled.find((key) => key.toLowerCase() === name.toLowerCase()) ?? name,
  );
  const types = [...fields.values()];
  return {
    ...documented,
    fields: new Map(
      [...new Set([...names, ...spelled])].map((key, index) => [
        key,
        typeOf(types[index], seen?.fields?.get(key)),
      ]),
    ),
  };
}

/** The keys of a valid JSON object, each with its value as it is written. Parsing would round long numbers. */
function membersOf(json: string): [key: string, value: string][] {
  const members: [string, string][] = [];
  let [depth, keyStart, valueStart] = [0, 0, 0];
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (character === '"') {
      for (at++; json[at] !== '"'; at++) if (json[at] === '\\') at++;
    } else if (character === '{' || character === '[') {
      if (++depth === 1) keyStart = at + 1;
    } else if (depth === 1 && character === ':') valueStart = at + 1;
    else if (depth === 1 && valueStart > 0 && (character === ',' || character === '}')) {
      members.push([
        JSON.parse(json.slice(keyStart, valueStart - 1)) as string,
        json.slice(valueStart, at).trim(),
      ]);
      keyStart = at + 1;
    } else if (character === '}' || character === ']') depth--;
  }
  return members;
}

function rowOf(json: string): string {
  const event = JSON.parse(json) as Record<string, unknown>;
  const given = membersOf(json);
  if (given.length !== Object.keys(event).length) throw new MalformedEvent('has a key twice');
  const members = given.map(([key, written]) => {
    const value = event[key];
    const isJsonText = FREE_FORM.includes(key) || (!MEMBERS.has(key) && typeof value !== 'string');
    if (isJsonText && value !== null) return `${jsonOf(key)}:${jsonOf(written)}`;
    // Spelling a value anew checks its text, but would round a long number.
    const spelled = jsonOf(value);
    return `${jsonOf(key)}:${typeof value === 'string' ? spelled : written.replace(/[\r\n]/g, ' ')}`;
  });
  return `{${members.join(',')}}`;
}

/** Takes the opening of the array for a record of its own, so that no record is longer than one event. */
const splitEvents: Splitter = (bytes, start, isLast) => {
  if (bytes[start] !== OPEN_OBJECT) return splitObjects(bytes, start, isLast);
  const opening = RECORDS_OPENING.exec(bytes.toString('latin1', start, start + OPENING_BYTES))?.[0];
  return opening
    ? { end: start + opening.length, next: start + opening.length }
    : splitObjects(bytes, start, isLast);
};

async function* readEvents(session: Session, path: string): AsyncGenerator<LogEvent[]> {
  let unclosed = '';
  for await (const records of readRecords(session, path, splitEvents)) {
    yield records.flatMap((record) => {
      const { bytes, line } = record;
      const isOpening = bytes.length <= OPENING_BYTES && RECORDS_OPENING.test(bytes.toString());
      if (bytes[0] === OPEN_OBJECT && !isOpening) return eventsIn(record, rowOf);
      const marks = bytes.toString().replace(/[\s,]/g, '');
      if (isOpening ? unclosed !== '' : !unclosed.startsWith(marks))
        throw badFile(
          `A CloudTrail file holds only {"Records": [events]}, but line ${line} has ${shown(marks.slice(0, 100))}. Send it as CloudTrail wrote it.`,
        );
      unclosed = isOpening ? ']}' : unclosed.slice(marks.length);
      return [];
    });
  }
  if (unclosed !== '')
    throw badFile('The array of records is never closed, so the file may be cut off. Send it again.');
}

export function openCloudTrail(session: Session, path: string, options: SourceOptions): Promise<Source> {
  return openJsonEvents(session, () => readEvents(session, path), options, {
    layout: 'cloudtrail',
    statedKeys: [...MEMBERS.keys()],
    stated: (key, seen) => typeOf(MEMBERS.get(key), seen),
  });
}
