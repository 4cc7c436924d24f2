// Copies a text file with its malformed records blanked, so that the rest can be read and keep their line numbers.
import { isUtf8 } from 'node:buffer';
import type { Session } from '../../engine/session.ts';
import type { CsvLayout } from '../csv/layout.ts';
import { CsvSyntax } from '../csv/syntax.ts';
import { dataRows, flawFinder } from '../csv/csv.ts';
import { jsonSyntaxError, splitObjects } from '../json/json.ts';
import { halfPairFault } from '../json/surrogates.ts';
import { LF, readRecords, type Splitter, type TextRecord } from './records.ts';
import type { SourceOptions } from '../source.ts';

const LINE_END = Buffer.from('\n');

type OnBadRecord = NonNullable<SourceOptions['onBadRecord']>;

function blank(bytes: Buffer): Buffer {
  return Buffer.from(bytes.toString('latin1').replace(/\r\n?/g, '\n').replace(/[^\n]/g, ''));
}

async function copyWithout(
  session: Session,
  path: string,
  split: Splitter,
  isBad: (record: TextRecord) => boolean,
): Promise<string> {
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const records of readRecords(session, path, split))
      yield Buffer.concat(
        records.flatMap((record) => [isBad(record) ? blank(record.bytes) : record.bytes, LINE_END]),
      );
  }
  return session.newFile(chunks());
}

/** A wrong encoding, or a quote that swallows the rest of the file, is no single row's fault, and stays in. */
export async function withoutBadRows(
  session: Session,
  path: string,
  layout: CsvLayout,
  footerRows: number,
  onBadRecord: OnBadRecord,
): Promise<string> {
  const flawOf = flawFinder(layout);
  const lines = new Set<number>();
  for await (const rows of dataRows(session, path, layout, footerRows)) {
    for (const { bytes, line } of rows) {
      const [flaw] = flawOf(bytes) ?? [];
      if (!flaw || !isUtf8(bytes) || (flaw.includes('never closed') && bytes.subarray(0, -2).includes(LF)))
        continue;
      lines.add(line);
      onBadRecord({ line, text: bytes.toString().trimEnd(), reason: `the row has ${flaw}` });
    }
  }
  return copyWithout(session, path, new CsvSyntax(layout).split, ({ line }) => lines.has(line));
}

export const splitLines: Splitter = (bytes, start, isLast) => {
  const end = bytes.indexOf(LF, start);
  return end >= 0 ? { end, next: end + 1 } : isLast ? { end: bytes.length, next: bytes.length } : undefined;
};

export function faultOfJsonLine(line: string): string | undefined {
  const error = jsonSyntaxError(line);
  return error ? `the record ${error}` : line.startsWith('{') ? undefined : 'the record is not an object';
}

/** Only in JSON Lines is it known where the record after a broken one starts. Other JSON is left as it is. */
export async function withoutBadLines(
  session: Session,
  { path, head }: { path: string; head: Buffer },
  onBadRecord: OnBadRecord,
): Promise<string> {
  const first = head
    .toString()
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line !== '');
  if (first[0] === '[' || first.filter((line) => !faultOfJsonLine(line)).length * 2 < first.length)
    return path;
  return copyWithout(session, path, splitLines, ({ bytes, line }) => {
    const text = bytes.toString().trim();
    const reason = text !== '' && isUtf8(bytes) ? faultOfJsonLine(text) : undefined;
    if (reason) onBadRecord({ line, text, reason });
    return reason !== undefined;
  });
}

/** Such a record is whole, so it can be taken out of an array too. The commas that it leaves need the source's `repair`. */
export function withoutHalfPairs(session: Session, path: string, onBadRecord: OnBadRecord): Promise<string> {
  const kept = ({ bytes, line }: TextRecord): Buffer => {
    const fault = halfPairFault(bytes);
    if (!fault || jsonSyntaxError(bytes.toString())) return bytes;
    onBadRecord({ line, text: bytes.toString(), reason: `the record ${fault}` });
    return blank(bytes);
  };
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const records of readRecords(session, path, splitObjects))
      yield Buffer.concat(records.map(kept));
  }
  return session.newFile(chunks());
}
