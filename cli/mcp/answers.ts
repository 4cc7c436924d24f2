// Cuts an answer to a size that an assistant can take. Rows stay the API's own JSON, so they keep every digit.
import { ROWS_START } from '../../client/pages.ts';

/** The most that the note of a cut, and the brackets around it, can take. */
const NOTE_BYTES = 300;

export interface AnswerBounds {
  maxRows: number;
  maxBytes: number;
}

/** Reads little more than `maxBytes` of a body, however long its rows are. */
export async function startOf(response: Response, maxBytes: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    chunks.push(chunk);
    if ((size += chunk.length) > maxBytes) break;
  }
  return Buffer.concat(chunks);
}

/** `json` is all or the start of a result, each of whose rows ends a line. `advice` says how to ask for less. */
export function boundedRows(json: Buffer, { maxRows, maxBytes }: AnswerBounds, advice: string): string {
  const text = json.subarray(0, maxBytes - NOTE_BYTES).toString();
  const headEnd = text.indexOf(ROWS_START);
  const tooLarge = `The answer is over ${maxBytes} bytes`;
  if (headEnd < 0) return JSON.stringify({ cut: `${tooLarge} before its first row. ${advice}` });
  const head = text.slice(0, headEnd + ROWS_START.length);
  const lines = text.slice(head.length).split('\n').slice(0, -1);
  const isWhole = lines.at(-1) === ']}';
  if (isWhole && lines.length - 1 <= maxRows) return text.trimEnd();
  if (!isWhole && json.length <= maxBytes - NOTE_BYTES)
    throw new Error('The answer broke off before its last row.');
  const shown = lines.slice(0, maxRows);
  const reason = lines.length > maxRows ? `There are over ${maxRows} rows` : tooLarge;
  const note = `${reason}, so it has only the first ${shown.length}. ${advice}`;
  return `${head}${shown.join('\n')}\n],"cut":${JSON.stringify(note)}}`;
}

export function boundedText(text: string, maxBytes: number): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  return `${Buffer.from(text).toString('utf8', 0, maxBytes - NOTE_BYTES)}… (cut at ${maxBytes} bytes)`;
}
