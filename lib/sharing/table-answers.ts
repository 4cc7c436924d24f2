// What a recipient can ask of one table.
import { inParallel } from '../base/concurrency.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { listCommits, versionAt, versionFrom } from '../log/history.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { changesBetween } from '../table/feed/changes.ts';
import { snapshotAt, undropped } from '../table/table.ts';
import type { Handout } from './copies.ts';
import { assertHistory, type Opened, Refusal } from './grants.ts';
import type { Hints } from './hints.ts';
import type { LinkedFile } from './links.ts';
import { unlessOvertaken } from './races.ts';
import { fileLine, headLines, type Presentation, presentationOf } from './response.ts';
import { changeFiles, type SharedFile, versionFiles } from './shared-files.ts';

/** Times are in milliseconds. */
export interface SharedAsOf {
  version?: number;
  timestamp?: number;
}

export interface VersionRange {
  startingVersion?: number;
  startingTimestamp?: number;
  endingVersion?: number;
  endingTimestamp?: number;
  includeHistoricalProtocol?: boolean;
}

export interface Asking {
  recipient: string;
  resolver: Resolver;
  capabilities: string | undefined;
  signal: AbortSignal;
  /** No copy but the first is begun after this. */
  deadlineMs: number;
  expiryMs: number;
  urlOf(file: LinkedFile, needsHistory: boolean): Promise<string>;
}

export interface SharedTableQuery extends Opened, Asking {}

export interface TableAnswer {
  version: number;
  format: Presentation['format'];
  lines: object[];
}

function assertOne(given: Record<string, unknown>): void {
  if (Object.values(given).filter((value) => value !== undefined).length > 1)
    throw new Refusal(400, `Give only one of ${Object.keys(given).join(', ')}.`);
}

async function snapshotFor(
  { shared, table, latest }: Opened,
  { version, timestamp }: SharedAsOf,
): Promise<Snapshot> {
  assertOne({ version, timestamp });
  const asOf =
    timestamp === undefined ? (version === undefined ? undefined : { version }) : { timestampMs: timestamp };
  if (asOf) assertHistory(shared);
  const snapshot = undropped(await snapshotAt(table, latest, asOf));
  // Another engine may have gone on with the log of an earlier table.
  if (snapshot.metadata.id === shared.tableId) return snapshot;
  throw new Refusal(400, `The history of this table starts after version ${snapshot.version}.`);
}

function fileLines(
  { urlOf, expiryMs }: SharedTableQuery,
  presentation: Presentation,
  files: SharedFile[],
  needsHistory: boolean,
): Promise<object[]> {
  return inParallel(files, async (file) =>
    fileLine(presentation, file, await urlOf(file.stored, needsHistory), expiryMs),
  );
}

function withHandout(
  asking: SharedTableQuery,
  snapshot: Snapshot,
  { shape }: Presentation,
  work: (handout: Handout) => Promise<SharedFile[]>,
): Promise<SharedFile[]> {
  const { resolver, signal, deadlineMs } = asking;
  return unlessOvertaken(asking, () =>
    resolver.services.engine.withSession(signal, (session) =>
      work({ session, resolver, source: asking, snapshot, shape, deadlineMs }),
    ),
  );
}

/** The newest version, or the first from a time on. */
export async function versionAnswer(
  { shared, table, latest }: Opened,
  startingTimestamp?: number,
): Promise<number> {
  if (startingTimestamp === undefined) return latest.version;
  assertHistory(shared);
  const version = await versionFrom(table.log, latest, startingTimestamp);
  if (version <= latest.version) return version;
  throw new Refusal(400, 'startingTimestamp is after the newest version.');
}

export async function metadataAnswer(asking: SharedTableQuery, travel: SharedAsOf): Promise<TableAnswer> {
  const snapshot = await snapshotFor(asking, travel);
  const { version } = snapshot;
  const presentation = presentationOf(snapshot, asking.capabilities);
  return { version, format: presentation.format, lines: headLines(presentation, asking.shared, version) };
}

/** All files have the columns of the range's last version, so one metadata line speaks for them all. */
export async function changesAnswer(
  asking: SharedTableQuery,
  range: VersionRange,
  usesChangeFiles = true,
): Promise<TableAnswer> {
  const { shared, table, latest } = asking;
  const { startingVersion, startingTimestamp, endingVersion, endingTimestamp } = range;
  assertHistory(shared);
  assertOne({ startingVersion, startingTimestamp });
  assertOne({ endingVersion, endingTimestamp });
  if ((startingVersion ?? startingTimestamp) === undefined)
    throw new Refusal(400, 'Give startingVersion or startingTimestamp.');
  const from = startingVersion ?? (await versionAnswer(asking, startingTimestamp));
  const to =
    endingTimestamp === undefined
      ? Math.min(endingVersion ?? latest.version, latest.version)
      : await versionAt(table.log, latest, endingTimestamp);
  if (from > to)
    throw new Refusal(400, `The range starts at version ${from}, past its end at version ${to}.`);
  const snapshot = await snapshotFor(asking, { version: to });
  const presentation = presentationOf(snapshot, asking.capabilities);
  const files = await withHandout(asking, snapshot, presentation, async (handout) =>
    changeFiles(handout, await changesBetween(handout.session, table, latest, from, to, { usesChangeFiles })),
  );
  const head = headLines(presentation, shared, from, range.includeHistoricalProtocol);
  const lines = [...head, ...(await fileLines(asking, presentation, files, true))];
  return { version: from, format: presentation.format, lines };
}

export async function queryAnswer(
  asking: SharedTableQuery,
  query: SharedAsOf & Hints & VersionRange,
): Promise<TableAnswer> {
  const { shared, table } = asking;
  const { version: asked, timestamp, startingVersion } = query;
  assertOne({ version: asked, timestamp, startingVersion });
  // A stream knows only added and removed files.
  if (startingVersion !== undefined) return changesAnswer(asking, query, false);
  const snapshot = await snapshotFor(asking, query);
  const { version } = snapshot;
  const presentation = presentationOf(snapshot, asking.capabilities);
  const files = await withHandout(asking, snapshot, presentation, (handout) => versionFiles(handout, query));
  const travels = (asked ?? timestamp) !== undefined;
  const [commit] = travels ? await table.log.readCommits(await listCommits(table.log, version, version)) : [];
  const dated = travels ? files.map((file) => ({ ...file, version, timestamp: commit?.timestampMs })) : files;
  const lines = [
    ...headLines(presentation, shared, version),
    ...(await fileLines(asking, presentation, dated, travels)),
  ];
  return { version, format: presentation.format, lines };
}
