// `badRows=quarantine`: parts a file's bad rows from the others.
import { present } from '../../base/collections.ts';
import { shown } from '../../base/errors.ts';
import { limitExceeded, MIB } from '../../base/limits.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { misfitText } from '../../formats/convert/misfit.ts';
import { badFile, type BadRecord, readAs, type Source } from '../../formats/source.ts';
import { withSchema } from '../../table/schema/definition.ts';
import type { Table } from '../../table/table.ts';
import { toSqlType } from '../../values/sql-types.ts';
import { jsonObject, jsonText } from '../../values/value-text.ts';
import type { Input } from '../schema/input.ts';
import { dataFields } from '../place/lineage.ts';
import { observe } from '../schema/observe.ts';
import { emptyPlan, planFile, schemaOf, type Target } from '../schema/plan.ts';
import { type Hit, probeRows } from './probe.ts';
import { type InputFile, openInput } from '../target.ts';

const MAX_BAD_ROWS = 100_000;
const MAX_BAD_BYTES = 64 * MIB;
const ROW = '"silt row"';

export interface BadRow extends BadRecord {
  column?: string;
}

export interface SplitRows {
  /** The file without them. */
  input: Input;
  badRows: BadRow[];
}

function numbered(source: Source): string {
  return `SELECT *, row_number() OVER () AS ${ROW} FROM (${source.read([source.path])})`;
}

function isAmong(hits: readonly Hit[]): string {
  return `${ROW} IN (SELECT unnest(from_json(${literal(JSON.stringify(hits.map(({ row }) => row)))}, '["BIGINT"]')))`;
}

/** The rows are held, since a filter could be moved behind the conversion that it guards. */
async function without(session: Session, input: Input, hits: readonly Hit[]): Promise<Input> {
  const { source } = input;
  if (hits.length === 0) return input;
  const rows = await session.temporary(
    `FROM (${numbered(source)}) WHERE NOT ${isAmong(hits)} ORDER BY ${ROW}`,
  );
  const rest: Source = {
    ...readAs(source, () => `SELECT * EXCLUDE (${ROW}) FROM ${rows}`),
    layout: rows,
    locate: (row) => source.locate(hits.reduce((at, hit) => at + Number(hit.row <= at), row)),
    repair: undefined,
  };
  return { ...input, source: rest, depth: undefined };
}

/** Where the rows stand in the file, and their text. A format with no text gives them as JSON. */
async function* placed(
  session: Session,
  source: Source,
  hits: readonly Hit[],
): AsyncGenerator<Omit<BadRecord, 'reason'>> {
  if (source.records) {
    let [row, next] = [0, 0];
    for await (const batch of source.records()) {
      for (const { line, bytes } of batch) {
        if (++row !== hits[next]?.row) continue;
        next++;
        yield { line, text: bytes.toString() };
      }
    }
    return;
  }
  const cells = source.columns.map(({ header, type }, index): [string, string] => [
    header,
    jsonText(`c${index}`, type ?? toSqlType('string')),
  ]);
  yield* await session.rows<Omit<BadRecord, 'reason'>>(`
    SELECT ${source.lines ? 'line' : ROW}::DOUBLE AS line, ${jsonObject(cells)} AS text
    FROM (${numbered(source)}) ${source.lines ? `POSITIONAL JOIN (${source.lines})` : ''} WHERE ${isAmong(hits)} ORDER BY ${ROW}`);
}

/** Throws where the fault is the whole file's. */
export async function findBadRows(
  session: Session,
  table: Table,
  target: Target,
  file: InputFile,
): Promise<SplitRows> {
  const { settings } = target;
  const badRows: BadRow[] = [];
  let bytes = 0;
  const note = (row: BadRow): void => {
    if (badRows.push(row) > MAX_BAD_ROWS || (bytes += row.text.length) > MAX_BAD_BYTES)
      throw limitExceeded(
        'The number of bad rows',
        `${MAX_BAD_ROWS.toLocaleString('en-US')}, or 64 MiB`,
        `The first, at line ${badRows[0]?.line}: ${badRows[0]?.reason}.`,
      );
  };
  const opened = await openInput(session, table, target, file, note);
  const input = { ...opened, source: (await opened.source.repair?.()) ?? opened.source };
  const probe = async (seen: Input, isLenient: boolean): Promise<Hit[]> => {
    const start = emptyPlan(target);
    await observe(session, [seen], 'all', dataFields(start.fields), settings);
    const plan = planFile(start, seen, target);
    const planned = { ...present(plan.files[0]), input: { ...seen, source: input.source } };
    const definition = withSchema(target.definition, schemaOf(plan), table.runtime.uuid);
    const conversion = { fields: plan.fields, settings, ingestedAtMs: 0, isProvisional: false };
    return probeRows(session, { file: planned, definition, conversion, isLenient }, MAX_BAD_ROWS + 1);
  };
  const misfits = await probe(input, true);
  const misfitAt = new Map(misfits.map((hit) => [hit.row, hit]));
  // A key that only bad rows have gets no column, so the second probe cannot say what is wrong with its value.
  const hits = (await probe(await without(session, input, misfits), false)).map((hit) =>
    hit.kind ? hit : (misfitAt.get(hit.row) ?? hit),
  );

  let index = 0;
  for await (const record of placed(session, input.source, hits)) {
    const { row, kind, value } = present(hits[index++]);
    const reason = kind
      ? misfitText({ ...kind, value }, '')
      : 'the row has a key twice, or a cell with no header';
    const member = await input.source.memberAt?.(row);
    note({
      ...record,
      reason: member === undefined ? reason : `${reason}, in ${shown(member)}`,
      column: kind?.path[0],
    });
  }
  badRows.sort((a, b) => a.line - b.line);
  return { input: await without(session, input, hits), badRows };
}

/** The same for a dropped file, which must have a sound row. */
export async function splitBadRows(
  session: Session,
  table: Table,
  target: Target,
  file: InputFile,
): Promise<SplitRows> {
  const { input: rest, badRows } = await findBadRows(session, table, target, file);
  const [first] = badRows;
  // Such a file is the wrong one, and could empty a table.
  if (first && !file.resumeAt && !(await session.hasRows(rest.source.read([rest.source.path]))))
    throw badFile(`Every row is bad, so the file is rejected whole. At line ${first.line}, ${first.reason}.`);
  return { input: rest, badRows };
}
