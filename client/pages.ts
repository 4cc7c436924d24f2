// Reads the API's JSON rows as they arrive, one on each line. The console uses this too.
import type { ReadVersion } from '../lib/catalog/read-versions.ts';
import type { ResultColumn } from '../lib/formats/output/result.ts';

export const ROWS_START = '],"rows":[';

/** Some of an answer's rows. */
export interface Page {
  columns: ResultColumn[];
  lines: string[];
  /** What a query read. Other statements have none, and cannot be made to give the same rows again. */
  versions?: Record<string, ReadVersion>;
}

/** An answer's rows as they arrive, in at least one page. To leave early is to hang up on the rest. */
export async function* readPages(response: Response): AsyncGenerator<Page> {
  const reader = (response.body ?? new ReadableStream()).pipeThrough(new TextDecoderStream()).getReader();
  let head: Omit<Page, 'lines'> | undefined;
  let rest = '';
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = chunk.value.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      const [first] = lines;
      if (first === undefined) continue;
      if (!head) {
        const end = first.indexOf(ROWS_START);
        head = JSON.parse(`${first.slice(0, end)}]}`) as Omit<Page, 'lines'>;
        lines[0] = first.slice(end + ROWS_START.length);
      }
      const isLast = lines.at(-1) === ']}';
      if (isLast) lines.pop();
      yield { ...head, lines: lines.map((line) => (line.startsWith(',') ? line.slice(1) : line)) };
      if (isLast) return;
    }
  } finally {
    await reader.cancel();
  }
  throw new Error('The answer broke off before its last row. Try again.');
}
