// Runs PGlite, which is PostgreSQL in WebAssembly with its files in memory. It cannot be interrupted, so it has a
// process of its own, which is killed when a query must stop.
import { type ChildProcess, spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import { MIB } from '../../../lib/base/limits.ts';
import { PgError } from '../errors.ts';
import { Fields, messagesIn } from '../messages.ts';

const MAX_ANSWER_BYTES = 64 * MIB;

/** It passes the protocol's bytes to PGlite and back, and ends with its parent. Hiding a table takes several locks. */
const SCRIPT = `
const { PGlite } = require(process.argv[1]);
const ready = PGlite.create({ startParams: [...PGlite.defaultStartParams, '-c', 'shared_buffers=16MB', '-c', 'max_locks_per_transaction=1024'] });
process.on('disconnect', () => process.exit()).on('message', async (request) => {
  const answer = await (await ready).execProtocolRaw(request);
  if (answer.length > ${MAX_ANSWER_BYTES}) process.exit(1);
  process.send(Buffer.from(answer));
});`;

export type Answer = { type: string; body: Buffer }[];

export function errorIn(answer: Answer): PgError | undefined {
  const body = answer.find(({ type }) => type === 'E')?.body;
  if (!body) return undefined;
  const fields = new Fields(body);
  const parts = new Map<string, string>();
  for (let part; (part = fields.text()) !== '';) parts.set(part.charAt(0), part.slice(1));
  return new PgError(parts.get('C') ?? 'XX000', parts.get('M') ?? '');
}

export class CatalogProcess {
  readonly #child: ChildProcess;
  #pending: { resolve(bytes: Buffer): void; reject(error: unknown): void } | undefined;
  #end: PgError | undefined;

  constructor() {
    const pglite = createRequire(import.meta.url).resolve('@electric-sql/pglite');
    // Optimizing the WebAssembly would cost more time and memory than small queries gain.
    this.#child = spawn(process.execPath, ['--liftoff-only', '-e', SCRIPT, pglite], {
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      serialization: 'advanced',
      env: {},
    });
    const lost = (): void =>
      this.stop(
        new PgError('53000', 'The catalog stopped during this query, whose answer may be too large.'),
      );
    this.#child
      .on('error', lost)
      .on('exit', lost)
      .on('message', (bytes: Buffer) => this.#pending?.resolve(bytes));
  }

  get isRunning(): boolean {
    return this.#end === undefined;
  }

  /** Sends messages, and gives those that answer them. Only one exchange may be under way. */
  async exchange(...messages: Buffer[]): Promise<Answer> {
    if (this.#end) throw this.#end;
    const bytes = await new Promise<Buffer>((resolve, reject) => {
      this.#pending = { resolve, reject };
      this.#child.send(Buffer.concat(messages));
    });
    return [...messagesIn(bytes)];
  }

  stop(reason: PgError): void {
    this.#end ??= reason;
    this.#pending?.reject(this.#end);
    this.#child.kill('SIGKILL');
  }
}
