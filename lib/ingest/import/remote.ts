// What an import needs of a database, and how its failures come out.
import { messageOf, SiltError } from '../../base/errors.ts';
import { MAX_PRECISION, type PrimitiveType } from '../../protocol/schema.ts';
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

/** It keeps no cause: a driver's error may carry the settings of its connection. */
function failure(error: unknown, { shown, password }: Address): SiltError {
  if (error instanceof SiltError) return error;
  const text = (error instanceof AggregateError ? error.errors : [error]).map(messageOf).join('; ');
  const message = password ? text.replaceAll(password, '***') : text;
  return new SiltError('source_failed', `${shown}: ${message.replace(/\.$/, '')}. Nothing was imported.`);
}

/** Holds a connection for `work`. The driver is loaded only now. */
export async function withRemote<T>(
  address: Address,
  signal: AbortSignal | undefined,
  work: (remote: Remote) => Promise<T>,
): Promise<T> {
  const connect =
    address.dialect === 'postgres'
      ? (await import('./postgres.ts')).connectToPostgres
      : (await import('./mysql.ts')).connectToMysql;
  let stop: (error: unknown) => void = () => undefined;
  const stopped = new Promise<never>((_, reject) => (stop = reject));
  const cancel = (): void => stop(new SiltError('cancelled', 'Cancelled. Nothing was imported.'));
  signal?.addEventListener('abort', cancel);
  if (signal?.aborted) cancel();
  const connecting = connect(address, stop);
  try {
    return await Promise.race([stopped, connecting.then(work)]);
  } catch (error) {
    throw failure(error, address);
  } finally {
    signal?.removeEventListener('abort', cancel);
    connecting.then((remote) => remote.close()).catch(() => undefined);
  }
}
