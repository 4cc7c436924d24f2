// The files that a scan reads, as parallel lists in a variable of the engine.
import { setImmediate } from 'node:timers/promises';
import { compareText, sum } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import { type Add, CHECKSUM_TAG } from '../../protocol/actions.ts';
import { isReadInPlace, rootOf } from '../../storage/folder-or-bucket.ts';
import { quickFault } from '../../storage/folder/file-identity.ts';
import { recordsOf } from '../commit/file-actions.ts';
import { climbs, fileUrl, isAbsolute, loggedUrl, outOfReach, reachOf } from './file-urls.ts';

const USUAL_ROW_BYTES = 50;
const FILES_PER_TURN = 256;
/** Up to this many, lists are written into each statement. */
const INLINE_FILES = 16;
/** A path that needs no decoding, and leads straight into the table's folder. */
const PLAIN_PATH = /^[\w=-]+([./][\w=-]+)*$/;

/** An add action, and its place among those that are edited together. */
export type KnownFile = Add & { position?: number };

interface Counts {
  count: number;
  skipped: number;
  bytes: number;
  /** An estimate, for the planner. */
  rows: number;
}

export interface Chosen extends Counts {
  /** SQL for a struct of lists: `urls`, `sizes`, `checksums`, and those that were asked for. */
  lists: string;
  names: string[];
  /** Where they are few and at hand. */
  urls?: string[];
}

async function assertInReach(session: Session, snapshot: Snapshot, urls: string): Promise<void> {
  const stores = await reachOf(snapshot);
  const roots = literal(stores.map(rootOf));
  const { stray, used } = await session.row<{ stray: string | null; used: string[] | null }>(`
    SELECT min(url) FILTER (root IS NULL OR ${climbs('url')}) AS stray, list(DISTINCT root) AS used
    FROM (SELECT url, list_filter(${roots}, lambda candidate: starts_with(url, candidate))[1] AS root FROM (SELECT unnest(${urls}) AS url))`);
  if (stray !== null) throw outOfReach(snapshot, stray);
  for (const store of stores) if (used?.includes(rootOf(store))) session.reach(store);
}

/** DuckDB would read whatever file has the name. A remote one is looked at as it is fetched. */
export async function assertAsLogged(
  session: Session,
  { name }: Snapshot,
  [urls, sizes, checksums]: [string[] | null, (number | null)[], (string | null)[]],
): Promise<void> {
  for (const [index, url] of urls?.entries() ?? []) {
    const fault = quickFault(url, { size: sizes[index] ?? null, checksum: checksums[index] });
    if (fault) throw damaged(name, `the data file ${url} ${fault}. silt check names each damaged file.`);
    if ((index + 1) % FILES_PER_TURN > 0) continue;
    await setImmediate();
    session.throwIfStopped();
  }
}

/**
 * `files` is a query of add actions with a column `isWanted`, and `wanted` the further lists by name.
 * In the order of writing, a small table reads back as it was loaded.
 */
export async function chooseFiles(
  session: Session,
  snapshot: Snapshot,
  files: string,
  wanted: Record<string, string>,
): Promise<Chosen> {
  const asLogged = loggedUrl(snapshot, 'path');
  let listed = await listFiles(session, snapshot, files, { urls: asLogged, ...wanted });
  if (listed.isOdd) {
    const stores = await snapshot.neighbours();
    const known = { ...snapshot, neighbours: async () => stores };
    const urls = await fileUrl(session, known, `(FROM (${files}) WHERE isWanted)`);
    if (urls !== asLogged) listed = await listFiles(session, snapshot, files, { urls, ...wanted });
    await assertInReach(session, known, `${listed.chosen.lists}.urls`);
  }
  if (isReadInPlace(snapshot.store)) await assertAsLogged(session, snapshot, JSON.parse(listed.logged));
  return listed.chosen;
}

/** `isOdd` says that some path is absolute or climbs, and `logged` has what `assertAsLogged` needs, as JSON. */
async function listFiles(
  session: Session,
  snapshot: Snapshot,
  files: string,
  { urls, ...wanted }: Record<string, string>,
): Promise<{ chosen: Chosen; isOdd: boolean | null; logged: string }> {
  const variable = session.newName('files');
  const lists = `getvariable('${variable}')`;
  const values = Object.entries({
    urls,
    sizes: 'size',
    checksums: `tags[${literal(CHECKSUM_TAG)}]`,
    ...wanted,
  });
  const rows = `coalesce(try((stats ->> 'numRecords')::BIGINT), size // ${USUAL_ROW_BYTES})`;
  const file = `struct_pack(modificationTime, path, rowCount := ${rows}, ${values.map(([name, value]) => `${name} := ${value}`).join(', ')})`;
  const each = (value: string): string => `list_transform(files, lambda file: ${value})`;
  const total = (value: string): string => `coalesce(list_sum(${each(value)}), 0)::DOUBLE`;
  const isLocal = isReadInPlace(snapshot.store);
  const toCheck = isLocal ? `json_array(${lists}.urls, ${lists}.sizes, ${lists}.checksums)` : "''";
  // One pass, with no window in it, so that a long file list is read once and by every core.
  const { isOdd, logged, ...counts } = await session.row<Counts & { isOdd: boolean | null; logged: string }>(`
    SET VARIABLE ${variable} = (
      SELECT struct_pack(${values.map(([name]) => `${name} := ${each(`file.${name}`)}`).join(', ')}, summary := {
        'count': count::DOUBLE, 'skipped': skipped::DOUBLE, 'bytes': ${total('file.sizes')}, 'rows': ${total('file.rowCount')},
        'isOdd': list_bool_or(${each(`${isAbsolute('file.path')} OR ${climbs('file.urls')}`)})})
      FROM (SELECT list_sort(list(file) FILTER (file IS NOT NULL)) AS files, count(file) AS count, count(*) - count(file) AS skipped
        FROM (SELECT CASE WHEN isWanted THEN ${file} END AS file FROM (${files}))));
    SELECT unnest(${lists}.summary), ${toCheck} AS logged`);
  return { chosen: { lists, names: values.map(([name]) => name), ...counts }, isOdd, logged };
}

/** The same for files that are at hand, which spares the engine a long statement. Undefined where one is not plain. */
export async function knownFiles(
  session: Session,
  snapshot: Snapshot,
  known: readonly KnownFile[],
  hasPositions = false,
): Promise<Chosen | undefined> {
  if (known.some(({ path, deletionVector }) => deletionVector ?? !PLAIN_PATH.test(path))) return undefined;
  const files = known.toSorted(
    (a, b) => a.modificationTime - b.modificationTime || compareText(a.path, b.path),
  );
  const urls = files.map(({ path }) => rootOf(snapshot.store) + path);
  const sizes = files.map(({ size }) => size);
  const checksums = files.map(({ tags }) => tags?.[CHECKSUM_TAG] ?? null);
  if (isReadInPlace(snapshot.store)) await assertAsLogged(session, snapshot, [urls, sizes, checksums]);
  const positions = hasPositions ? files.map(({ position = 0 }) => position * 2 ** 32) : [];
  const shape = {
    urls: ['VARCHAR'],
    sizes: ['BIGINT'],
    checksums: ['VARCHAR'],
    ...(hasPositions && { positions: ['BIGINT'] }),
  };
  let lists = `(from_json(${literal(JSON.stringify({ urls, sizes, checksums, positions }))}, ${literal(JSON.stringify(shape))}))`;
  if (files.length > INLINE_FILES) {
    const variable = session.newName('files');
    await session.run(`SET VARIABLE ${variable} = ${lists}`);
    lists = `getvariable('${variable}')`;
  }
  return {
    lists,
    names: Object.keys(shape),
    urls: files.length > INLINE_FILES ? undefined : urls,
    count: files.length,
    skipped: 0,
    bytes: sum(sizes),
    rows: sum(files.map((file) => recordsOf(file) ?? file.size / USUAL_ROW_BYTES)),
  };
}

/** `count` files, whose places `positions` gives as SQL for a list counting from 1. */
export async function subsetOf(
  session: Session,
  chosen: Chosen,
  positions: string,
  count: number,
): Promise<Chosen> {
  const variable = session.newName('files');
  await session.run(`SET VARIABLE ${variable} = (
    SELECT struct_pack(${chosen.names.map((name) => `${name} := list_select(${chosen.lists}.${name}, positions)`).join(', ')}) FROM (SELECT ${positions} AS positions))`);
  const share = count / chosen.count;
  return {
    ...chosen,
    lists: `getvariable('${variable}')`,
    urls: undefined,
    count,
    rows: chosen.rows * share,
    bytes: chosen.bytes * share,
  };
}
