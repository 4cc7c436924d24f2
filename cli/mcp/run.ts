// Serves a lake over stdio. Every tool calls the HTTP API, so it has the rights and checks of any other caller.
import { once } from 'node:events';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { createClient, type LakeClient } from '../../client/client.ts';
import { SiltError } from '../../lib/base/errors.ts';
import { reportError } from '../server/listen.ts';
import { say } from '../terminal.ts';
import { type McpOptions, mcpServer } from './tools.ts';

interface ReachedLake {
  client: LakeClient;
  close?(): Promise<void>;
}

/** The API runs in this process, on no port. Each request carries the token, so a revoked one fails at once. */
async function apiOfLake(location: string, token: string | undefined): Promise<ReachedLake> {
  const [{ openLake }, { createApp }] = await Promise.all([
    import('../../lib/lake/open.ts'),
    import('../../lib/api/app.ts'),
  ]);
  const lake = await openLake(location, { onWarning: say });
  // A mistyped or empty token must not leave the assistant with the owner's rights.
  if (token !== undefined)
    await lake.authenticate(token).catch(async (error: unknown) => {
      await lake.close();
      throw error;
    });
  const app = createApp(lake, { onError: reportError });
  const fetch = async (url: URL, init: RequestInit): Promise<Response> => app.fetch(new Request(url, init));
  return { client: createClient({ url: 'http://localhost', token, fetch }), close: () => lake.close() };
}

async function apiAt(location: string, token: string | undefined): Promise<ReachedLake> {
  if (/^https?:/.test(location)) return { client: createClient({ url: location, token }) };
  const stack = /^aws:(.+)$/.exec(location)?.[1];
  if (stack === undefined) return apiOfLake(location, token);
  if (token !== undefined)
    throw new SiltError(
      'invalid_argument',
      'A deployed lake knows its users by their AWS identity. Unset SILT_TOKEN, and choose one with AWS_PROFILE.',
    );
  const { deployed } = await (await import('../server/deployed-console.ts')).deployedApi(stack);
  return { client: createClient({ url: deployed.apiUrl, aws: deployed }) };
}

/** Runs until stdin ends, or `signal` is set off. */
export async function runMcp(location: string, options: McpOptions, signal: AbortSignal): Promise<void> {
  const api = await apiAt(location, process.env.SILT_TOKEN);
  const { server, settled } = mcpServer(api.client, options);
  const close = (): void => void server.close();
  const closed = new AbortController();
  server.server.onclose = () => closed.abort();
  server.server.onerror = ({ message }) => say(message);
  try {
    await server.connect(new StdioServerTransport());
    process.stdin.on('end', close);
    process.stdout.on('error', close);
    signal.addEventListener('abort', close);
    if (signal.aborted) close();
    if (!closed.signal.aborted) await once(closed.signal, 'abort');
    // Closing has cancelled the calls that were running.
    await settled();
  } finally {
    await api.close?.();
  }
}
