// A zip archive is one load of all its members, each of which is opened as a file of its own would be.
import { writeFile } from 'node:fs/promises';
import { compareText } from '../../base/collections.ts';
import { shown } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { assertFileSize } from '../decode.ts';
import { badFile, inspect, type LocalFile, type Source, type SourceOptions } from '../source.ts';
import { openXlsx } from '../xlsx/open.ts';
import { inMember, joinMembers, type OpenMember } from './join.ts';
import { unpackMembers } from './members.ts';

export async function openZip(
  session: Session,
  file: LocalFile,
  options: SourceOptions,
  openMember: (path: string, name: string, options: SourceOptions) => Promise<Source>,
): Promise<Source> {
  const { paths, onBadRecord, isMember } = options;
  const members = await unpackMembers(session, file, (name) => !paths?.isIgnored(name));
  if (!members && (options.format ?? 'xlsx') !== 'xlsx')
    throw badFile(
      `The file is a workbook, but the table's silt.ingest.format is ${options.format}. Save it as that.`,
    );
  if (!members) return openXlsx(session, file, options);
  // Only behind gzip or zstd is an inner archive not unpacked with the outer one, and under its limits.
  if (isMember) throw badFile('It is a zip archive that was compressed again. Unpack it.');
  if (members.length === 0)
    throw badFile('The archive holds no file to load. Send it again with its content.');
  const opened: OpenMember[] = [];
  let bytes = 0;
  for (const { name, path } of members.toSorted((a, b) => compareText(a.name, b.name))) {
    const own: SourceOptions = {
      ...options,
      isMember: true,
      unpacked: undefined,
      resumeAt: undefined,
      onBadRecord:
        onBadRecord && ((bad) => onBadRecord({ ...bad, reason: `${bad.reason}, in ${shown(name)}` })),
    };
    const source = await inMember(name, openMember(path, name, own));
    assertFileSize((bytes += source.size), session.limits);
    opened.push({ name, source, folderColumns: paths?.folderColumns(name) ?? [] });
  }
  return joinMembers(session, opened, options);
}

/** Undefined where the values of any member cannot be seen. */
export async function zipAsText(
  session: Session,
  path: string,
  searchable: (path: string) => Promise<AsyncIterable<Buffer> | undefined>,
): Promise<string | undefined> {
  const members = await unpackMembers(session, await inspect(path), () => true);
  if (!members) return undefined;
  const text = session.newPath();
  for (const member of members) {
    const content = await searchable(member.path);
    if (!content) return undefined;
    await writeFile(text, `\n${member.name}\n`, { flag: 'a' });
    await writeFile(text, content, { flag: 'a' });
  }
  return members.length > 0 ? text : undefined;
}
