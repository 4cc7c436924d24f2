// A load that widens a column, upserts or replaces rows must read the table's files. Where they are too many for one
// function, the load becomes a job, and tasks read them.
import { sum } from '../../base/collections.ts';
import { sha256 } from '../../base/hash.ts';
import { identifier } from '../../base/quote.ts';
import type { Misfit } from '../../formats/convert/misfit.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import type { Change } from '../../table/commit/change.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { holdSource, SOURCE, SOURCE_ROW } from '../../table/rows/edit.ts';
import { assertEditable, type EditOptions, editRows, filesToEdit, inSets } from '../../table/rows/editor.ts';
import { EDIT_ROWS, type EditPlan, planEdit } from '../../table/rows/job.ts';
import { type Editing, logicalFileId, type PartialEdit } from '../../table/rows/partial-edit.ts';
import { mustExist } from '../../table/table.ts';
import { storedMisfit } from '../convert/rewrite.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';
import type { Placement } from '../place/placement.ts';
import { spelled } from '../place/upsert.ts';
import { NeedsJob, roundKey, roundKind } from './load-job.ts';

interface Checked {
  read: string[];
  misfit?: Misfit;
  stored?: undefined;
}

/** `later` is a hash of the uploads that came after this one, and that the table had loaded by `version`. */
type Edited = PartialEdit & { version: number; later: string };

export const CHECK_WIDENING = roundKind<{ version: number; values: Record<string, string> }, Add[], Checked>(
  'checkWidening',
  async ({ tables: { table }, plan, options }, files) => {
    const base = await table.log.at(plan.version, mustExist(table, await table.log.latest()));
    const misfit = await table.engine.withSession(options.signal, (session) =>
      storedMisfit(session, base, plan.values, files),
    );
    return { read: files.map(logicalFileId), misfit };
  },
);

export const EDIT_FOR_LOAD = roundKind<EditPlan & { later: string }, Add[], Edited>(
  'editForLoad',
  async (job, files) => ({
    ...(await EDIT_ROWS.runTask(job, files)),
    version: job.plan.version,
    later: job.plan.later,
  }),
);

/** Whether tasks are to read these files. Outside a job, it throws where a job must take the load. */
function needsTasks({ table: { limits }, job }: LoadAttempt, files: readonly Add[], share = 1): boolean {
  const bytes = share * sum(files.map(({ size }) => size));
  if (!job && bytes > limits.wholeFileBytes) throw new NeedsJob();
  return !!job && bytes > Math.min(limits.jobBytes, limits.wholeFileBytes);
}

/** As `storedMisfit`, for a table of any size. */
export async function loadMisfit(
  attempt: LoadAttempt,
  base: Snapshot,
  values: Record<string, string>,
): Promise<Misfit | undefined> {
  const { session, table, job, mayHandOver } = attempt;
  if (!job && !mayHandOver) return storedMisfit(session, base, values);
  const all = await addsOf(session, `FROM ${await liveFiles(session, base)} ORDER BY modificationTime, path`);
  const [key, live] = [roundKey(base, values), new Set(all.map(logicalFileId))];
  const checked = ((await job?.results<Checked>(key)) ?? []).flat();
  const found = checked.find(({ read, misfit }) => misfit && read.every((file) => live.has(file)));
  if (found) return found.misfit;
  const fitting = new Set(checked.flatMap(({ read, misfit }) => (misfit ? [] : read)));
  const left = all.filter((file) => !fitting.has(logicalFileId(file)));
  if (needsTasks(attempt, left))
    await job?.handOver(CHECK_WIDENING, table, key, async () => ({
      plan: { version: base.version, values },
      tasks: inSets(table, left),
    }));
  return storedMisfit(session, base, values, left);
}

/** How much of its files an edit reads. With deletion vectors, that is only the columns that find its rows. */
function shareOf({ base, edit: { rewrite, findColumns } }: Editing): number {
  const copies = rewrite ?? !isEnabled(base.metadata.configuration, 'delta.enableDeletionVectors');
  return copies || !findColumns ? 1 : new Set(findColumns).size / base.schema.fields.length;
}

/** Numbers an upsert's rows in the order of their keys, as in every other pass. It returns a hash of those keys. */
async function renumberSource({ session, edit }: Editing, key: readonly string[]): Promise<string> {
  const keys = spelled(edit.definition.schema, key).map(identifier).join(', ');
  const rows = await session.temporary(`SELECT * EXCLUDE (${SOURCE_ROW}) FROM ${SOURCE}`);
  await holdSource(session, `FROM ${rows}`, `ORDER BY ${keys}`);
  const { hash } = await session.row<{ hash: string }>(
    `SELECT concat(count(*), ' ', bit_xor(hash(${keys}))) AS hash FROM ${SOURCE}`,
  );
  return hash;
}

/** As `editRows`, for a table of any size. `staged` is any JSON that changes when the new rows do. */
export async function editForLoad(
  attempt: LoadAttempt,
  editing: Editing,
  options: EditOptions,
  { keyed, ...placement }: Placement,
  staged: unknown,
): Promise<Change> {
  const { job, mayHandOver } = attempt;
  const { table, base, edit } = editing;
  if (!job && !mayHandOver) return editRows(editing, options);
  assertEditable(editing);
  const candidates = await filesToEdit(editing);
  if (!needsTasks(attempt, candidates, shareOf(editing)) || !job)
    return editRows(editing, { ...options, candidates });

  const { later = [], ...upsert } = keyed ?? {};
  const source = keyed && (await renumberSource(editing, keyed.key));
  const asked = [edit.definition.metadata, edit.rewrite, placement, upsert, source, staged];
  const key = roundKey(base, ...asked, placement.readsTable && base.version);
  // An upload that has been loaded since a round has its rows in files that the round did not read.
  const laterAt = (version: number): string =>
    sha256(JSON.stringify(later.filter(({ origin }) => (origin.version ?? 0) <= version)));
  const left = new Map(candidates.map((file) => [logicalFileId(file), file]));
  const wanted = new Set(left.keys());
  const given: PartialEdit[] = [];
  for (const partial of (await job.results<Edited>(key)).flat()) {
    const holds =
      partial.later === laterAt(partial.version) && partial.matched.every((file) => wanted.has(file));
    if (!holds || partial.read.some((file) => wanted.has(file) && !left.has(file))) continue;
    given.push(partial);
    for (const file of partial.read) left.delete(file);
  }
  if (needsTasks(attempt, [...left.values()], shareOf(editing)))
    await job.handOver(EDIT_FOR_LOAD, table, key, async (planning) => ({
      plan: { ...(await planEdit(editing, { edit }, planning)), later: laterAt(base.version) },
      tasks: inSets(table, [...left.values()]),
    }));
  return editRows(editing, { ...options, given, candidates });
}
