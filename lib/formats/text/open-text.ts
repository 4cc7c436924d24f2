// Opens delimited text and JSON, from where a grown file goes on and without the records that are set aside.
import type { Session } from '../../engine/session.ts';
import { openCsvAs, type RowsLayout } from '../csv/csv.ts';
import { readCsvLayout } from '../csv/layout.ts';
import { openJsonFile } from '../json/json.ts';
import { unwrapRecords } from '../json/wrapped-records.ts';
import { inspect, type LocalFile, type Source, type SourceOptions } from '../source.ts';
import { withoutBadLines, withoutBadRows, withoutHalfPairs } from './bad-records.ts';
import { jsonFrom } from './resume.ts';

export async function openJsonText(
  session: Session,
  file: LocalFile,
  { resumeAt, onBadRecord, records, isBody, knownHeaders }: SourceOptions,
): Promise<Source> {
  // A bare row may have a column of the same name as the wrapper's key.
  const isBare =
    records === undefined || (isBody && knownHeaders.has(records.replace(/\..*/s, '').toLowerCase()));
  let path = resumeAt ? await jsonFrom(session, file.path, resumeAt) : file.path;
  if (onBadRecord) path = await withoutBadLines(session, { path, head: file.head }, onBadRecord);
  const unwrapped = isBare ? undefined : await unwrapRecords(session, path, records, isBody);
  path = unwrapped?.path ?? path;
  if (onBadRecord) path = await withoutHalfPairs(session, path, onBadRecord);
  const source = await openJsonFile(session, path === file.path ? file : await inspect(path));
  // The start of such a copy may be all blank lines, and tell nothing of how its records are framed.
  const framed = ((resumeAt ?? unwrapped) && (await source.repair?.())) ?? source;
  return { ...framed, notes: unwrapped?.notes ?? [] };
}

export async function openDelimited(
  session: Session,
  file: LocalFile,
  usualSeparator: string,
  options: SourceOptions,
): Promise<Source> {
  const { onBadRecord, footerRows = 0, resumeAt } = options;
  const whole = await readCsvLayout(session, file, usualSeparator, options);
  const layout = resumeAt ? { ...whole, firstDataLine: resumeAt.line, isHeaderFirst: false } : whole;
  const placed: RowsLayout = { ...layout, firstDataOffset: resumeAt?.offset };
  if (!onBadRecord)
    return openCsvAs(session, file, placed, footerRows, options.defersCheck && !options.isMember);
  const sound = await inspect(await withoutBadRows(session, file.path, placed, footerRows, onBadRecord));
  return openCsvAs(session, sound, layout, footerRows);
}
