// The second half of an edit: the files that have a hit, a batch at a time.
import { groupBy, present, sum } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import { identifier, literal } from '../../base/quote.ts';
import { packTasks } from '../../jobs/run.ts';
import type { Add } from '../../protocol/actions.ts';
import { hasFeature } from '../../protocol/features.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { assertCopiable } from '../write/copiable.ts';
import { recordsOf } from '../commit/file-actions.ts';
import { ROW_NUMBER } from '../write/rules.ts';
import { POSITION } from '../scan/scan.ts';
import { writeFiles } from '../write/write.ts';
import { dropFiles, dropsWholeFiles } from './drop-files.ts';
import { CLAUSE, targetClauses } from './edit.ts';
import { findHits, type Hits, knownHits, type Tally } from './find.ts';
import { clauseRows, unassignedColumns, soundRows } from './new-rows.ts';
import {
  addChanges,
  addFiles,
  type Editing,
  logicalFileId,
  makePartialEdit,
  numberedColumns,
  type PartialEdit,
  unionOf,
  writesChanges,
} from './partial-edit.ts';
import { type NumberedFile, targetRows } from './target.ts';
import { addVectors } from './vectors.ts';

/** What one batch writes, roughly. It bounds the memory and the disk of an edit of any size. */
const BATCH_BYTES = 64 * MIB;

/** Up to this much, rows keep their order, so that a small table reads back as it was loaded. */
const ORDERED_BYTES = 4 * MIB;

interface Touched {
  file: NumberedFile;
  tallies: Tally[];
  /** What becomes of the rows that no clause acts on. */
  rest: 'none' | 'copied' | 'vector';
  writtenBytes: number;
}

function touchedFile({ base, edit }: Editing, file: NumberedFile, tallies: Tally[]): Touched {
  const [rows, records] = [sum(tallies.map((tally) => tally.rows)), recordsOf(file)];
  const takesVector =
    !edit.rewrite &&
    records !== undefined &&
    hasFeature(base.protocol, 'deletionVectors') &&
    isEnabled(base.metadata.configuration, 'delta.enableDeletionVectors');
  const isEmptied = records !== undefined && rows >= records - Number(file.deletionVector?.cardinality ?? 0);
  return {
    file,
    tallies,
    rest: isEmptied ? 'none' : takesVector ? 'vector' : 'copied',
    writtenBytes: takesVector ? (file.size * rows) / records : file.size,
  };
}

/** The files of a batch are neighbours, so a range holds all their rows. */
function within(hits: string, batch: readonly Touched[]): string {
  const [first, last] = [present(batch[0]).file.position, present(batch.at(-1)).file.position];
  return `FROM (${hits}) WHERE ${POSITION} BETWEEN ${BigInt(first) << 32n} AND ${(BigInt(last + 1) << 32n) - 1n}`;
}

async function updatedRows(editing: Editing, hits: Hits, batch: readonly Touched[]): Promise<string[]> {
  const { definition, source, valueColumns } = editing.edit;
  const queries: string[] = [];
  for (const [index, { set }] of targetClauses(editing.edit).entries()) {
    const files = batch
      .filter(({ tallies }) => tallies.some(({ clause }) => clause === index))
      .map(({ file }) => file);
    if (!set || files.length === 0) continue;
    const isMatched = source !== undefined && index < source.matched.length;
    const own = `(${within(`FROM ${isMatched ? hits.matched : hits.unmatched} WHERE ${CLAUSE} = ${index}`, batch)}) AS ${identifier(isMatched ? source.alias : 'silt hits')}`;
    const columns = valueColumns && [...valueColumns, ...unassignedColumns(definition.schema, set)];
    // An update that takes every value from the source need not read the old row.
    const from =
      columns?.length === 0
        ? own
        : `${await targetRows(editing, files, columns)} JOIN ${own} USING (${POSITION})`;
    queries.push(soundRows(definition, clauseRows(editing.edit, set, `FROM ${from}`, true)));
  }
  return queries;
}

async function applyBatch(
  editing: Editing,
  partial: PartialEdit,
  hits: Hits,
  batch: readonly Touched[],
): Promise<void> {
  const { session, edit } = editing;
  const { definition } = edit;
  const filesWhose = (rest: Touched['rest']): NumberedFile[] =>
    batch.filter((touched) => touched.rest === rest).map(({ file }) => file);
  const acted = within(hits.acted, batch);
  const bytes = 3 * sum(batch.map(({ writtenBytes }) => writtenBytes));
  const columns = `${identifier(edit.alias)}.* EXCLUDE (${POSITION})`;
  const clauses = targetClauses(edit);

  const copies = batch.filter(
    ({ rest, tallies }) => rest === 'copied' || tallies.some(({ clause }) => clauses[clause ?? -1]?.set),
  );
  if (copies.length > 0)
    await assertCopiable(
      session,
      editing.base,
      copies.map(({ file }) => file),
    );
  let updated = await updatedRows(editing, hits, batch);
  if (writesChanges(edit)) {
    // The table and its feed must get the same values, also from random().
    if (updated.length > 0) updated = [`FROM ${await session.temporary(unionOf(updated))}`];
    const types = literal(clauses.map(({ set }) => (set ? 'update_preimage' : 'delete')));
    const old = `SELECT ${columns}, ${types}[${CLAUSE} + 1] FROM ${await targetRows(
      editing,
      batch.map(({ file }) => file),
    )} JOIN (${acted}) USING (${POSITION})`;
    await addChanges(
      editing,
      partial,
      [old, ...updated.map((rows) => `SELECT *, 'update_postimage' FROM (${rows})`)],
      bytes,
    );
  }

  const queries = [...updated];
  if (filesWhose('copied').length > 0) {
    const kept = `SELECT ${columns} FROM ${await targetRows(editing, filesWhose('copied'))} ANTI JOIN (${acted}) USING (${POSITION})`;
    const sql = `SELECT *, NULL AS ${ROW_NUMBER} FROM (${kept}) AS kept(${numberedColumns(definition.schema)})`;
    queries.unshift(
      edit.rewrite
        ? soundRows(definition, { sql, omitted: [], hasIdentities: true })
        : `SELECT * EXCLUDE (${ROW_NUMBER}) FROM (${sql})`,
    );
  }
  const files =
    queries.length > 0
      ? await writeFiles(session, definition, unionOf(queries), bytes, {
          mayReorder: bytes > ORDERED_BYTES,
          fileBytes: edit.fileBytes,
        })
      : [];
  await addFiles(editing, partial, files);
  if (filesWhose('vector').length > 0) await addVectors(editing, partial, filesWhose('vector'), acted);

  const tallies = batch.flatMap((touched) => touched.tallies);
  const rowsWhere = (isUpdate: boolean): number =>
    sum(
      tallies.map(({ clause, rows }) => ((clauses[clause ?? -1]?.set !== undefined) === isUpdate ? rows : 0)),
    );
  partial.updated += rowsWhere(true);
  partial.deleted += rowsWhere(false);
  partial.copied += sum(files.map(({ rows }) => rows)) - rowsWhere(true);
  partial.removes.push(...batch.map(({ file: { position: _, ...add } }) => add));
}

/**
 * Applies the edit to some files, all but its inserts. What it writes is stored, and not yet committed.
 * `positions` is a query for the POSITION of each row to act on, where those have been found already.
 */
export function editFiles(editing: Editing, adds: readonly Add[], positions?: string): Promise<PartialEdit> {
  return makePartialEdit(editing, async (partial) => {
    partial.read = adds.map(logicalFileId);
    if (positions === undefined && (await dropsWholeFiles(editing))) return dropFiles(editing, partial, adds);
    const files = adds.map((add, position) => ({ ...add, position }));
    const hits = await (positions === undefined
      ? findHits(editing, files)
      : knownHits(editing.session, positions));
    const byFile = groupBy(hits.tallies, ({ file }) => String(file));
    const matched = files.filter(({ position }) => editing.edit.rewrite ?? byFile.has(String(position)));
    partial.matched = matched.map(logicalFileId);
    partial.sourceMask = hits.sourceMask;
    const touched = matched
      .map((file) =>
        touchedFile(
          editing,
          file,
          byFile.get(String(file.position))?.filter(({ clause }) => clause !== null) ?? [],
        ),
      )
      .filter(({ tallies }) => editing.edit.rewrite ?? tallies.length > 0);
    for (const batch of packTasks(touched, ({ writtenBytes }) => writtenBytes, BATCH_BYTES))
      await editing.session.step(() => applyBatch(editing, partial, hits, batch));
  });
}
