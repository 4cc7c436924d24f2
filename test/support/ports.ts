import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { present } from '../../lib/base/collections.ts';

/** Ports of 127.0.0.1 that nothing listens on, for programs that cannot choose their own. */
export async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

export async function freePort() {
  return present((await freePorts(1))[0]);
}
