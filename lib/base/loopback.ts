import { isIPv4 } from 'node:net';

/** Judges a host by its spelling alone. Any other name is looked up in DNS, which could give any address. */
export function isLoopback(host: string): boolean {
  return /^(localhost|::1|\[::1\])$/i.test(host) || (isIPv4(host) && host.startsWith('127.'));
}
