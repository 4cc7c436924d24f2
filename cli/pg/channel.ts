// One client's socket, as messages in and out. Neither direction holds more than a bounded number of bytes.
import type { Socket } from 'node:net';
import { type SecureContext, TLSSocket } from 'node:tls';
import { formatBytes } from '../../lib/base/limits.ts';
import { PgError, protocolViolation } from './errors.ts';
import { Fields } from './messages.ts';

const BUFFER_BYTES = 64 * 1024;

/** The client has gone, so there is nobody to tell. */
export class Disconnected extends Error {}

export class Channel {
  /** Set off when the socket closes, also in the middle of a statement. */
  readonly closed: AbortSignal;
  readonly #closing = new AbortController();
  readonly #stallMs: number;
  #socket: Socket;
  #input: Buffer[] = [];
  #inputBytes = 0;
  #wantedBytes = 0;
  #output: Buffer[] = [];
  #outputBytes = 0;
  #wake: (() => void) | undefined;

  constructor(socket: Socket, stallMs: number) {
    this.closed = this.#closing.signal;
    this.#stallMs = stallMs;
    this.#socket = this.#listenTo(socket);
  }

  get isEncrypted(): boolean {
    return this.#socket instanceof TLSSocket;
  }

  /** Agrees to the client's request for TLS. */
  encrypt(secureContext: SecureContext): void {
    // Someone on the path could have put these bytes in, and they would pass as encrypted.
    if (this.#inputBytes > 0) throw protocolViolation('Plain bytes followed the request for TLS.');
    this.#socket.removeAllListeners('data').write('S');
    this.#socket = this.#listenTo(new TLSSocket(this.#socket, { isServer: true, secureContext }));
  }

  /** Reads a length and a body. A connection's first messages are no more than that. */
  async readBody(maxBytes: number): Promise<Fields> {
    const length = (await this.#read(4, true)).readUInt32BE();
    if (length < 4) throw protocolViolation('A message is shorter than its own length field.');
    if (length > maxBytes)
      throw new PgError('54000', `A message is over the limit of ${formatBytes(maxBytes)}.`);
    return new Fields(await this.#read(length - 4, true));
  }

  /** A client may be idle for any time between messages, but not within one. */
  async readMessage(maxBytes: number): Promise<{ type: string; fields: Fields }> {
    const type = (await this.#read(1, false)).toString('latin1');
    return { type, fields: await this.readBody(maxBytes) };
  }

  /** Keeps small messages for the next flush. */
  put(...messages: Buffer[]): void {
    for (const bytes of messages) {
      this.#output.push(bytes);
      this.#outputBytes += bytes.length;
    }
  }

  async flushIfFull(): Promise<void> {
    if (this.#outputBytes >= BUFFER_BYTES) await this.flush();
  }

  /** Waits until the client has taken what was put. */
  async flush(): Promise<void> {
    const bytes = Buffer.concat(this.#output);
    [this.#output, this.#outputBytes] = [[], 0];
    // In slices, so that a slow reader of one huge value is not taken for a stalled one.
    for (let at = 0; at < bytes.length; at += 4 * BUFFER_BYTES) {
      this.#socket.write(bytes.subarray(at, at + 4 * BUFFER_BYTES));
      while (this.#socket.writableNeedDrain && this.#socket.writableLength > 0) await this.#event(true);
    }
    if (this.closed.aborted) throw new Disconnected();
  }

  /** Closes the socket. A client that reads gets `last` first. */
  close(last: Buffer = Buffer.alloc(0)): void {
    const socket = this.#socket;
    if (!socket.writableEnded) socket.end(Buffer.concat([...this.#output, last]));
    setTimeout(() => socket.destroy(), 1000).unref();
    this.#onClose();
  }

  #onClose(): void {
    this.#closing.abort();
    this.#wake?.();
  }

  #listenTo(socket: Socket): Socket {
    return socket
      .on('data', (bytes: Buffer) => {
        this.#input.push(bytes);
        this.#inputBytes += bytes.length;
        if (this.#inputBytes >= Math.max(this.#wantedBytes, BUFFER_BYTES)) socket.pause();
        if (this.#wantedBytes > 0) this.#wake?.();
      })
      .on('drain', () => this.#wake?.())
      .on('error', () => socket.destroy())
      .on('close', () => this.#onClose());
  }

  async #event(canStall: boolean): Promise<void> {
    if (this.closed.aborted) throw new Disconnected();
    const timer = canStall ? setTimeout(() => this.#socket.destroy(), this.#stallMs) : undefined;
    await new Promise<void>((resolve) => (this.#wake = resolve));
    clearTimeout(timer);
  }

  async #read(count: number, canStall: boolean): Promise<Buffer> {
    this.#wantedBytes = count;
    while (this.#inputBytes < count) {
      this.#socket.resume();
      await this.#event(canStall);
    }
    this.#wantedBytes = 0;
    const [only] = this.#input;
    const all = only && this.#input.length === 1 ? only : Buffer.concat(this.#input);
    this.#input = all.length > count ? [all.subarray(count)] : [];
    this.#inputBytes -= count;
    // Only a socket that is being read notices that its client has gone.
    if (this.#inputBytes < BUFFER_BYTES) this.#socket.resume();
    return all.subarray(0, count);
  }
}
