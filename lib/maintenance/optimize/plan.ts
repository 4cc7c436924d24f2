// Which files OPTIMIZE rewrites, and which of them together.
import { compareText, groupBy, sum } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import { literal } from '../../base/quote.ts';
import { WHOLE_FILE_BYTES } from '../../engine/file-cache.ts';
import type { Session } from '../../engine/session.ts';
import { packTasks } from '../../jobs/run.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { addsOf, recordsOf } from '../../table/commit/file-actions.ts';
import type { OrderColumn } from '../../table/schema/order-columns.ts';
import { BLOOM_TAG } from '../../table/write/bloom-filters.ts';
import { liveBytes } from './rewrite.ts';

export const PROVIDER = 'siltlake';
/** Tags of a file that OPTIMIZE wrote: the shape that it was after, the version that it started from, and that it is done with the file. */
const [SHAPE, RUN, SETTLED] = ['silt.shape', 'silt.optimizedFrom', 'silt.settled'];
/** This limit keeps a statement from naming more files than DuckDB can parse quickly. */
const MAX_GROUP_FILES = 4000;
const MAX_QUICK_GROUPS = 64;
/** What a writer's own process takes on after a commit, from the fullest partitions. */
const MAX_QUICK_FILES = 1000;
/** It leaves larger files to the schedule: joining a few of them takes as long as loading them did, and spares readers little. */
const QUICK_FILE_BYTES = 16 * MIB;
/** Below this, a file costs more to open than to write again. */
const TINY_BYTES = MIB;
/** The planner rewrites a file for its deletion vector once that hides this share of its rows. */
const HIDDEN_SHARE = 0.1;

export interface FileShape {
  /** None for bin-packing. */
  columns: OrderColumn[];
  targetBytes: number;
  /** How much is ordered together. */
  cubeBytes: number;
  /** A file that is not small is rewritten unless its tag names these bloom filters. */
  bloomTag?: string;
}

/** For the planner, which takes only the files that repay their rewriting. */
export interface RewriteThresholds {
  minFiles: number;
  maxBytes?: number;
}

const bytesOf = (files: readonly Add[]): number => sum(files.map(liveBytes));

function lacksFilters({ size, tags }: Add, { bloomTag }: FileShape): boolean {
  return bloomTag !== undefined && size > WHOLE_FILE_BYTES && tags?.[BLOOM_TAG] !== bloomTag;
}

function shapeTag({ columns, targetBytes }: FileShape): string {
  return JSON.stringify([targetBytes, ...columns.map(({ physicalPath }) => physicalPath)]);
}

/** Rows that were ordered in bulk stay as they are when more arrive. */
export function tagsFor(shape: FileShape, version: number, group: readonly Add[]): Record<string, string> {
  const isSettled = shape.columns.length > 0 && bytesOf(group) >= shape.cubeBytes / 2;
  return { [SHAPE]: shapeTag(shape), [RUN]: String(version), ...(isSettled && { [SETTLED]: 'true' }) };
}

/** The files that may need rewriting, oldest first. Another engine's clustered files are its own. */
export async function filesToOptimize(
  session: Session,
  snapshot: Snapshot,
  shape: FileShape,
  thrift?: RewriteThresholds,
): Promise<Add[]> {
  const isPacking = shape.columns.length === 0;
  const tag = (name: string): string => `tags[${literal(name)}]`;
  const isOrdered = `coalesce(contains(${tag(SHAPE)}, '"'), false)`;
  const isLoose = isPacking
    ? `size < ${shape.targetBytes / 2} ${thrift ? `AND NOT ${isOrdered}` : ''}`
    : `${tag(SETTLED)} IS NULL OR ${tag(SHAPE)} <> ${literal(shapeTag(shape))}`;
  const lacking =
    shape.bloomTag === undefined
      ? 'false'
      : `(size > ${WHOLE_FILE_BYTES} AND ${tag(BLOOM_TAG)} IS DISTINCT FROM ${literal(shape.bloomTag)})`;
  const inPartition = 'count(*) OVER (PARTITION BY list_sort(map_entries(partitionValues)))';
  const first =
    thrift?.maxBytes === undefined
      ? ''
      : `ORDER BY ${inPartition} DESC, modificationTime, path LIMIT ${Math.max(MAX_QUICK_FILES, thrift.minFiles)}`;
  const files = await liveFiles(session, snapshot);
  // Paths are chosen first, so that the window does not hold every file's statistics.
  const paths = `SELECT path FROM ${files}
    WHERE (deletionVector.storageType IS NOT NULL OR ${lacking} OR ${isLoose}) AND coalesce(clusteringProvider, '${PROVIDER}') = '${PROVIDER}'
    QUALIFY ${!isPacking} OR deletionVector.storageType IS NOT NULL OR ${lacking} OR ${inPartition} > 1 ${first}`;
  return addsOf(
    session,
    `SELECT * REPLACE (json_object('numRecords', try((stats ->> 'numRecords')::BIGINT))::VARCHAR AS stats)
    FROM ${files} WHERE path IN (${paths}) ORDER BY modificationTime, path`,
  );
}

/** What one run left is in the best shape that it can give, whatever their sizes turned out to be. */
function isInShape(files: readonly Add[], shape: FileShape): boolean {
  // Bin-packing accepts a file whatever order it was written in.
  const wanted = shape.columns.length > 0 ? shapeTag(shape) : shapeTag(shape).slice(0, -1);
  const fits = (tag = ''): boolean => tag === shapeTag(shape) || tag.startsWith(`${wanted},`);
  if (files.some((file) => lacksFilters(file, shape))) return false;
  return files.every(
    ({ tags, deletionVector }) =>
      !deletionVector && fits(tags?.[SHAPE]) && tags?.[RUN] === files[0]?.tags?.[RUN],
  );
}

function isMuchHidden(file: Add): boolean {
  return (
    Number(file.deletionVector?.cardinality ?? 0) > HIDDEN_SHARE * (recordsOf(file) ?? 0) &&
    file.size >= TINY_BYTES
  );
}

/** A file joins only where the smaller ones together are as large, so a row is rewritten a logarithmic number of times. */
function worthPacking(
  files: readonly Add[],
  { targetBytes }: FileShape,
  { maxBytes }: RewriteThresholds,
): Add[] {
  const smallBytes = Math.min(targetBytes / 2, maxBytes === undefined ? Infinity : QUICK_FILE_BYTES);
  const small = files.filter(({ size }) => size < smallBytes).toSorted((a, b) => a.size - b.size);
  let [smallerBytes, count] = [0, 0];
  for (const [index, { size }] of small.entries()) {
    if (size <= Math.max(TINY_BYTES, smallerBytes)) count = index + 1;
    smallerBytes += size;
  }
  const chosen = new Set(small.slice(0, count));
  return files.filter((file) => chosen.has(file) || isMuchHidden(file));
}

function packed(files: readonly Add[], shape: FileShape): Add[][] {
  const { targetBytes } = shape;
  const bins = packTasks(
    files,
    (file) => Math.max(liveBytes(file), targetBytes / MAX_GROUP_FILES),
    targetBytes,
  );
  // A small file left by itself would give the next run something to do.
  const groups: Add[][] = [];
  const isLone = (bin: Add[]): boolean => bin.length === 1 && bytesOf(bin) < targetBytes / 2;
  for (const bin of bins) {
    const last = groups.at(-1);
    if (last && (isLone(bin) || isLone(last))) last.push(...bin);
    else groups.push(bin);
  }
  return groups.filter(
    (group) => group.length > 1 || group.some((file) => file.deletionVector ?? lacksFilters(file, shape)),
  );
}

/** Ordering is worth it once the new rows are a fair share of those that are rewritten with them. */
function isWorthOrdering(files: readonly Add[], shape: FileShape, { minFiles }: RewriteThresholds): boolean {
  const fresh = files.filter((file) => file.tags?.[SHAPE] !== shapeTag(shape) || isMuchHidden(file));
  return (
    bytesOf(fresh) >= bytesOf(files) / 8 && (fresh.length >= minFiles || bytesOf(files) > shape.targetBytes)
  );
}

/** Each group is of one partition. Bin-packing makes one file of it; ordering makes as many as it fills. */
export function optimizeGroups(
  candidates: readonly Add[],
  shape: FileShape,
  thrift?: RewriteThresholds,
): Add[][] {
  const partitions = [
    ...groupBy(candidates, ({ partitionValues }) =>
      JSON.stringify(Object.entries(partitionValues).toSorted(([a], [b]) => compareText(a, b))),
    ).values(),
  ].filter((files) => !isInShape(files, shape));
  if (shape.columns.length > 0) {
    return partitions
      .filter((files) => !thrift || isWorthOrdering(files, shape, thrift))
      .flatMap((files) =>
        packTasks(
          files,
          (file) => Math.max(liveBytes(file), shape.cubeBytes / MAX_GROUP_FILES / 4),
          shape.cubeBytes,
        ),
      );
  }
  if (!thrift) return partitions.flatMap((files) => packed(files, shape));
  const worthy = partitions
    .map((files) => worthPacking(files, shape, thrift))
    .filter((files) => files.length >= thrift.minFiles || files.some(isMuchHidden))
    .flatMap((files) => packed(files, shape));
  const { maxBytes } = thrift;
  if (maxBytes === undefined) return worthy;
  return (
    packTasks(worthy, (group) => Math.max(bytesOf(group), maxBytes / MAX_QUICK_GROUPS), maxBytes)[0] ?? []
  );
}
