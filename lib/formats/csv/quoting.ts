// Many writers of tab-separated text never quote, so a cell there may simply start with a quote.
// Whether quotes are RFC 4180's or plain text is decided by which reading fits the whole file.
import { hasCode, type SiltError } from '../../base/errors.ts';
import { chunksOf } from '../../base/files.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { FaultInFile } from '../fault.ts';
import { setting } from '../source.ts';
import { readRecords } from '../text/records.ts';
import { CsvSyntax, type Marks } from './syntax.ts';

/** How well one reading fits. */
interface Fit {
  rows: number;
  misfits: number;
  /** The first row of several lines. */
  joinedAt?: number;
}

/** Whether a cell opens with a quote that does not close it within its own line and column. Most files have none. */
async function hasDoubtfulQuote(session: Session, path: string, separator: string): Promise<boolean> {
  const [edge, inside] = [`[${separator}\r\n]`, `[^"${separator}\r\n]*`];
  const doubtful = new RegExp(`${edge} ?"(?!${inside}(?:""${inside})*" *${edge})`);
  let rest = '\n';
  for await (const chunk of chunksOf(path)) {
    const hasQuote = rest.includes('"') || chunk.includes('"');
    const text = hasQuote ? rest + chunk.toString('latin1') : chunk.subarray(-2).toString('latin1');
    const lastLine = Math.max(0, text.lastIndexOf('\n'), text.lastIndexOf('\r'));
    if (hasQuote && doubtful.test(text.slice(0, lastLine + 1))) return true;
    rest = text.slice(lastLine);
    if (rest.length > session.limits.lineBytes) return true;
  }
  return doubtful.test(`${rest}\n`);
}

async function fitOf(
  session: Session,
  path: string,
  marks: Marks,
  width: number,
  firstLine: number,
): Promise<Fit> {
  const syntax = new CsvSyntax(marks);
  const fit: Fit = { rows: 0, misfits: 0 };
  try {
    for await (const records of readRecords(session, path, syntax.split)) {
      for (const { bytes, line } of records) {
        if (line < firstLine || syntax.isComment(bytes) || syntax.isBlank(bytes)) continue;
        const { ends, fault } = syntax.scan(bytes);
        fit.rows++;
        if (fault || ends.length !== width) fit.misfits++;
        if (bytes.includes('\n') || bytes.includes('\r')) fit.joinedAt ??= line;
      }
    }
  } catch (error) {
    // A quote that is never closed makes one endless row.
    if (!hasCode(error, 'limit_exceeded')) throw error;
    fit.misfits = Number.POSITIVE_INFINITY;
  }
  return fit;
}

export function quotesInDoubt(line: number): SiltError {
  return new FaultInFile({
    lead: 'The text from',
    at: { line },
    problem: 'has a quote that may be plain text or may open a cell, and the two readings give other rows',
    remedy: worded`If the file's writer never quotes cells, say so with ${setting('quote', 'none')}; if it does, set that to '"'.`,
  });
}

/** Whether quotes are plain text in rows that should have `width` cells, from `firstLine` on. Throws where it is in doubt. */
export async function areQuotesLiteral(
  session: Session,
  path: string,
  marks: Marks,
  width: number,
  firstLine: number,
): Promise<boolean> {
  if (!(await hasDoubtfulQuote(session, path, marks.separator))) return false;
  const quoted = await fitOf(session, path, { ...marks, quote: '"' }, width, firstLine);
  const literal = await fitOf(session, path, { ...marks, quote: '' }, width, firstLine);
  const isTie = quoted.misfits === literal.misfits && Number.isFinite(quoted.misfits);
  if (isTie && quoted.rows !== literal.rows) throw quotesInDoubt(quoted.joinedAt ?? firstLine);
  return literal.misfits < quoted.misfits;
}
