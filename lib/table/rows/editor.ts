// Makes a change of an edit. When other writers win meanwhile, only the files that they added are looked at,
// and only the pieces whose files they removed are made again.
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
import { type Editing, logicalFileId, type PartialEdit } from './piece.ts';

/** So that no statement names more files than it can parse quickly. */
const MAX_FILES_PER_PIECE = 1000;

export interface EditOptions {
  /** New rows for the same commit. */
  files?: readonly StagedFile[];
  /** Its SQL reads the table itself, so that no piece outlasts a change of the table's rows. */
  readsTable?: boolean;
  /** Pieces that a job's tasks made. Their files are the job's to delete. */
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
  return packTasks(files, ({ size }) => Math.max(size, bytes / MAX_FILES_PER_PIECE), bytes);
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
  let pieces = [...given];
  let inserts: { piece: Inserts; madeFor: string } | undefined;
  const discard = (dropped: readonly (PartialEdit | undefined)[]): Promise<void> =>
    discardFiles(
      table,
      dropped.flatMap((piece) => (!piece || given.includes(piece) ? [] : piece.stored)),
    );

  const changeAt = async (editing: Editing, wanted: Add[]): Promise<Change> => {
    const live = new Set(wanted.map(logicalFileId));
    const holds = ({ matched }: PartialEdit): boolean => matched.every((file) => live.has(file));
    await discard(pieces.filter((piece) => !holds(piece)));
    pieces = pieces.filter(holds);
    const read = new Set(pieces.flatMap((piece) => piece.read));
    const sets = inSets(
      table,
      wanted.filter((file) => !read.has(logicalFileId(file))),
    );
    for (const [index, set] of sets.entries()) {
      if (sets.length > 1) onProgress?.(index / sets.length);
      pieces.push(await editFiles(editing, set));
    }

    const [mask, withChanges] = [
      sourceMaskOf(pieces),
      pieces.some(({ changeFiles }) => changeFiles.length > 0),
    ];
    if (inserts?.madeFor !== `${mask} ${withChanges}`) {
      await discard([inserts?.piece]);
      inserts = {
        piece: await insertRows(editing, files, mask, withChanges),
        madeFor: `${mask} ${withChanges}`,
      };
    }
    const all = [...pieces, inserts.piece];
    const [adds, removes] = [all.flatMap((piece) => piece.adds), all.flatMap((piece) => piece.removes)];
    return {
      operation: edit.operation,
      parameters: edit.parameters,
      sources: edit.sources,
      definition: inserts.piece.definition,
      adds,
      removes,
      changeFiles: all.flatMap((piece) => piece.changeFiles),
      metrics: metricsOf(edit, all),
      readsFiles: true,
      isEmpty:
        adds.length + removes.length === 0 &&
        edit.definition.metadata.schemaString === editing.base.metadata.schemaString,
      discard: () => discard([...pieces, inserts?.piece]),
      async catchUp(base) {
        return readsTable
          ? undefined
          : changeAt({ ...editing, base }, await filesToEdit({ ...editing, base }));
      },
    };
  };

  assertEditable(first);
  return changeAt(first, candidates ?? (await filesToEdit(first))).catch(async (error: unknown) => {
    await discard([...pieces, inserts?.piece]);
    throw error;
  });
}
