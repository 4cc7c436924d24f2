// In a table that does not say which file a row came from, a copy's rows are found by their values. Nothing
// tells them from the equal rows of its original, so it does not matter which of the two go.
import { sha256OfFile } from '../../base/hash.ts';
import { identifier } from '../../base/quote.ts';
import { contentSize, type ReceiptEntry } from '../../receipts/receipt.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Change } from '../../table/commit/change.ts';
import { editRows } from '../../table/rows/editor.ts';
import { type Editing, numberedColumns } from '../../table/rows/partial-edit.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import { writeFiles } from '../../table/write/write.ts';
import { type Reread, reread } from '../growth/earlier-rows.ts';
import { folderColumnsAlong } from '../landing/landing-path.ts';
import { dataFields } from '../place/lineage.ts';
import { landingTable, targetOf } from '../target.ts';
import type { Doubling } from './originals.ts';
import { startOfFile } from '../../formats/text/grown-text.ts';

type Reading = Omit<Editing, 'edit'>;

/** Undefined where the file no longer holds the bytes that were loaded, or they no longer fit the table. */
async function rowsOfCopy(
  { session, table, base }: Reading,
  { file = '', size, sha256, badRows }: ReceiptEntry,
  landing: ObjectStore,
): Promise<Reread | undefined> {
  const object = await landing.head(file);
  if (!object || object.size < size) return undefined;
  const path = await startOfFile(session, await session.localPath(landing, object), size);
  if ((await sha256OfFile(path)) !== sha256) return undefined;
  const rows = await reread(
    { session, table, target: targetOf(table, base, landingTable()) },
    { name: file, path, folderColumns: folderColumnsAlong(file) },
    { skipsBadRows: !!badRows },
  );
  return rows instanceof Error ? undefined : rows;
}

/** Takes out one row for each of the copy's, but none that the original needs. Undefined where the copy cannot be read. */
export async function withoutDoubledRows(
  reading: Reading,
  copy: ReceiptEntry,
  { landing, isOriginalIn }: Doubling,
): Promise<Change | undefined> {
  const { session, base } = reading;
  const read = await rowsOfCopy(reading, copy, landing);
  if (!read) return undefined;
  const fields = dataFields(base.schema.fields);
  // An identity or a default such as the time differs from one load to the next.
  const filled = fields.filter((field) => isFilled(field) && read.omitted.includes(field.name));
  const values = fields
    .filter((field) => !filled.includes(field))
    .map(
      ({ name, type }, index) => `c${index}: target.${identifier(name)}${type === 'variant' ? '::JSON' : ''}`,
    );
  const row = `{${values.join(', ')}}`;
  const counts = await session.temporary(
    `SELECT ${row} AS "silt row", count(*) AS "silt count" FROM (${read.sql}) AS target GROUP BY 1`,
  );
  const isLike = `"silt row" IS NOT DISTINCT FROM ${row}`;
  const oldestFirst = ['"silt count"', ...filled.map(({ name }) => `target.${identifier(name)}`)].join(', ');
  // All such rows go, and those that are to stay come back.
  const staying = await session.temporary(`SELECT target.*
    FROM (${(await scanTable(session, base)).sql}) AS target JOIN ${counts} ON ${isLike}
    QUALIFY row_number() OVER (PARTITION BY "silt row" ORDER BY ${oldestFirst})
      <= greatest(count(*) OVER (PARTITION BY "silt row") - "silt count", ${isOriginalIn ? '"silt count"' : 0})`);
  const numbered = `FROM ${staying} AS staying(${numberedColumns(base.schema)})`;
  const files = (await session.hasRows(numbered))
    ? await writeFiles(session, base, numbered, contentSize(copy))
    : [];
  const clauses = [{ condition: `EXISTS (FROM ${counts} WHERE ${isLike})` }];
  const edit = { operation: 'UNLOAD', definition: base, alias: 'target', clauses, filter: ANY_ROW };
  return editRows({ ...reading, edit }, { files, readsTable: true });
}
