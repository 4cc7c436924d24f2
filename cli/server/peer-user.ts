// Which user is at the other end of a loopback connection. Linux lists each TCP socket with its owner.
import { readFile } from 'node:fs/promises';
import { isIPv4, type Socket, SocketAddress } from 'node:net';
import { endianness } from 'node:os';
import { hasErrno } from '../../lib/base/errors.ts';

/** A client may reach an IPv4 address through an IPv6 socket, as Java's do. */
const SOCKET_TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
/** The kernel hands a table out in pages, and can skip a row when other sockets close in between. */
const MAX_READS = 3;

type Connection = Pick<Socket, 'localAddress' | 'localPort' | 'remoteAddress' | 'remotePort'>;

function portSuffix(port: number): string {
  return `:${port.toString(16).toUpperCase().padStart(4, '0')} `;
}

function asIPv6(address: string): string {
  const given = isIPv4(address) ? `::ffff:${address}` : address;
  return new SocketAddress({ address: given, family: 'ipv6' }).address;
}

/** A table prints an address as 32-bit words in the machine's byte order, and then its port. */
function addressOf(field: string): string {
  const bytes = Buffer.from(field.replace(/:.*/, ''), 'hex');
  if (endianness() === 'LE') bytes.swap32();
  return asIPv6(bytes.length === 4 ? bytes.join('.') : bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:'));
}

/** The uid of the peer's socket, if this table lists it and a process still holds it. */
export function peerUidIn(table: string, connection: Connection): number | undefined {
  const { localAddress, localPort, remoteAddress, remotePort } = connection;
  if (!localAddress || !localPort || !remoteAddress || !remotePort) return undefined;
  const [peerPort, ownPort] = [portSuffix(remotePort), portSuffix(localPort)];
  for (const line of table.split('\n')) {
    if (!line.includes(peerPort)) continue;
    const [, from = '', to = '', , , , , uid, , inode] = line.trim().split(/ +/);
    const isPeer =
      `${from} `.endsWith(peerPort) &&
      `${to} `.endsWith(ownPort) &&
      addressOf(from) === asIPv6(remoteAddress) &&
      addressOf(to) === asIPv6(localAddress);
    // A closed socket lingers with no inode and, whoever made it, with root's uid.
    if (isPeer && inode !== '0') return Number(uid);
  }
  return undefined;
}

async function peerUid(socket: Socket): Promise<number | undefined> {
  for (let read = 0; read < MAX_READS; read++) {
    for (const path of SOCKET_TABLES) {
      const table = await readFile(path, 'latin1').catch((error: unknown) => {
        // A kernel without IPv6 has no table for it.
        if (hasErrno(error, 'ENOENT')) return '';
        throw error;
      });
      const uid = peerUidIn(table, socket);
      if (uid !== undefined) return uid;
    }
  }
  return undefined;
}

const ownConnections = new WeakSet<Socket>();

/** False too where the peer has closed before its first request was judged. Only Linux can tell, so elsewhere it is true. */
export async function isFromOwnUser(socket: Socket): Promise<boolean> {
  if (process.platform !== 'linux' || ownConnections.has(socket)) return true;
  if ((await peerUid(socket)) !== process.geteuid?.()) return false;
  ownConnections.add(socket);
  return true;
}
