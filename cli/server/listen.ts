// The HTTP listener of `silt start` and `silt console`.
import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { unescape } from 'node:querystring';
import { createAdaptorServer, type Http2Bindings, type HttpBindings } from '@hono/node-server';
import type { Hono } from 'hono';
import type { Peer } from '../../lib/api/local-guard.ts';
import { problem } from '../../lib/api/problem.ts';
import { SiltError } from '../../lib/base/errors.ts';
import { withConsole } from './console-pages.ts';
import { isFromOwnUser } from './peer-user.ts';
import { listenOn } from './port.ts';
import { say } from '../terminal.ts';

const DRAIN_MS = 3000;

export interface ServerOptions {
  port: number;
  host: string;
  token?: string;
}

export interface Listening {
  url: string;
  close(): Promise<void>;
}

export function reportError(error: unknown): void {
  say(error instanceof SiltError ? error.message : String((error as Error).stack));
}

/**
 * Whether parsing left the path as it was sent. A proxy that allows only `/delta-sharing` may let `..\`
 * through, which would then lead to the rest of the API.
 */
function isAsSent(url: string, target = ''): boolean {
  const sent = target.replace(/^https?:\/\/[^/]*|\?.*/gs, '') || '/';
  return unescape(sent) === unescape(new URL(url).pathname);
}

/** Serves an API, and the console at its root. */
export async function listen(
  api: Hono,
  lakeName: string,
  { port, host, token }: ServerOptions,
): Promise<Listening> {
  const app = withConsole(api, lakeName, token);
  const fetch = (request: Request, env: HttpBindings | Http2Bindings): Response | Promise<Response> => {
    const { url, socket } = env.incoming;
    if (!isAsSent(request.url, url))
      return problem(
        new SiltError('invalid_argument', 'Send the path with no . or .. step, # or backslash.'),
      );
    const peer: Peer = { isOwnUser: () => isFromOwnUser(socket) };
    return app.fetch(request, { ...env, peer });
  };
  // A large upload may take longer than Node's five minutes.
  const server = createAdaptorServer({ fetch, serverOptions: { requestTimeout: 0 } }) as Server;
  await listenOn(server, port, host);
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const timer = setTimeout(() => server.closeAllConnections(), DRAIN_MS);
      await once(server.close(), 'close');
      clearTimeout(timer);
    },
  };
}
