// Turns the API's JSON into the values that the library gives, by each column's type and with every digit.
import { isInteger, isSafeNumber, LosslessNumber, parse, stringify } from 'lossless-json';
import type { Row } from '../lib/engine/values.ts';
import type { ResultColumn } from '../lib/formats/output/result.ts';

type Decoder = (value: unknown) => unknown;

const TYPE_START = String.raw`(?:array|map|struct)<|decimal\(\d+,\d+\)|[a-z_]+(?=[,>]|$)`;
const TYPE = new RegExp(`^(?:${TYPE_START})`);
/** A type's text does not quote a field's name, so the name ends at the first colon that a type follows. */
const FIELD_NAME = new RegExp(`^(.*?):(?=${TYPE_START})`, 's');

function isObject(value: unknown): value is Row {
  return typeof value === 'object' && value !== null && !(value instanceof LosslessNumber);
}

function eachMember(decoderOf: (name: string) => Decoder): Decoder {
  return (value) =>
    isObject(value)
      ? Object.fromEntries(
          Object.entries(value).map(([name, inner]) => [
            name,
            inner === null ? null : decoderOf(name)(inner),
          ]),
        )
      : untyped(value);
}

function eachElement(decoder: Decoder): Decoder {
  return (value) =>
    Array.isArray(value) ? value.map((inner) => (inner === null ? null : decoder(inner))) : untyped(value);
}

/** In a variant, a number that a double would round is a bigint or a string. */
function untyped(value: unknown): unknown {
  if (value instanceof LosslessNumber) {
    if (isSafeNumber(value.value)) return Number(value.value);
    return isInteger(value.value) ? BigInt(value.value) : value.value;
  }
  if (Array.isArray(value)) return value.map(untyped);
  return isObject(value) ? eachMember(() => untyped)(value) : value;
}

function scalarDecoder(type: string): Decoder {
  if (type === 'long') return (value) => BigInt(String(value));
  if (type.startsWith('decimal')) return String;
  // NaN and the infinities come as strings, which this reads too.
  if (/^(byte|short|integer|float|double)$/.test(type)) return (value) => Number(String(value));
  if (type === 'binary') return (value) => new Uint8Array(Buffer.from(String(value), 'base64'));
  // A value of DuckDB's JSON type is a string that the API writes unquoted.
  if (type === 'string') return (value) => (typeof value === 'string' ? value : stringify(value));
  return untyped;
}

/** Reads a type such as `array<struct<a:long>>`. */
function decoderFor(type: string): Decoder {
  let rest = type;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    const match = pattern.exec(rest);
    rest = rest.slice(match?.[0].length ?? 0);
    return match;
  };
  const next = (): Decoder => {
    const start = take(TYPE)?.[0] ?? '';
    if (!start.endsWith('<')) return scalarDecoder(start);
    const fields = new Map<string, Decoder>();
    let last: Decoder = untyped;
    do {
      const name = start === 'struct<' ? take(FIELD_NAME)?.[1] : undefined;
      last = next();
      fields.set(name || `_${fields.size + 1}`, last);
    } while (take(/^,/));
    take(/^>/);
    if (start === 'array<') return eachElement(last);
    return eachMember((name) => (start === 'map<' ? last : (fields.get(name) ?? untyped)));
  };
  return next();
}

/** Makes the function that reads one row's line of JSON. */
export function rowDecoder<R>(columns: ResultColumn[]): (line: string) => R {
  const decoders = new Map(columns.map(({ name, type }) => [name, decoderFor(type)]));
  const decode = eachMember((name) => decoders.get(name) ?? untyped);
  return (line) => decode(parse(line, null, { onDuplicateKey: ({ newValue }) => newValue })) as R;
}
