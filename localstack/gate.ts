import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';

const LOG_ENTRY = /\/_delta_log\/\d+\.json(\?|$)/;
const DENIED = '<Error><Code>AccessDenied</Code><Message>The gate is shut.</Message></Error>';

/** A shut gate either refuses a request, or never answers it. */
type Shut = 'refuse' | 'hang';

/** A proxy of the emulator that can refuse to store log entries, which stops any writer just after its claim. */
export async function startGate(emulatorUrl: string) {
  let shut: Shut | undefined;
  let stopped = 0;
  const server = createServer((incoming, answer) => {
    const { method, headers, url: path = '' } = incoming;
    if (shut && method === 'PUT' && LOG_ENTRY.test(path)) {
      stopped++;
      if (shut === 'refuse') incoming.resume().on('end', () => answer.writeHead(403).end(DENIED));
      return;
    }
    const forwarded = request(emulatorUrl, { method, path, headers, agent: false }, (reply) =>
      reply.pipe(answer.writeHead(reply.statusCode!, { ...reply.headers, connection: 'keep-alive' })),
    );
    incoming.pipe(forwarded.on('error', () => answer.destroy()));
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async shutDuring<T>(work: () => Promise<T>, how: Shut = 'refuse') {
      shut = how;
      return work().finally(() => (shut = undefined));
    },
    /** How many requests it has kept from the emulator. */
    stopped: () => stopped,
    stop: () => server.close().closeAllConnections(),
  };
}
