// Runs a streaming table's query on what is new in its streams: the rows to add, and how to find those to take out.
import { present } from '../../base/collections.ts';
import { ignoring, SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import { byPosition, type Relation, typeSql } from '../../engine/types.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { findField } from '../../protocol/schema/schema.ts';
import type { Query } from '../../query/query.ts';
import { treeOf } from '../../query/parse/query-tree.ts';
import { textOf } from '../../query/parse/tokens.ts';
import { hasOuterAggregate, OUTER_AGGREGATE } from '../../query/split/subqueries.ts';
import { appendedFiles } from '../../table/feed/new-commits.ts';
import { noRows, POSITION, type Scan, scan, type ScanOptions, scanTable } from '../../table/scan/scan.ts';
import type { QueryRows } from '../../table/write/insert.ts';
import { ORIGIN_COLUMNS, ORIGIN_FIELDS, ORIGINS_ID } from '../../table/write/origins.ts';
import { bindSources, type Refreshing, rebuildFor, type StartOver } from '../refreshing.ts';
import { schemaFor } from '../../table/write/side-table.ts';
import type { Stream } from '../sources.ts';
import { changeIn, refreshPositionIn } from '../step.ts';
import { carryingOrigins, originHash, originValues } from './origins.ts';
import { followsFromStreams } from './repeatable.ts';
import { hashFingerprint, rowsWithSign, SIGN } from './row-values.ts';
import { readingHistory, sourceChanges } from './source-changes.ts';

/** The rows that the query gave for the source rows that went, or else a table of those rows' hashes. */
export type Removal = { rows: Relation } | { origins: string };

export interface StreamRows {
  /** With ORIGIN_COLUMNS, where the table keeps those. */
  added: QueryRows & Pick<Query, 'large'>;
  removal?: Removal;
  /** With a removal by value: holds what `narrowed` leaves of the query's rows over the whole of its streams. */
  whole?(narrowed: (rows: string) => string): Promise<string>;
}

export function notStreamable(obstacle: string): SiltError {
  return new SiltError(
    'invalid_sql',
    `A streaming table is filled a piece at a time, which ${obstacle} does not allow. CREATE a MATERIALIZED VIEW for that, without STREAM.`,
  );
}

/** The stream as this step leaves it. */
function snapshotOf({ base, id, step }: Refreshing, { table, latest }: Stream): Promise<Snapshot> {
  if (step.mode === 'full') return Promise.resolve(latest);
  const isNew = table === step.source.table;
  const version = isNew ? step.newCommits.to : present(refreshPositionIn(base, id, latest.metadata.id));
  return table.log.at(version, latest);
}

/** The files whose rows are new to the table, if the stream has any. */
async function newFiles(
  { session, step }: Refreshing,
  { table, latest }: Stream,
): Promise<string | undefined> {
  if (step.mode === 'full') return liveFiles(session, latest);
  return table === step.source.table ? appendedFiles(session, latest, step.newCommits.appends) : undefined;
}

/** Binds the query. `read` gives the rows of one mention of a stream. */
async function bindStreams(
  refreshing: Refreshing,
  read: (stream: Stream, snapshot: Snapshot, wanted: ScanOptions, view: string) => Promise<Scan>,
): Promise<Query> {
  const { session, sources, step } = refreshing;
  const bindings = sources.streams.map(async (stream) => {
    const isNew = step.mode === 'incremental' && stream.table === step.source.table;
    const snapshot = isNew ? await snapshotOf(refreshing, stream) : stream.latest;
    return stream.names.map((name) => ({
      ...name,
      fields: snapshot.schema.fields,
      version: stream,
      scan: (wanted: ScanOptions) =>
        read(stream, snapshot, wanted, `${identifier(name.schema)}.${identifier(name.table)}`),
    }));
  });
  const query = await bindSources(refreshing, { extras: (await Promise.all(bindings)).flat() });
  // The other obstacles show in the query's text, and were looked for before it was bound.
  const tree = step.mode === 'full' && (await treeOf(session, textOf(query.tokens)));
  if (tree && (await hasOuterAggregate(session, tree))) throw notStreamable(OUTER_AGGREGATE);
  return query;
}

function appended(refreshing: Refreshing): Promise<Query> {
  return bindStreams(refreshing, async (stream, snapshot, wanted) => {
    const files = await newFiles(refreshing, stream);
    return files ? scan(refreshing.session, snapshot, files, wanted) : noRows(snapshot);
  });
}

/** The query is bound once. A variable chooses what its streams hold: the rows that came, those that went, or all. */
async function changedByValue(refreshing: Refreshing, needsWhole: boolean): Promise<StreamRows> {
  const { session, step } = refreshing;
  const variable = session.newName('side');
  const side = `getvariable('${variable}')`;
  const choose = (value: number): Promise<void> => session.run(`SET VARIABLE ${variable} = ${value}`);
  await choose(1);
  const query = await bindStreams(refreshing, async (stream, snapshot, wanted) => {
    const parts = [noRows(snapshot).sql];
    if (step.mode === 'incremental' && stream.table === step.source.table) {
      // A row that is kept must not cancel a new one that differs from it only in other columns.
      const compared = step.newCommits.ignoresRemoved ? undefined : wanted.columns;
      const net = await sourceChanges(session, stream, step.newCommits, compared);
      parts.push(rowsWithSign(net.sql, side));
    }
    if (needsWhole) {
      const whole = snapshotOf(refreshing, stream).then((at) =>
        scanTable(session, { ...at, schema: snapshot.schema }, wanted),
      );
      parts.push(`FROM (${(await readingHistory(stream.table.name, whole)).sql}) WHERE ${side} = 0`);
    }
    return { ...noRows(snapshot), sql: parts.join(' UNION ALL ') };
  });
  const held = async (value: number, sql: string): Promise<string> => {
    await choose(value);
    const rows = await session.temporary(sql);
    await choose(1);
    return `FROM ${rows}`;
  };
  return {
    added: query,
    removal: { rows: { ...query, sql: await held(-1, query.sql) } },
    whole: (narrowed) => held(0, narrowed(query.sql)),
  };
}

/** The query with its origins as further columns, or as it is if it cannot pass them on. */
async function carrying(
  { session }: Refreshing,
  query: Query,
  views: { name: string; plain: string; withOrigins: string; select: string }[],
): Promise<StreamRows['added']> {
  const isTaken = ORIGIN_FIELDS.some(({ name }) => findField(schemaFor(query), name));
  const sql = isTaken ? undefined : await carryingOrigins(session, textOf(query.tokens));
  if (sql === undefined) return query;
  const define = (as: 'plain' | 'withOrigins'): Promise<void> =>
    session.run(views.map((view) => `CREATE OR REPLACE VIEW ${view.name} AS ${view[as]};`).join('\n'));
  await define('withOrigins');
  const origins = ORIGIN_COLUMNS.map(identifier).join(', ');
  const rows = await session
    .relation(`SELECT * EXCLUDE (${origins}), ${origins} FROM (${sql})`)
    .catch(ignoring('query_failed'));
  const types = (columns: Relation['columns']): string => columns.map(({ type }) => typeSql(type)).join();
  const count = query.columns.length;
  if (
    rows?.columns.length !== count + ORIGIN_COLUMNS.length ||
    types(rows.columns.slice(0, count)) !== types(query.columns)
  ) {
    await define('plain');
    return query;
  }
  // A column with no name of its own is called by its text, which the rewriting may have changed.
  const columns = [...query.columns, ...rows.columns.slice(count)];
  const named = columns.map(({ name }, index) => `c${index} AS ${identifier(name)}`);
  const part = { sql: `SELECT ${named.join(', ')} FROM ${byPosition(rows)}`, columns };
  const { large, inputBytes } = query;
  const withPositions = views.find(({ name }) => name === large?.name.join('.'))?.select;
  return {
    ...part,
    inputBytes,
    large: large && {
      ...large,
      part,
      merge: undefined,
      withPositions,
      wanted: { ...large.wanted, columns: undefined },
    },
  };
}

async function changedByOrigin(refreshing: Refreshing): Promise<StreamRows> {
  const { session, step } = refreshing;
  const changed = step.mode === 'incremental' && step.newCommits.changes.length > 0 ? step : undefined;
  const net = changed && (await sourceChanges(session, changed.source, changed.newCommits));
  const views: Parameters<typeof carrying>[2] = [];
  const query = await bindStreams(refreshing, async (stream, snapshot, wanted, name) => {
    const empty = noRows(snapshot);
    let rows = empty;
    if (net && stream.table === changed.source.table) {
      const sql = `SELECT * EXCLUDE (${SIGN}), row_number() OVER () AS ${POSITION} FROM ${net.sql} WHERE ${SIGN} = 1`;
      rows = { ...empty, sql: `FROM ${await session.temporary(sql)}` };
    } else {
      const files = await newFiles(refreshing, stream);
      const numbered = `(SELECT *, row_number() OVER (ORDER BY modificationTime, path) AS position FROM ${files})`;
      // The hash is of the whole row, so that rows which differ in a column that the query leaves out stay apart.
      if (files)
        rows = await scan(session, snapshot, numbered, { ...wanted, columns: undefined, hasPositions: true });
    }
    const from = rows.sql === empty.sql ? `SELECT *, 0 AS ${POSITION} FROM (${empty.sql})` : rows.sql;
    const origins = originValues(rows.columns, snapshot.metadata.id, snapshot.version, POSITION);
    const plain = `SELECT * EXCLUDE (${POSITION}) FROM (${from})`;
    const select = `* EXCLUDE (${POSITION}), ${origins}`;
    views.push({ name, plain, select, withOrigins: `SELECT ${select} FROM (${from})` });
    return { ...rows, sql: plain };
  });
  const added = await carrying(refreshing, query, views);
  if (!net) return { added };
  const hash = originHash(net.columns, changed.source.latest.metadata.id);
  const origins = await session.temporary(
    `SELECT ${hash} AS hash, count(*) AS copies FROM ${net.sql} WHERE ${SIGN} = -1 GROUP BY ALL`,
  );
  return { added, removal: { origins } };
}

/** `needsWhole` asks for `whole`, for which a change has to list all the files of the streams. */
export async function streamRows(
  refreshing: Refreshing,
  needsWhole: boolean,
): Promise<StreamRows | StartOver> {
  const { session, base, id, derivation, sources, step } = refreshing;
  const isRepeatable = (): Promise<boolean> => followsFromStreams(session, derivation, sources);
  const marked = refreshPositionIn(base, id, ORIGINS_ID);
  const hasOrigins =
    step.mode === 'full'
      ? !(await isRepeatable())
      : marked !== undefined && marked === (await hashFingerprint(session));
  if (step.mode === 'incremental' && step.newCommits.ignoresRemoved) {
    const { added } = await (hasOrigins ? changedByOrigin(refreshing) : changedByValue(refreshing, false));
    return { added };
  }
  if (hasOrigins) return changedByOrigin(refreshing);
  if (step.mode === 'full' || step.newCommits.changes.length === 0)
    return { added: await appended(refreshing) };
  if (await isRepeatable()) return changedByValue(refreshing, needsWhole);
  return rebuildFor(`${changeIn(step)}, and its own rows do not record which of those they came from`);
}
