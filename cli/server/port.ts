import { once } from 'node:events';
import type { Server } from 'node:net';
import { hasErrno, SiltError } from '../../lib/base/errors.ts';

export async function listenOn(server: Server, port: number, host: string): Promise<void> {
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    throw hasErrno(cause, 'EADDRINUSE')
      ? new SiltError('invalid_argument', `Port ${port} is in use. Choose another with --port.`, { cause })
      : cause;
  });
}
