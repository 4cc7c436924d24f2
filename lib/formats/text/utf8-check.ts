// Tells text that is in UTF-8, though its table names another encoding. Any bytes pass for windows-1252.
import { createReadStream } from 'node:fs';

/** In windows-1252, the `É®` of a brand is valid UTF-8 too, for one rare letter. No such chance gives these. */
const SURE_SIGN = /[\u0080-\u00ff\u0800-\uffff]|[\u0100-\u07ff]{2}/;

export class Utf8Check {
  readonly #decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
  isValid = true;
  hasSureSign = false;

  /** Takes each chunk in turn, and then none. */
  add(chunk?: Uint8Array): void {
    if (!this.isValid) return;
    try {
      const text = this.#decoder.decode(chunk, { stream: chunk !== undefined });
      this.hasSureSign ||= SURE_SIGN.test(text);
      // UTF-16 has these between its letters.
      this.isValid = !text.includes('\0');
    } catch {
      this.isValid = false;
    }
  }
}

export async function isUtf8File(path: string): Promise<boolean> {
  const check = new Utf8Check();
  for await (const chunk of createReadStream(path)) check.add(chunk as Buffer);
  check.add();
  return check.isValid;
}
