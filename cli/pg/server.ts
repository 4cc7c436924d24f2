// Listens for PostgreSQL's clients, and takes each through TLS and its password.
import { randomInt } from 'node:crypto';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import { shown, SiltError } from '../../lib/base/errors.ts';
import { isLoopback } from '../../lib/base/loopback.ts';
import { listenOn } from '../server/port.ts';
import type { SignIn } from './backends/backend.ts';
import { PgCatalog } from './catalog/catalog.ts';
import { DATABASE } from './catalog/routing.ts';
import { Channel, Disconnected } from './channel.ts';
import { Conversation } from './conversation.ts';
import { notSupported, PgError, protocolViolation, toPgError } from './errors.ts';
import { Executor } from './executor.ts';
import { type Fields, int32, message, report } from './messages.ts';
import { settingNamed } from './settings.ts';

const PROTOCOL = 3 << 16;
const [CANCEL_REQUEST, TLS_REQUEST, GSS_REQUEST] = [80_877_102, 80_877_103, 80_877_104];
const [AUTHENTICATED, ASK_FOR_PASSWORD] = [0, 3];
const MAX_GREETING_BYTES = 10_000;
/** Past this many sockets that have not signed in, the oldest is dropped, so that they cannot keep others out. */
const MAX_STRANGERS = 200;

export interface PgOptions {
  host: string;
  port: number;
  tls?: SecureContext;
  maxConnections: number;
  /** A client has this long to sign in, to go on with a message that it has begun, and to take more of a result. */
  stallMs: number;
  catalogTimeoutMs: number;
  onError(error: unknown): void;
}

export interface PgListening {
  port: number;
  close(): Promise<void>;
}

function greetingOf(fields: Fields): Map<string, string> {
  const greeting = new Map<string, string>();
  for (let name; (name = fields.text()) !== '';) greeting.set(name, fields.text());
  return greeting;
}

/** Drivers send their machine's time zone unasked. They are told that it is UTC, as they are told of every setting. */
async function applySettings(executor: Executor, greeting: Map<string, string>): Promise<void> {
  const options = (greeting.get('options') ?? '').matchAll(/(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)/g);
  for (const [name, value] of greeting)
    if (![undefined, 'TimeZone', 'DateStyle'].includes(settingNamed(name))) await executor.set(name, [value]);
  for (const [, name = '', value = ''] of options)
    await executor.set(name.replaceAll('-', '_'), [value.replace(/\\(.)/g, '$1')]);
  executor.settings.keepAsInitial();
}

class PgServer {
  readonly #signIn: SignIn;
  readonly #options: PgOptions;
  readonly #catalog: PgCatalog;
  readonly #visits = new Map<Channel, Promise<void>>();
  readonly #strangers = new Set<Channel>();
  /** By the process id and the secret that a client must send to cancel. */
  readonly #conversations = new Map<string, Conversation>();

  constructor(signIn: SignIn, options: PgOptions) {
    this.#signIn = signIn;
    this.#options = options;
    this.#catalog = new PgCatalog(options.catalogTimeoutMs);
  }

  accept(socket: Socket): void {
    const { stallMs, onError } = this.#options;
    const channel = new Channel(socket, stallMs);
    const [oldest] = this.#strangers.add(channel);
    if (oldest && this.#strangers.size > MAX_STRANGERS && this.#strangers.delete(oldest)) oldest.close();
    const deadline = setTimeout(() => this.#strangers.has(channel) && channel.close(), stallMs);
    const visit = this.#visit(channel)
      .then(
        () => channel.close(),
        (error: unknown) =>
          channel.close(
            error instanceof Disconnected ? undefined : report('FATAL', toPgError(error, onError)),
          ),
      )
      .finally(() => {
        clearTimeout(deadline);
        this.#strangers.delete(channel);
        this.#visits.delete(channel);
      });
    this.#visits.set(channel, visit);
  }

  async close(): Promise<void> {
    for (const conversation of this.#conversations.values()) conversation.cancel();
    for (const channel of this.#visits.keys())
      channel.close(report('FATAL', new PgError('57P01', 'The server is stopping.')));
    this.#catalog.close();
    await Promise.all(this.#visits.values());
  }

  /** Gives the client's startup parameters, or undefined if it came only to cancel. */
  async #greet(channel: Channel): Promise<Map<string, string> | undefined> {
    const { tls, host } = this.#options;
    const asked = new Set<number>();
    for (;;) {
      const fields = await channel.readBody(MAX_GREETING_BYTES);
      const code = fields.int32();
      if (code === CANCEL_REQUEST) {
        this.#conversations.get(`${fields.int32()} ${fields.int32()}`)?.cancel();
        return undefined;
      }
      if (asked.has(code)) throw protocolViolation('Encryption was asked for twice.');
      asked.add(code);
      if (code === TLS_REQUEST && tls) channel.encrypt(tls);
      else if (code === TLS_REQUEST || code === GSS_REQUEST) {
        channel.put(Buffer.from('N'));
        await channel.flush();
      } else {
        if (code >> 16 !== PROTOCOL >> 16)
          throw notSupported("Only version 3 of PostgreSQL's protocol is served.");
        if (!channel.isEncrypted && !isLoopback(host))
          throw new PgError(
            '28000',
            'This server takes only connections with TLS. Set sslmode to verify-full.',
          );
        const greeting = greetingOf(fields);
        const extensions = [...greeting.keys()].filter((name) => name.startsWith('_pq_.'));
        if (code !== PROTOCOL || extensions.length > 0)
          channel.put(message('v', int32(PROTOCOL), int32(extensions.length), ...extensions));
        return greeting;
      }
    }
  }

  async #visit(channel: Channel): Promise<void> {
    const { maxConnections, onError } = this.#options;
    const greeting = await this.#greet(channel);
    if (!greeting) return;
    // The lake keeps only a token's hash, which SCRAM could not check.
    channel.put(message('R', int32(ASK_FOR_PASSWORD)));
    await channel.flush();
    const { type, fields } = await channel.readMessage(MAX_GREETING_BYTES);
    if (type !== 'p') throw protocolViolation('A password must come first.');
    const backend = await this.#signIn(fields.text());
    if (!backend)
      throw new PgError(
        '28P01',
        "The password is wrong. Give a user's token, or the one that silt pg printed.",
      );
    const database = greeting.get('database') ?? DATABASE;
    if (database !== DATABASE)
      throw new PgError('3D000', `There is no database ${shown(database)}. Connect to ${DATABASE}.`);
    if (this.#conversations.size >= maxConnections)
      throw new PgError(
        '53300',
        `All ${maxConnections} connections are in use. Close one, or raise --max-connections.`,
      );

    const [processId, secret] = [randomInt(1, 2 ** 31), randomInt(2 ** 31)];
    const executor = new Executor(backend, this.#catalog, processId);
    const conversation = new Conversation(channel, executor, onError);
    this.#strangers.delete(channel);
    this.#conversations.set(`${processId} ${secret}`, conversation);
    try {
      await applySettings(executor, greeting);
      channel.put(message('R', int32(AUTHENTICATED)), message('K', int32(processId), int32(secret)));
      await conversation.serve();
    } finally {
      this.#conversations.delete(`${processId} ${secret}`);
      await executor.close().catch(onError);
    }
  }
}

export async function listenForPg(signIn: SignIn, options: PgOptions): Promise<PgListening> {
  const { host, port, tls } = options;
  if (!tls && !isLoopback(host))
    throw new SiltError(
      'invalid_argument',
      `Passwords would reach ${host} in the clear. Give --tls-cert and --tls-key.`,
    );
  const pg = new PgServer(signIn, options);
  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) =>
    pg.accept(socket),
  );
  await listenOn(server, port, host);
  server.on('error', options.onError);
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      server.close();
      await pg.close();
    },
  };
}
