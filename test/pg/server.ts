// A wire server in the test's own process, with node-postgres or a bare socket as its client.
import { once } from 'node:events';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import type { SignIn } from '../../cli/pg/backends/backend.ts';
import { deployedSignIn } from '../../cli/pg/backends/deployed.ts';
import { localSignIn } from '../../cli/pg/backends/local.ts';
import { Channel } from '../../cli/pg/channel.ts';
import { type Fields, int32, message } from '../../cli/pg/messages.ts';
import { listenForPg, type PgOptions } from '../../cli/pg/server.ts';
import { createClient } from '../../client/client.ts';
import { createApp } from '../../lib/api/app.ts';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Engine } from '../../lib/engine/engine.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { PASSWORD, startup } from './messages.ts';

const HOST = '127.0.0.1';

export const local = (lake: Lake) => localSignIn(lake, PASSWORD);

type CallApi = (url: URL, init: RequestInit) => Promise<Response>;

/** Reaches the lake through its HTTP API, as for a deployed one. */
export function overApi(lake: Lake, wrap = (call: CallApi) => call) {
  const engine = new Engine({
    runtime: systemRuntime,
    limits: DEFAULT_LIMITS,
    scratchFolder: tmpdir(),
    tablesFolder: undefined,
  });
  onTestFinished(() => engine.close());
  const app = createApp(lake, { onError: () => undefined });
  const fetch = wrap(async (url, init) => app.request(url, init));
  return deployedSignIn(createClient({ url: `http://${HOST}`, fetch }), engine, PASSWORD);
}

/** A message in a few words, such as `C SELECT 2`, `D 1|a` or `E 42601`. */
function summary(type: string, fields: Fields) {
  if (type === 'C') return `C ${fields.text()}`;
  if (type === 'Z') return `Z ${fields.letter()}`;
  if (type === 'D') return `D ${fields.list(() => fields.sized()?.toString('latin1')).join('|')}`;
  if (type === 't') return `t ${fields.list(() => fields.int32()).join()}`;
  if (type === 'T')
    return `T ${fields.list(() => `${fields.text()}:${fields.bytes(18).readInt32BE(6)}`).join()}`;
  if (type !== 'E' && type !== 'N') return type;
  const [, , state] = [fields.text(), fields.text(), fields.text()];
  return `${type} ${state.slice(1)}`;
}

export async function serve(signIn: SignIn, options: Partial<PgOptions> = {}) {
  const errors: unknown[] = [];
  const server = await listenForPg(signIn, {
    host: HOST,
    port: 0,
    maxConnections: 10,
    stallMs: 60_000,
    catalogTimeoutMs: 60_000,
    onError: (error) => errors.push(error),
    ...options,
  });
  onTestFinished(async () => {
    await server.close();
    if (errors.length > 0) throw errors[0];
  });
  const { port } = server;

  async function client(config: pg.ClientConfig = {}) {
    const one = new pg.Client({
      host: HOST,
      port,
      user: 'x',
      database: 'lake',
      password: PASSWORD,
      ...config,
    });
    await one.on('error', () => undefined).connect();
    return Object.assign(one, {
      lists: async (text: string, values?: unknown[]) =>
        (await one.query({ text, values, rowMode: 'array' })).rows,
    });
  }

  async function stranger() {
    const socket = connect(port, HOST);
    await once(socket, 'connect');
    const channel = new Channel(socket, 60_000);
    const wire = {
      socket,
      key: [] as number[],
      /** Gives the answers up to ReadyForQuery, or to the end of the connection. */
      async send(...messages: Buffer[]) {
        socket.write(Buffer.concat(messages));
        const answers: string[] = [];
        while (!answers.at(-1)?.startsWith('Z')) {
          const next = await channel.readMessage(2 ** 30).catch(() => undefined);
          if (!next) return [...answers, 'closed'];
          if (next.type === 'K') wire.key = [next.fields.int32(), next.fields.int32()];
          answers.push(summary(next.type, next.fields));
        }
        return answers;
      },
      query: (sql: string) => wire.send(message('Q', sql)),
    };
    return wire;
  }

  async function bare(password = PASSWORD) {
    const wire = await stranger();
    await wire.send(startup(), message('p', password));
    return wire;
  }

  const cancel = async (key: number[]) => (await stranger()).send(...[16, 80_877_102, ...key].map(int32));
  return { client, stranger, bare, cancel };
}
