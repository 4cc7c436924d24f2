// A row that was loaded before its writer had finished it is taken out in a commit of its own, which leaves the
// table as if the file had ended before that row. The rest of the file is then plain growth, sound or not.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { sha256OfFile } from '../../base/hash.ts';
import { identifier } from '../../base/quote.ts';
import { type Seam, startOfFile } from '../../formats/text/grown-text.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Load } from '../../protocol/actions.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { findField, typeName } from '../../protocol/schema/schema.ts';
import { contentSize, orderOf, type ReceiptEntry } from '../../receipts/receipt.ts';
import { amended, type Change, writeChange } from '../../table/commit/change.ts';
import { editRows } from '../../table/rows/editor.ts';
import { numberedColumns } from '../../table/rows/partial-edit.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { ANY_ROW, type Filter } from '../../table/scan/skipping.ts';
import { writeFiles } from '../../table/write/write.ts';
import { type OpenReceipt, uploaderOf } from '../load/open-receipt.ts';
import { keptVersion, type Reread, reread, rowsBefore, sameValues } from './earlier-rows.ts';
import { contentPath, namesOf, spansOf } from './growth.ts';
import { dataFields, hasLineage, isLineage, lacksTrace, lastOriginOf, rowsFrom } from '../place/lineage.ts';
import { orderAction } from '../order/ordering.ts';
import { isOnlyFile, shapingVersions } from './reshape.ts';
import { isOrderedAcrossPaths } from '../settings.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';
import { spelled } from '../place/upsert.ts';

const SMALL_WRITE_BYTES = 1024;

interface Repair {
  attempt: LoadAttempt;
  base: Snapshot;
  /** The load that ended in the cut row. */
  earlier: ReceiptEntry;
  /** A temporary table with that row alone, as it was loaded. */
  cut: string;
  /** The columns that the file gave it. */
  given: string[];
  /** Which of the table's rows may be from that load, as SQL over `target`. */
  among: { condition: string; filter: Filter };
}

/** SQL over `target`: whether it has these columns' values in common with a row of `rows`. */
function isLike(rows: string, names: readonly string[]): string {
  return `EXISTS (FROM ${rows} AS other WHERE ${['true', ...sameValues(names, 'target', 'other')].join(' AND ')})`;
}

async function candidates({ attempt: { session }, among }: Repair, snapshot: Snapshot): Promise<string> {
  const { sql } = await scanTable(session, snapshot, { filter: among.filter });
  return `FROM (${sql}) AS target WHERE ${among.condition}`;
}

/** The columns that had their present types in that version. */
function unchangedSince(then: Snapshot, now: Snapshot, names: readonly string[]): string[] {
  const typeIn = ({ schema }: Snapshot, name: string): string =>
    typeName(findField(schema, name)?.type ?? 'void');
  return names.filter((name) => typeIn(then, name) === typeIn(now, name));
}

/**
 * A temporary table with the cut row as the table has it, or with no row if it has been deleted. After an UPDATE
 * it is the row that is more like the cut one than any other of its load was, and is alone in that.
 */
async function findCutRow(repair: Repair): Promise<string> {
  const { attempt, base, earlier, cut, given } = repair;
  const { session } = attempt;
  const rows = await candidates(repair, base);
  const exact = await session.temporary(`${rows} AND ${isLike(cut, given)} LIMIT 1`);
  if (lacksTrace(earlier, base) || (await session.hasRows(`FROM ${exact}`))) return exact;
  const then = await keptVersion(attempt.table, base, present(earlier.version));
  const names = then && hasLineage(then.schema) ? unchangedSince(then, base, given) : [];
  if (!then || names.length === 0) return exact;
  const likeness = `(SELECT ${sameValues(names, 'target', 'cut')
    .map((test) => `(${test})::INTEGER`)
    .join(' + ')} FROM ${cut} AS cut)`;
  const runnerUp = `SELECT ${likeness} ${await candidates(repair, then)} ORDER BY 1 DESC LIMIT 1 OFFSET 1`;
  return session.temporary(
    `${rows} AND ${likeness} > coalesce((${runnerUp}), 0) QUALIFY count(*) OVER (PARTITION BY ${likeness}) = 1
      AND ${likeness} = max(${likeness}) OVER ()`,
  );
}

/** Deletes the load's rows that are like `row` in these columns, and adds the rows of `others`. */
async function swapped(repair: Repair, row: string, names: string[], others: string): Promise<Change> {
  const { attempt, base, among } = repair;
  const { session, table } = attempt;
  const numbered = `FROM (${others}) AS others(${numberedColumns(base.schema)})`;
  const files = (await session.hasRows(others))
    ? await writeFiles(session, base, numbered, SMALL_WRITE_BYTES)
    : [];
  const edit = {
    operation: 'DELETE',
    definition: base,
    alias: 'target',
    clauses: [{ condition: `${among.condition} AND ${isLike(row, names)}` }],
    filter: among.filter,
  };
  return editRows({ session, table, base, edit }, { files, readsTable: true });
}

async function withoutCutRow(repair: Repair): Promise<Change> {
  const { base } = repair;
  const row = await findCutRow(repair);
  const names = base.schema.fields.filter(({ type }) => type !== 'variant').map(({ name }) => name);
  // Nothing tells equal rows apart, so all go, and all but one come back.
  return swapped(repair, row, names, `${await candidates(repair, base)} AND ${isLike(row, names)} OFFSET 1`);
}

/** Under a key, the cut row may have overwritten a row of the table or beaten one of its own load. The newest comes back. */
async function withOverwrittenRow(repair: Repair, whole: Reread | undefined): Promise<Change> {
  const { attempt, base, earlier, cut } = repair;
  const { session, target } = attempt;
  const keys = spelled(base.schema, target.settings.key);
  const sequence = spelled(base.schema, target.settings.sequenceBy);
  // Without lineage, only its values show that no later file has overwritten it.
  const names = lacksTrace(earlier, base) ? repair.given : [...keys, ...sequence];
  const row = await session.temporary(`${await candidates(repair, base)} AND ${isLike(cut, names)} LIMIT 1`);
  const all = base.schema.fields.map(({ name }) => name);
  const rivals: string[] = [];
  const addRival = (rows: string, own: readonly string[]): void => {
    const values = all.map((name) => `${own.includes(name) ? 'rival' : 'cut'}.${identifier(name)}`);
    rivals.push(`SELECT ${values.join(', ')}, ${rivals.length} AS "silt rank"
      FROM (${rows}) AS rival JOIN ${row} AS cut ON ${sameValues(keys, 'rival', 'cut').join(' AND ')}`);
  };
  const old = await rowsBefore({ ...attempt, base }, present(earlier.version), keys, row);
  // A column that the file lacks was not overwritten, and one that the table lacked then was null.
  if (old)
    addRival(
      old,
      all.filter((name) => repair.given.includes(name) || isLineage(present(findField(base.schema, name)))),
    );
  if (whole)
    addRival(
      whole.sql,
      all.filter((name) => !whole.omitted.includes(name)),
    );
  const order = [...sequence.map(identifier), '"silt rank"'].map((name) => `${name} DESC NULLS LAST`);
  const newest =
    rivals.length > 0
      ? `SELECT * EXCLUDE ("silt rank") FROM (${rivals.join(' UNION ALL ')}) ORDER BY ${order.join(', ')} LIMIT 1`
      : `FROM ${row} WHERE false`;
  return swapped(repair, row, names, `FROM ${await session.temporary(newest)}`);
}

function cannotRepair(line: number, code: SiltError['code'], why: string): SiltError {
  return new SiltError(
    code,
    `Its row at line ${line} was loaded before its writer had finished it, and must be taken out, but ${why}`,
  );
}

/** The change that takes the cut row out. Undefined where that row had been quarantined. */
async function removal(
  attempt: LoadAttempt,
  opened: OpenReceipt,
  earlier: ReceiptEntry,
  { resumeAt, wholeSize }: Required<Seam>,
): Promise<Change | undefined> {
  const { session, target } = attempt;
  const base = present(attempt.base);
  const { settings } = target;
  if (settings.mirror) return undefined;
  const [names, path] = [namesOf(opened, lastOriginOf(earlier).file), await contentPath(opened)];
  // Its last row was loaded, and so was no footer.
  const asRead = { ...attempt, target: { ...target, settings: { ...settings, footerRows: 0 } } };
  const start = await startOfFile(session, path, contentSize(earlier));
  const row = await reread(asRead, { ...names, path: start, resumeAt });
  if (row instanceof Error) {
    if (earlier.badRows) return undefined;
    throw cannotRepair(resumeAt.line, row.code, `it cannot be read as it was. ${row.message}`);
  }
  if (isEnabled(base.metadata.configuration, 'delta.appendOnly'))
    throw cannotRepair(
      resumeAt.line,
      'append_only',
      "the table only takes appends. Set 'delta.appendOnly' to 'false', and run silt retry.",
    );
  const repair: Repair = {
    attempt,
    base,
    earlier,
    cut: await session.temporary(row.sql),
    given: dataFields(base.schema.fields)
      .filter((field) => field.type !== 'variant' && !row.omitted.includes(field.name))
      .map((field) => field.name),
    among:
      hasLineage(base.schema) && !lacksTrace(earlier, base)
        ? rowsFrom(base.schema, [lastOriginOf(earlier)], 'target')
        : { condition: 'true', filter: ANY_ROW },
  };
  if (settings.key.length === 0) return withoutCutRow(repair);
  const fromRow = earlier.growth?.from.rows ?? 0;
  const whole =
    resumeAt.rows > fromRow
      ? await reread(
          asRead,
          { ...names, path: await startOfFile(session, path, wholeSize), resumeAt: earlier.growth?.from },
          { ingestedAtMs: earlier.ingestedMs, skipsBadRows: !!earlier.badRows },
        )
      : undefined;
  return withOverwrittenRow(repair, whole instanceof Error ? undefined : whole);
}

/** Throws the file's fault where the row cannot be taken out. On success the delivery has no answer yet, and the next attempt loads its new rows. */
export async function cutBack(
  attempt: LoadAttempt,
  opened: OpenReceipt,
  earlier: ReceiptEntry,
  seam: Required<Seam>,
): Promise<void> {
  const { table, target, outcomes, badRows } = attempt;
  const base = present(attempt.base);
  const beganMs = table.runtime.now();
  const { resumeAt, wholeSize: size } = seam;
  const sha256 = await sha256OfFile(await contentPath(opened), size);
  const change = await removal(attempt, opened, earlier, seam);
  if (await outcomes.withdrawIfChanged(opened)) return change?.discard?.();
  if (!change)
    await badRows?.clearLine(lastOriginOf(earlier).file, resumeAt.line, present(earlier.ingestedMs));
  const load: Load = {
    file: opened.file,
    sha256,
    size,
    unpacked: earlier.unpacked && { sha256, size },
    tableId: base.metadata.id,
    uploadedUs: orderOf(earlier),
    rows: (earlier.rows ?? 0) - Number(!!change),
    badRows: (earlier.badRows ?? 0) - Number(!change) || undefined,
    ingestedMs: earlier.ingestedMs,
    loadedAs: earlier.loadedAs && { ...earlier.loadedAs, sha256 },
    formerly: earlier.formerly,
    isUntraced: earlier.isUntraced,
    tracedBy: earlier.tracedBy,
    definesColumns: isOnlyFile(base, earlier) || undefined,
    lacks: earlier.lacks,
    shapedAt: await shapingVersions(table, earlier),
    replaces: [present(earlier.version)],
    growth: { from: resumeAt, toRow: resumeAt.rows, earlierMs: spansOf(earlier, opened.receipt) },
    isCutBack: true,
    notes: [`The row at line ${resumeAt.line} had been loaded before it was finished, and was taken out.`],
  };
  const order = isOrderedAcrossPaths(target.settings) ? [orderAction(base)] : [];
  const named = amended(change ?? writeChange(base, [], 'append'), ({ actions = [] }) => ({
    loads: [load],
    isEmpty: false,
    actions: [...actions, ...order],
  }));
  const done = await attempt.commit(named, beganMs, uploaderOf(opened));
  if (done) await outcomes.receipts.close(opened.receipt, load, done.version);
}
