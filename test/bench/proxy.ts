// Stands between a client and the emulator, to make it as far away as AWS and to log what passes.
import { once } from 'node:events';
import { Agent, createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';

export const ADDED_MS = 25;

/** Requests, grouped as AWS prices them. */
export type Kind =
  | 'S3 PUT/LIST'
  | 'S3 GET'
  | 'S3 DELETE'
  | 'DynamoDB write'
  | 'DynamoDB read'
  | 'SQS'
  | 'other';

export interface Logged {
  kind: Kind;
  method: string;
  path: string;
  startMs: number;
  /** Absent while it is under way. */
  endMs?: number;
  status?: number;
  bytesFetched: number;
}

export type Proxy = Awaited<ReturnType<typeof startProxy>>;

function kindOf({ method, headers }: IncomingMessage, query: URLSearchParams): Kind {
  const service = /\/([^/]+)\/aws4_request/.exec(headers.authorization ?? '')?.[1];
  if (service === 'sqs') return 'SQS';
  if (service === 'dynamodb')
    return /Get|Query|Scan/.test(String(headers['x-amz-target'])) ? 'DynamoDB read' : 'DynamoDB write';
  if (service !== 's3') return 'other';
  if (method === 'DELETE' || query.has('delete')) return 'S3 DELETE';
  const isListing = query.has('list-type') || query.has('versions');
  return isListing || method === 'PUT' || method === 'POST' ? 'S3 PUT/LIST' : 'S3 GET';
}

/** `targetPort` is asked for each request, since the emulator must be told of a proxy before it starts. */
export async function startProxy(targetPort: () => string) {
  const log: Logged[] = [];
  const agent = new Agent({ keepAlive: true, timeout: 30_000 });

  async function forward(incoming: IncomingMessage, outgoing: ServerResponse) {
    const { method = '', url: path = '' } = incoming;
    const { expect: _, ...headers } = incoming.headers;
    const { pathname, searchParams } = new URL(path, 'http://127.0.0.1');
    const kind = kindOf(incoming, searchParams);
    const entry: Logged = { kind, method, path: pathname, startMs: performance.now(), bytesFetched: 0 };
    log.push(entry);
    try {
      const [body] = await Promise.all([buffer(incoming), setTimeout(ADDED_MS)]);
      const sent = request({ host: '127.0.0.1', port: targetPort(), method, path, headers, agent }).end(body);
      const [answer] = (await once(sent, 'response')) as [IncomingMessage];
      const bytes = await buffer(answer);
      Object.assign(entry, { status: answer.statusCode, bytesFetched: bytes.length });
      outgoing.writeHead(answer.statusCode!, answer.headers).end(bytes);
    } catch {
      outgoing.destroy();
    }
    entry.endMs = performance.now();
  }

  // Never the first to close an idle connection, which would make a client send a request twice.
  const server = createServer({ keepAliveTimeout: 0 }, (...exchange) => void forward(...exchange));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    log,
    stop() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}

/** The most requests that ran one after another, none overlapping. */
export function longestChain(requests: Logged[]) {
  const chain: Logged[] = [];
  for (const next of requests.filter(({ endMs }) => endMs).toSorted((a, b) => a.endMs! - b.endMs!))
    if (next.startMs >= (chain.at(-1)?.endMs ?? 0)) chain.push(next);
  return chain;
}

/** How many requests of each kind and method, as a table. */
export function tally(requests: Logged[]) {
  const names = requests.map(({ kind, method }) => (kind.startsWith('S3') ? `${kind} (${method})` : kind));
  const countOf = (name: string) => String(names.filter((other) => other === name).length);
  return [['', 'requests'], ...[...new Set(names)].toSorted().map((name) => [name, countOf(name)])];
}
