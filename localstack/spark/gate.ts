import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';

const LOG_ENTRY = /\/_delta_log\/\d+\.json(\?|$)/;
const DENIED = '<Error><Code>AccessDenied</Code><Message>The gate is shut.</Message></Error>';

/** A proxy of the emulator that can refuse to store log entries, which stops any writer just after its claim. */
export async function startGate(emulatorUrl: string) {
  let isShut = false;
  const server = createServer((incoming, answer) => {
    const { method, headers, url: path = '' } = incoming;
    if (isShut && method === 'PUT' && LOG_ENTRY.test(path)) {
      incoming.resume().on('end', () => answer.writeHead(403).end(DENIED));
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
    async shutDuring<T>(work: () => Promise<T>) {
      isShut = true;
      return work().finally(() => (isShut = false));
    },
    stop: () => server.close().closeAllConnections(),
  };
}
