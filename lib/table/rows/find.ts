// The first half of an edit: which rows it acts on, from only the columns that decide it.
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { POSITION } from '../scan/scan.ts';
import { CLAUSE, firstClause, SOURCE, type EditSource, SOURCE_ROW } from './edit.ts';
import { type Editing, unionOf } from './partial-edit.ts';
import { type NumberedFile, targetRows } from './target.ts';

/** The rows of one file that one clause acts on. A matched row that no clause takes has a null clause. */
export interface Tally {
  file: number;
  clause: number | null;
  rows: number;
}

export interface Hits {
  /** Temporary tables with POSITION and CLAUSE. `matched` has the source's columns too. */
  matched?: string;
  unmatched?: string;
  /** A query for the rows that a clause acts on, each once. */
  acted: string;
  tallies: Tally[];
  sourceMask?: string;
}

async function assertOneMatchEach({ session, table }: Editing, matched: string): Promise<void> {
  const [twice] = await session.rows<{ position: bigint }>(
    `SELECT ${POSITION} AS position FROM ${matched} GROUP BY ALL HAVING count(*) > 1 LIMIT 1`,
  );
  if (!twice) return;
  const examples = await session.shownRows(
    `SELECT * EXCLUDE (${POSITION}, ${CLAUSE}, ${SOURCE_ROW}) FROM ${matched} WHERE ${POSITION} = ${twice.position} ORDER BY ${SOURCE_ROW}`,
    2,
  );
  throw new SiltError(
    'ambiguous_match',
    `Nothing was written to ${table.name}: several source rows match one of its rows, such as ${examples.join(' and ')}. Keep one source row for each key, for example with QUALIFY row_number() OVER (PARTITION BY key ORDER BY time DESC) = 1.`,
  );
}

async function matchedMask(
  session: Session,
  matched: string,
  { rows }: EditSource,
): Promise<string | undefined> {
  const { mask } = await session.row<{ mask: string | null }>(
    `SELECT to_base64(bitstring_agg(${SOURCE_ROW}, 0, ${rows | 7})::BLOB) AS mask FROM ${matched}`,
  );
  return mask ?? undefined;
}

function talliesOf(session: Session, found: string): Promise<Tally[]> {
  return session.rows<Tally>(
    `SELECT (${POSITION} >> 32)::INTEGER AS file, ${CLAUSE} AS clause, count(*)::DOUBLE AS "rows" FROM (${found}) GROUP BY ALL`,
  );
}

/** The hits of an edit's only clause, where a query gives the POSITION of each, once. */
export async function knownHits(session: Session, positions: string): Promise<Hits> {
  const unmatched = await session.temporary(`SELECT ${POSITION}, 0 AS ${CLAUSE} FROM (${positions})`);
  const acted = `FROM ${unmatched}`;
  return { unmatched, acted, tallies: await talliesOf(session, acted) };
}

export async function findHits(editing: Editing, files: readonly NumberedFile[]): Promise<Hits> {
  const { session, edit } = editing;
  const { source, clauses } = edit;
  const hits: Hits = {
    acted: `SELECT NULL::BIGINT AS ${POSITION}, NULL::INTEGER AS ${CLAUSE} WHERE false`,
    tallies: [],
  };
  if (!source && clauses.length === 0) return hits;
  const target = await targetRows(editing, files, edit.findColumns, source !== undefined);
  const found: string[] = [];
  if (source) {
    const alias = identifier(source.alias);
    const updates = source.matched.some(({ set }) => set);
    const matched = (hits.matched = await session.temporary(
      `SELECT ${POSITION}, ${firstClause(source.matched)} AS ${CLAUSE}, ${updates ? `${alias}.*` : SOURCE_ROW}
      FROM ${target} JOIN ${SOURCE} AS ${alias} ON (${source.on})`,
    ));
    if (updates) await assertOneMatchEach(editing, matched);
    if (source.notMatched.length > 0) hits.sourceMask = await matchedMask(session, matched, source);
    // Several source rows may match a row that is deleted, since the result is the same.
    found.push(
      updates
        ? `SELECT ${POSITION}, ${CLAUSE} FROM ${matched}`
        : `SELECT ${POSITION}, min(${CLAUSE}) AS ${CLAUSE} FROM ${matched} GROUP BY ALL`,
    );
  }
  if (clauses.length > 0) {
    const rows = hits.matched
      ? `${target} ANTI JOIN (SELECT ${POSITION} FROM ${hits.matched}) USING (${POSITION})`
      : target;
    const offset = source?.matched.length ?? 0;
    // A condition in WHERE lets DuckDB skip row groups.
    hits.unmatched = await session.temporary(
      clauses.length === 1
        ? `SELECT ${POSITION}, ${offset} AS ${CLAUSE} FROM ${rows} WHERE (${clauses[0]?.condition ?? 'true'})`
        : `FROM (SELECT ${POSITION}, ${firstClause(clauses, offset)} AS ${CLAUSE} FROM ${rows}) WHERE ${CLAUSE} IS NOT NULL`,
    );
    found.push(`FROM ${hits.unmatched}`);
  }
  hits.acted = `FROM (${unionOf(found)}) WHERE ${CLAUSE} IS NOT NULL`;
  hits.tallies = await talliesOf(session, unionOf(found));
  return hits;
}
