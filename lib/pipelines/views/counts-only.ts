// A view whose every column is a count holds no value of any row, so a purge has nothing to erase from its history.
import { listCommits } from '../../log/history.ts';
import type { Metadata } from '../../protocol/actions.ts';
import { type Node, nodesIn, type QueryNode, treeOf } from '../../query/parse/query-tree.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import { derivationOf } from '../derivation.ts';
import type { Derived } from '../graph.ts';

const COUNTS = ['count', 'count_star', 'count_if', 'countif', 'approx_count_distinct'];
/** The kinds of expression that can bring a row's value into the result. */
const READING = ['COLUMN_REF', 'POSITIONAL_REFERENCE', 'STAR', 'SUBQUERY'];

function isCount({ function_name: name = '' }: Node): boolean {
  return COUNTS.includes(name.toLowerCase());
}

function selectsOnlyCounts(query: QueryNode | undefined): boolean {
  if (query?.type !== 'SELECT_NODE') return false;
  return !nodesIn(query.select_list, isCount).some((node) => READING.includes(node.class ?? ''));
}

/** Checks that the view has had only counts in every definition, in its history and under its tags. */
export async function hasOnlyCounts({ table: { log, engine }, latest }: Derived): Promise<boolean> {
  const commits = await log.readCommits(await listCommits(log, 0, latest.version));
  const definitions: Metadata[] = [latest.metadata, ...commits.flatMap(({ metaData }) => metaData ?? [])];
  // Where the log was cleaned, the definition that it starts under is in a checkpoint.
  const starts = commits.slice(0, 1).filter(({ metaData }) => !metaData);
  for (const { version } of [...starts, ...heldTags(latest)])
    definitions.push((await log.at(version, latest)).metadata);
  const queries = new Set(definitions.map((metadata) => derivationOf({ ...latest, metadata })?.sql));
  return engine.withLockedSession(undefined, async (session) => {
    for (const sql of queries)
      if (sql === undefined || !selectsOnlyCounts(await treeOf(session, sql))) return false;
    return true;
  });
}
