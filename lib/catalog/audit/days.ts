// Reads, merges and expires the stored audit trail. Each day has a folder of small batches, and numbered Parquet files
// into which they are merged. The highest number holds all that the lower ones did, so only that one is read.
import { toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { DAY_MS } from '../../base/limits.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Resolver } from '../resolver.ts';

const RETENTION_DAYS = 400;
const BATCHES_PER_MERGE = 20_000;
const MAX_LISTINGS = 5;
/** `batch` sorts before `merged`, so a listing that misses a deleted batch still meets the file that took it in. */
const KEY = /^(\d{4}-\d\d-\d\d)\/(?:batch-.+\.json|merged-(\d+)\.parquet)$/;
const COLUMNS = `{"at": 'TIMESTAMPTZ', "user": 'VARCHAR', action: 'VARCHAR', outcome: 'VARCHAR', "table": 'VARCHAR',
  "view": 'VARCHAR', version: 'BIGINT', batch: 'VARCHAR'}`;

interface Day {
  day: string;
  batches: string[];
  /** These keys are in rising order. */
  merged: string[];
}

async function listDays(store: ObjectStore, prefix = ''): Promise<Day[]> {
  const days = new Map<string, Day>();
  for (const { key } of await toArray(store.list(prefix))) {
    const [, day, number] = KEY.exec(key) ?? [];
    if (day === undefined) continue;
    const found = days.get(day) ?? { day, batches: [], merged: [] };
    (number === undefined ? found.batches : found.merged).push(key);
    days.set(day, found);
  }
  return [...days.values()];
}

/** Gives a query for the events of these days, or undefined if a merge has deleted one of their files meanwhile. */
async function fetchDays(session: Session, store: ObjectStore, days: Day[]): Promise<string | undefined> {
  const batches = await inParallel(
    days.flatMap((day) => day.batches),
    async (key) => (await store.get(key))?.bytes,
  );
  const files = days.flatMap(({ merged, batches: own }) =>
    merged.slice(-1).map((key) => ({ key, path: session.newPath(), mayOverlap: own.length > 0 })),
  );
  const areThere = await inParallel(files, ({ key, path }) => store.download(key, path));
  if (batches.includes(undefined) || areThere.includes(false)) return undefined;
  const lines = await session.newFile(batches.filter((bytes) => bytes !== undefined));
  const fresh = `FROM read_ndjson(${fileListLiteral([lines])}, columns = ${COLUMNS}, hive_partitioning = false)`;
  const read = (some: typeof files): string =>
    `FROM read_parquet(${fileListLiteral(some.map(({ path }) => path))}, hive_partitioning = false)`;
  const overlapping = files.filter(({ mayOverlap }) => mayOverlap);
  const unmerged = overlapping.length > 0 ? ` WHERE batch NOT IN (SELECT batch ${read(overlapping)})` : '';
  return files.length > 0 ? `${read(files)} UNION ALL BY NAME ${fresh}${unmerged}` : fresh;
}

/** Gives a query for the events of the days that `choose` picks, each as `2026-12-31`. */
export async function auditEvents(
  session: Session,
  { storage: { audit: store }, services }: Resolver,
  choose: (days: string[]) => Promise<string[]>,
): Promise<string> {
  await services.audit.flush();
  for (let listing = 0; listing < MAX_LISTINGS; listing++) {
    const days = await listDays(store);
    const chosen = new Set(await choose(days.map(({ day }) => day)));
    const wanted = days.filter(({ day }) => chosen.has(day));
    const events = await fetchDays(session, store, wanted);
    if (events !== undefined) return events;
  }
  throw new SiltError('not_ready', 'The audit trail is being merged. Try again.');
}

async function merge(session: Session, store: ObjectStore, { day, batches, merged }: Day): Promise<void> {
  const taken = batches.slice(0, BATCHES_PER_MERGE);
  const events = await fetchDays(session, store, [{ day, batches: taken, merged }]);
  if (events === undefined) return;
  const number = Number(KEY.exec(merged.at(-1) ?? '')?.[2] ?? 0) + 1;
  const [key, path] = [`${day}/merged-${String(number).padStart(6, '0')}.parquet`, session.newPath()];
  await session.run(
    `COPY (FROM (${events}) ORDER BY "at") TO ${literal(path)} (FORMAT parquet, COMPRESSION zstd)`,
  );
  if (!(await store.createFrom(key, path))) return;
  // A slow merge can win a number that later merges have freed again. Its file is then never read.
  const isNewest = (await listDays(store, `${day}/`))[0]?.merged.at(-1) === key;
  await store.delete(isNewest ? [...taken, ...merged] : [key]);
}

/** Merges each day's batches, and deletes the days that are past the retention. Any number may run at once. */
export async function tidyAudit({ storage: { audit: store }, services }: Resolver): Promise<void> {
  const oldest = new Date(services.runtime.now() - RETENTION_DAYS * DAY_MS).toISOString().slice(0, 10);
  for (const found of await listDays(store)) {
    if (found.day < oldest) await store.delete([...found.batches, ...found.merged]);
    else if (found.batches.length > 0)
      await services.engine.withBackgroundSession(undefined, (session) => merge(session, store, found));
  }
}
