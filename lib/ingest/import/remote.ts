// What an import needs of a database.
import { messageOf } from '../../base/errors.ts';
import { MAX_PRECISION, type PrimitiveType } from '../../protocol/schema/schema.ts';
import type { Address } from './address.ts';

/** `number` is a decimal whose type does not bound it to Delta's 38 digits, so that its values decide. */
export type RemoteType = PrimitiveType | 'number';

export interface RemoteColumn {
  name: string;
  /** For an array, that of its elements. */
  type: RemoteType;
  isArray?: boolean;
  /** SQL whose text is the exact value. An array comes as JSON with text elements, and binary as hex. */
  select: string;
  /** The same where the value is wanted as the database prints it. */
  selectText: string;
  isPrimaryKey: boolean;
  /** `ORDER BY` and `>=` agree on it, and its text reads back as the same value. */
  canBeCursor: boolean;
}

/** One connection, which reads one table or query. */
export interface Remote {
  name(text: string): string;
  /** A constant to compare the column with. */
  constant(text: string, column: RemoteColumn): string;
  /** The FROM item of a table, as a user names it. */
  table(name: string): Promise<string>;
  /** Starts a read-only snapshot, in place of any earlier one. */
  begin(from: string): Promise<RemoteColumn[]>;
  /** Returns a test of whether those who may be writing rows within `range` right now have ended. */
  watchWriters(from: string, range: string): Promise<() => Promise<boolean>>;
  rows(sql: string): Promise<(string | null)[][]>;
  /** The rows in PostgreSQL's COPY text format. */
  copy(sql: string): AsyncIterable<Buffer>;
  close(): void;
}

/** Connects. `onLost` is for a failure that the driver reports to no call. */
export type Connect = (address: Address, onLost: (error: unknown) => void) => Promise<Remote>;

export function decimalType(precision: number, scale: number): RemoteType {
  return precision > 0 && precision <= MAX_PRECISION && scale >= 0 && scale <= precision
    ? `decimal(${precision},${scale})`
    : 'number';
}

/** A connection ended before its login, because the server offers no TLS or did not pass its check. */
export function tlsFailure(cause: unknown): Error {
  return new Error(
    `no trusted TLS connection was made, so no password was sent (${messageOf(cause).trim()}). ` +
      "If the server's certificate comes from a private authority, add ?sslrootcert=FILE to the URL, with sslmode=verify-ca if it names another host. " +
      'On a network that you trust, sslmode=require encrypts without verifying, and sslmode=disable uses no TLS',
  );
}
