// Holds a connection to a database for an import, and words its failures.
import { messageOf, SiltError } from '../../base/errors.ts';
import type { Address } from './address.ts';
import type { Remote } from './remote.ts';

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
