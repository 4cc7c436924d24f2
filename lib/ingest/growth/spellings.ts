// When a grown file's column turns to text and its earlier rows cannot be read again, their stored values are
// converted. A number or a date does not say how it was written, so that is looked up in the file: `1.50`, not `1.5`.
import { identifier } from '../../base/quote.ts';
import { startOfFile } from '../../formats/text/grown-text.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { findField } from '../../protocol/schema/schema.ts';
import { contentSize, type ReceiptEntry } from '../../receipts/receipt.ts';
import { sqlOf } from '../../values/sql-types.ts';
import { widenedValues } from '../convert/rewrite.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import { dataFields, hasLineage, lacksTrace, originOf, rowsFrom } from '../place/lineage.ts';
import { loadedRows, type Reread, reread } from './earlier-rows.ts';
import { contentPath, namesOf } from './growth.ts';

/** The rows that the file had at its earlier load, in the file's order, as that definition takes them. */
async function readAs(
  attempt: LoadAttempt,
  opened: OpenReceipt,
  { path, badRows }: { path: string; badRows?: number },
  { protocol, metadata, schema }: Definition,
): Promise<Reread | Error> {
  const definition = { protocol, schema, metadata: { ...metadata, partitionColumns: [] } };
  const target = { ...attempt.target, definition };
  return reread({ ...attempt, target }, { ...namesOf(opened), path }, { skipsBadRows: !!badRows });
}

/** For each column that `definition` turns to text, SQL over a stored row for its new value. */
export async function spelledValues(
  attempt: LoadAttempt,
  base: Snapshot,
  opened: OpenReceipt,
  earlier: ReceiptEntry,
  definition: Definition,
): Promise<Record<string, string> | undefined> {
  const { session, target } = attempt;
  const scalars = dataFields(base.schema.fields).filter(
    ({ type }) => typeof type === 'string' && type !== 'variant',
  );
  const newTypeOf = (name: string): unknown => findField(definition.schema, name)?.type;
  const texts = scalars.filter(({ name, type }) => type !== 'string' && newTypeOf(name) === 'string');
  if (texts.length === 0) return undefined;
  const path = await startOfFile(session, await contentPath(opened), contentSize(earlier));
  const start = { path, badRows: earlier.badRows };
  const typed = await readAs(attempt, opened, start, base);
  const spelled = await readAs(attempt, opened, start, definition);
  if (typed instanceof Error || spelled instanceof Error) return undefined;

  const given = scalars.filter(({ name }) => !typed.omitted.includes(name));
  const rowOf = (fields: typeof given): string =>
    `{${fields.map(({ name }, index) => `c${index}: ${identifier(name)}`).join(', ') || 'c0: 0'}}`;
  const [row, rest] = [rowOf(given), rowOf(given.filter(({ name, type }) => newTypeOf(name) === type))];
  const isTraced = hasLineage(base.schema) && !lacksTrace(earlier, base);
  const isOwn = isTraced ? rowsFrom(base.schema, [originOf(earlier)]).condition : 'true';
  const stored = isTraced ? await loadedRows(session, base, originOf(earlier)) : typed.sql;
  const converted = widenedValues(base, definition, target.settings.timeZone);
  const values: Record<string, string> = {};
  for (const { name, type } of texts) {
    const column = identifier(name);
    // The readings differ in length where a bad row has become sound, so each pair of rows is checked.
    const pairs =
      await session.temporary(`SELECT whole AS "silt row", value AS "silt value", text AS "silt text"
      FROM (SELECT ${row} AS whole, ${rest} AS rest, ${column} AS value FROM (${typed.sql})) AS typed
      POSITIONAL JOIN (SELECT ${rest} AS rest, ${column} AS text FROM (${spelled.sql})) AS spelled
      WHERE typed.rest IS NOT DISTINCT FROM spelled.rest AND value IS NOT NULL AND text IS NOT NULL
        AND coalesce(try_cast(text AS ${sqlOf(type)}) = value, true)`);
    const byRow = await session.temporary(
      `SELECT "silt row", list("silt text" ORDER BY "silt text") AS "silt texts" FROM ${pairs} GROUP BY ALL`,
    );
    // Rows that are equal as they are stored take one spelling each.
    const hasTwins = await session.hasRows(`FROM ${byRow} WHERE "silt texts"[1] <> "silt texts"[-1]`);
    const nth = hasTwins ? `row_number() OVER (PARTITION BY ${isOwn}, ${row})` : '1';
    const ofRow = `(SELECT "silt texts" FROM ${byRow} WHERE "silt row" IS NOT DISTINCT FROM ${row})[${nth}]`;
    // A row whose other columns were updated is looked up by its value, among the rows that are no longer as they were.
    const byValue = await session.temporary(
      `SELECT "silt value", mode("silt text") AS "silt text" FROM ${pairs}
        ANTI JOIN (${stored}) AS stored ON "silt row" IS NOT DISTINCT FROM ${row} WHERE ${isTraced} GROUP BY ALL`,
    );
    const ofValue = `(SELECT "silt text" FROM ${byValue} WHERE "silt value" = ${column})`;
    values[name] = `coalesce(CASE WHEN ${isOwn} THEN coalesce(${ofRow}, ${ofValue}) END, ${converted[name]})`;
  }
  return values;
}
