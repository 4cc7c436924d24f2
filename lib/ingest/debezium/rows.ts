// Envelopes as rows that the landing path can convert. What each row does rides along in its position column.
import { stringify } from 'lossless-json';
import { shown, SiltError } from '../../base/errors.ts';
import { worded } from '../../base/wording.ts';
import { merge, NumberTrait, type Observed, observedOfType } from '../../formats/observe/observed.ts';
import { badFile, setting } from '../../formats/source.ts';
import { columnName, type StructField } from '../../protocol/schema/schema.ts';
import type { Mirror, IngestSettings } from '../settings.ts';
import { type Envelope, type Op, positionOf } from './envelope.ts';
import { decoderFor, suspectedType } from './schemaless.ts';
import { decodedValue, type Decoder, isObject, type Json } from './values.ts';

/**
 * Where in the source's log a row was last changed. If that change did not send every value, a space and a JSON
 * object follow, with the position of each other value: empty, or a link (see key-changes.ts), for one that has not come.
 */
export const POSITION_COLUMN = '_source_position';

const PLACEHOLDER = '__debezium_unavailable_value';
/** As text, bytes, an array of texts, of numbers or of UUIDs, and as hstore. */
const UNSENT = new Set(
  [
    PLACEHOLDER,
    btoa(PLACEHOLDER),
    Buffer.from(PLACEHOLDER).toString('hex'),
    [PLACEHOLDER],
    [btoa(PLACEHOLDER)],
    [...Buffer.from(PLACEHOLDER)],
    ['b68a35a7-17ad-35b3-af2a-ae46edb4545a'],
    { [PLACEHOLDER]: PLACEHOLDER },
    JSON.stringify({ [PLACEHOLDER]: PLACEHOLDER }),
  ].map((form) => JSON.stringify(form)),
);

/** PostgreSQL leaves a large value out of its log when an update does not change it. */
function isUnsent(value: unknown): boolean {
  const mayBe = typeof value === 'string' ? value.length < 80 : Array.isArray(value) || isObject(value);
  return mayBe && UNSENT.has(stringify(value) ?? '');
}

export class RowMaker {
  /** Columns that neither a schema nor the table had a type for. */
  readonly untyped = new Set<string>();
  readonly #tableName: string;
  readonly #fields: Map<string, StructField>;
  readonly #settings: IngestSettings;
  readonly #mirror: Mirror;
  readonly #keys: string[];
  readonly #names = new Map<string, string>();
  readonly #suspects = new Map<string, string | undefined>();
  readonly #stated = new Map<string, Set<Decoder>>();
  #sourceTable: string | undefined;
  #count = 0;

  /** `fields` are the table's columns that have a type. */
  constructor(tableName: string, fields: StructField[], settings: IngestSettings, mirror: Mirror) {
    this.#tableName = tableName;
    this.#fields = new Map(fields.map((known) => [known.name.toLowerCase(), known]));
    this.#settings = settings;
    this.#mirror = mirror;
    this.#keys = mirror.key.map((key) => this.#nameOf(key));
    this.#sourceTable = mirror.sourceTable;
  }

  /** Judges each column that has no type, by the first values that it shows. */
  survey(envelopes: readonly Envelope[]): void {
    const values = new Map<string, unknown[]>();
    for (const { after = {} } of envelopes.filter(({ decoders }) => !decoders)) {
      for (const [key, value] of Object.entries(after)) {
        const name = this.#nameOf(key);
        if (value === null || this.#fields.has(name) || this.#suspects.has(key) || isUnsent(value)) continue;
        if (values.get(key)?.push(value) === undefined) values.set(key, [value]);
      }
    }
    for (const [key, seen] of values)
      this.#suspects.set(key, suspectedType(key, seen, this.#keys.includes(this.#nameOf(key))));
  }

  /** JSON texts: two where an update changes the key, since the old key's row must go. */
  rowsOf(envelope: Envelope): string[] {
    const { op, before = {}, after = {}, table } = envelope;
    const wanted = this.#sourceTable ?? table;
    if (table !== undefined && wanted !== '*' && table !== wanted)
      throw badFile(
        worded`it is from ${shown(table)}, but this table mirrors ${shown(wanted ?? '')}. Give each source table its own, or if they are parts of one say so with ${setting('sourceTable', '*')}`,
      );
    const [oldKey, newKey] = [this.#keyIn(before), this.#keyIn(after)];
    const key = op === 't' ? {} : op === 'd' ? oldKey : newKey;
    if (!key)
      throw badFile(
        worded`its row has no value for ${this.#mirror.key.join(', ')}. Name the source's primary key with ${setting('key', 'id')}`,
      );
    const isMoved = op === 'u' && oldKey && stringify(oldKey) !== stringify(newKey);
    const rows = isMoved
      ? [this.#row(envelope, 'd', oldKey), this.#row(envelope, 'c', after)]
      : [this.#row(envelope, op, op === 'd' || op === 't' ? key : after)];
    this.#sourceTable = wanted;
    return rows;
  }

  /** What a column can hold by its schemas, given what its values showed. */
  stated(key: string, seen: Observed): Observed {
    const decoders = [...(this.#stated.get(key) ?? [])];
    const types = decoders.flatMap(({ type }) => type ?? []);
    if (types.length > 0 && types.length === decoders.length && !this.untyped.has(key))
      return types.map(observedOfType).reduce(merge);
    if (!decoders.some(({ isExact }) => isExact)) return seen;
    const numbers = {
      ...seen.numbers['.'],
      traits: seen.numbers['.'].traits | NumberTrait.fraction | NumberTrait.pastDouble,
    };
    return { ...seen, numbers: { '.': numbers, ',': numbers } };
  }

  /** The column for a key, in lower case. */
  #nameOf(key: string): string {
    let name = this.#names.get(key);
    if (name !== undefined) return name;
    name = (this.#fields.has(key.toLowerCase()) ? key : columnName(key, 0)).toLowerCase();
    name = this.#settings.rename.get(name)?.toLowerCase() ?? name;
    this.#names.set(key, name);
    return name;
  }

  #keyIn(row: Json): Json | undefined {
    const parts = Object.entries(row).filter(
      ([key, value]) => this.#keys.includes(this.#nameOf(key)) && value !== null && !isUnsent(value),
    );
    return parts.length === this.#keys.length ? Object.fromEntries(parts) : undefined;
  }

  #decoder({ decoders, connector }: Envelope, key: string, hasValue: boolean): Decoder | undefined {
    const own = decoders?.get(key);
    if (own) this.#stated.set(key, (this.#stated.get(key) ?? new Set()).add(own));
    if (own || !hasValue) return own;
    const name = this.#nameOf(key);
    const known = this.#fields.get(name);
    if (known)
      return decoderFor(known.type, { name: known.name, connector, sentAs: this.#mirror.sentAs.get(name) });
    const type = this.#suspects.get(key);
    if (type)
      throw new SiltError(
        'type_mismatch',
        `it has no schema, and its values look like an encoded ${type.replace(/\(.*/, '')}. Send the envelopes with their schema, or give the column the source's type, as in ALTER TABLE ${this.#tableName} ADD COLUMNS (${columnName(key, 0)} ${type})`,
      );
    this.untyped.add(key);
    return undefined;
  }

  #row(envelope: Envelope, op: Op, row: Json): string {
    const unsent: string[] = [];
    const members = Object.entries(row).map(([key, sent]) => {
      const value = isUnsent(sent) ? null : sent;
      if (value !== sent) unsent.push(this.#nameOf(key));
      try {
        return `${JSON.stringify(key)}:${stringify(decodedValue(this.#decoder(envelope, key, value !== null), value))}`;
      } catch (error) {
        throw error instanceof SiltError
          ? new SiltError(error.code, worded`in column ${shown(key)}, ${error.wording}`)
          : error;
      }
    });
    const event = {
      position: positionOf(envelope.place, op),
      turn: this.#count++,
      isOpening: envelope.isOpening,
      origin: envelope.origin,
      readMs: envelope.readMs,
      unsent,
      source: envelope.table,
    };
    return `{${[...members, `"${POSITION_COLUMN}":${JSON.stringify(JSON.stringify(event))}`].join(',')}}`;
  }
}
