// Makes a change of an edit. When other writers win meanwhile, only the files that they added are looked at,
// and only the partial edits whose files they removed are made again.
import { packTasks } from '../../jobs/run.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Add } from '../../protocol/actions.ts';
import { assertWritable } from '../../protocol/features.ts';
import { assertMayRemove, assertNotDerived, type Change } from '../commit/change.ts';
import { addsOf } from '../commit/file-actions.ts';
import { ANY_ROW, filesMatching } from '../scan/skipping.ts';
import type { Table } from '../table.ts';
import { discardFiles } from '../write/uploads.ts';
import type { StagedFile } from '../write/write.ts';
import { editFiles } from './apply.ts';
import { targetClauses } from './edit.ts';
import { insertRows, type Inserts, sourceMaskOf } from './inserts.ts';
import { metricsOf } from './metrics.ts';
import { type Editing, logicalFileId, type PartialEdit } from './partial-edit.ts';
import { scan, type Scan } from '../scan/scan.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Session } from '../../engine/session.ts';

/** This limit keeps a statement from naming more files than DuckDB can parse quickly. */
const MAX_FILES_PER_PARTIAL = 1000;

export interface EditOptions {
  /** New rows for the same commit. */
  files?: readonly StagedFile[];
  /** Its SQL reads the table itself, so that no partial edit outlasts a change of the table's rows. */
  readsTable?: boolean;
  /** Partial edits that a job's tasks made. Their files are the job's to delete. */
  given?: readonly PartialEdit[];
  /** Its `candidatesOf`, where they are at hand. */
  candidates?: Add[];
  onProgress?: (fraction: number) => void;
}

/** The files that the edit has to look at, in the order of their writing. */
export async function filesToEdit({ session, base, edit }: Editing): Promise<Add[]> {
  const files = filesMatching(base, await liveFiles(session, base), edit.rewrite ? ANY_ROW : edit.filter);
  return addsOf(session, `FROM (${files}) WHERE isWanted ORDER BY modificationTime, path`);
}

/** Cuts files into sets that the cache can hold. */
export function inSets({ limits }: Pick<Table, 'limits'>, files: readonly Add[]): Add[][] {
  const bytes = Math.min(limits.taskBytes, limits.cacheBytes / 4);
  return packTasks(files, ({ size }) => Math.max(size, bytes / MAX_FILES_PER_PARTIAL), bytes);
}

export function assertEditable({ table, edit }: Editing): void {
  assertWritable(table.name, edit.definition);
  if (!edit.isRefresh) assertNotDerived(table.name, edit.definition);
  if (targetClauses(edit).length > 0 || edit.rewrite) assertMayRemove(table.name, edit.definition);
}

/** Stores all that the edit writes. The change must go to a commit, which deletes that again unless it wins. */
export async function editRows(
  first: Editing,
  { files = [], readsTable, given = [], candidates, onProgress }: EditOptions = {},
): Promise<Change> {
  const { table, edit } = first;
  let partials = [...given];
  let inserts: { partial: Inserts; madeFor: string } | undefined;
  const discard = (dropped: readonly (PartialEdit | undefined)[]): Promise<void> =>
    discardFiles(
      table,
      dropped.flatMap((partial) => (!partial || given.includes(partial) ? [] : partial.stored)),
    );

  const changeAt = async (editing: Editing, wanted: Add[]): Promise<Change> => {
    const live = new Set(wanted.map(logicalFileId));
    const holds = ({ matched }: PartialEdit): boolean => matched.every((file) => live.has(file));
    await discard(partials.filter((partial) => !holds(partial)));
    partials = partials.filter(holds);
    const read = new Set(partials.flatMap((partial) => partial.read));
    const sets = inSets(
      table,
      wanted.filter((file) => !read.has(logicalFileId(file))),
    );
    for (const [index, set] of sets.entries()) {
      if (sets.length > 1) onProgress?.(index / sets.length);
      partials.push(await editFiles(editing, set));
    }

    const [mask, withChanges] = [
      sourceMaskOf(partials),
      partials.some(({ changeFiles }) => changeFiles.length > 0),
    ];
    if (inserts?.madeFor !== `${mask} ${withChanges}`) {
      await discard([inserts?.partial]);
      inserts = {
        partial: await insertRows(editing, files, mask, withChanges),
        madeFor: `${mask} ${withChanges}`,
      };
    }
    const all = [...partials, inserts.partial];
    const [adds, removes] = [
      all.flatMap((partial) => partial.adds),
      all.flatMap((partial) => partial.removes),
    ];
    return {
      operation: edit.operation,
      parameters: edit.parameters,
      sources: edit.sources,
      definition: inserts.partial.definition,
      adds,
      removes,
      changeFiles: all.flatMap((partial) => partial.changeFiles),
      metrics: metricsOf(edit, all),
      readsFiles: true,
      isEmpty:
        adds.length + removes.length === 0 &&
        edit.definition.metadata.schemaString === editing.base.metadata.schemaString,
      discard: () => discard([...partials, inserts?.partial]),
      async catchUp(base) {
        return readsTable
          ? undefined
          : changeAt({ ...editing, base }, await filesToEdit({ ...editing, base }));
      },
    };
  };

  assertEditable(first);
  return changeAt(first, candidates ?? (await filesToEdit(first))).catch(async (error: unknown) => {
    await discard([...partials, inserts?.partial]);
    throw error;
  });
}

/** Reads some columns of these files, or of a whole table, a set of files at a time, until `test` holds for a set's rows. */
export async function someSet(
  session: Session,
  base: Snapshot,
  columns: string[],
  test: (rows: string) => Promise<unknown>,
  files?: readonly Add[],
): Promise<boolean> {
  for (const set of inSets(
    session,
    files ?? (await addsOf(session, `FROM ${await liveFiles(session, base)}`)),
  )) {
    const read = (): Promise<Scan> => scan(session, base, set, { filter: ANY_ROW, columns });
    if (await session.step(async () => test((await read()).sql))) return true;
  }
  return false;
}
