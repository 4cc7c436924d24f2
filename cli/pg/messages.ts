// Builds and reads the messages of PostgreSQL's protocol, version 3.0.
import { type PgError, protocolViolation } from './errors.ts';
import type { PgColumn } from './values/types.ts';

/** A message starts with a byte for its type, and four for its length. */
export const HEADER_BYTES = 5;

const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

export function utf8(bytes: Buffer): string {
  try {
    return UTF8.decode(bytes);
  } catch {
    throw protocolViolation('The text is not UTF-8. Set the client encoding to UTF8.');
  }
}

export function int16(value: number): Buffer {
  return Buffer.from([value >> 8, value]);
}

export function int32(value: number): Buffer {
  return Buffer.from([value >> 24, value >> 16, value >> 8, value]);
}

/** A value after its length, which is -1 for null. */
export function sized(value: Buffer | null): Buffer {
  return value === null ? int32(-1) : Buffer.concat([int32(value.length), value]);
}

/** A string among the parts is ended with a NUL, and so cannot hold one. */
export function message(type: string, ...parts: (Buffer | string)[]): Buffer {
  const body = parts.map((part) =>
    typeof part === 'string' ? Buffer.from(`${part.replaceAll('\0', '\uFFFD')}\0`) : part,
  );
  const length = body.reduce((sum, part) => sum + part.length, 4);
  return Buffer.concat([Buffer.from(type), int32(length), ...body]);
}

/** Clients send no format for all text, one for all values, or one for each. */
export function isBinaryAt(formats: readonly number[], index: number): boolean {
  return formats[formats.length === 1 ? 0 : index] === 1;
}

export function rowDescription(columns: readonly PgColumn[], formats: readonly number[] = []): Buffer {
  const fields = columns.flatMap(({ name, oid, size, modifier }, index) => [
    name,
    // No table and column of the catalog is named as its origin.
    Buffer.alloc(6),
    int32(oid),
    int16(size),
    int32(modifier),
    int16(Number(isBinaryAt(formats, index))),
  ]);
  return message('T', int16(columns.length), ...fields);
}

export function report(severity: 'FATAL' | 'ERROR' | 'WARNING' | 'NOTICE', error: PgError): Buffer {
  const type = severity === 'FATAL' || severity === 'ERROR' ? 'E' : 'N';
  const routine = error.routine === undefined ? [] : [`R${error.routine}`];
  return message(
    type,
    `S${severity}`,
    `V${severity}`,
    `C${error.state}`,
    `M${error.message}`,
    ...routine,
    '',
  );
}

/** Reads the fields of a message's body, or of a binary value, in order. */
export class Fields {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get isAtEnd(): boolean {
    return this.#at >= this.#bytes.length;
  }

  bytes(count: number): Buffer {
    if (count < 0 || this.#at + count > this.#bytes.length)
      throw protocolViolation('A message ends before its fields do.');
    return this.#bytes.subarray(this.#at, (this.#at += count));
  }

  int16(): number {
    return this.bytes(2).readInt16BE();
  }

  int32(): number {
    return this.bytes(4).readInt32BE();
  }

  letter(): string {
    return this.bytes(1).toString('latin1');
  }

  text(): string {
    return utf8(this.bytes(this.#bytes.indexOf(0, this.#at) + 1 - this.#at || -1).subarray(0, -1));
  }

  sized(): Buffer | null {
    const length = this.int32();
    return length === -1 ? null : this.bytes(length);
  }

  /** A count, and then that many items. */
  list<T>(item: () => T): T[] {
    return Array.from({ length: this.bytes(2).readUInt16BE() }, item);
  }
}

export function* messagesIn(bytes: Buffer): Generator<{ type: string; body: Buffer }> {
  for (const fields = new Fields(bytes); !fields.isAtEnd;)
    yield { type: fields.letter(), body: fields.bytes(fields.int32() - 4) };
}

/** The values of a DataRow's body. */
export function cellsOf(body: Buffer): (Buffer | null)[] {
  const fields = new Fields(body);
  return fields.list(() => fields.sized());
}
