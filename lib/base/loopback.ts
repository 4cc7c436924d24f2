import { isIPv4 } from 'node:net';

/** By its spelling alone. Any other name goes to a resolver, which can give any address. */
export function isLoopback(host: string): boolean {
  return /^(localhost|::1|\[::1\])$/i.test(host) || (isIPv4(host) && host.startsWith('127.'));
}
