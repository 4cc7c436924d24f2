// Words a query's plan: the files that it reads and skips, and then DuckDB's operators, one a line.
import { dirname } from 'node:path';
import type { Session } from '../../engine/session.ts';
import type { Query } from '../../query/query.ts';

/** DuckDB gives `name` in a plan, and `type` with the counts in one that has run. */
interface Operator {
  name?: string;
  type?: string;
  extra_info?: Record<string, string | string[]>;
  intermediate_rows?: number;
  timing?: number;
  children?: Operator[];
}

/** These only carry the profile. */
const WRAPPERS = new Set(['RESULT_COLLECTOR', 'EXPLAIN_ANALYZE']);
const ESTIMATE = 'Estimated Cardinality';

function operatorLines(operator: Operator, indent: string): string[] {
  const { type = '', name = type, extra_info: details = {}, children = [] } = operator;
  if (WRAPPERS.has(name)) return children.flatMap((child) => operatorLines(child, indent));
  const { intermediate_rows: rows, timing = 0 } = operator;
  const estimate = details[ESTIMATE] === undefined ? '' : ` (about ${String(details[ESTIMATE])} rows)`;
  return [
    indent + name + (rows === undefined ? estimate : ` (${rows} rows, ${(timing * 1000).toFixed(1)} ms)`),
    ...Object.entries(details)
      .map(([key, value]) => [key, [value].flat().join(', ')] as const)
      .filter(([key, text]) => key !== ESTIMATE && !key.startsWith('Filename') && text !== '')
      .map(([key, text]) => `${indent}  ${key}: ${text.replaceAll('\n', ' ')}`),
    ...children.flatMap((child) => operatorLines(child, `${indent}    `)),
  ];
}

export async function explain(session: Session, query: Query, runs: boolean): Promise<string[]> {
  const { explain_value: json } = await session.row<{ explain_value: string }>(
    `EXPLAIN (${runs ? 'ANALYZE, ' : ''}FORMAT json) ${query.sql}`,
  );
  const plan = JSON.parse(json) as Operator[] | { operator?: Operator[] };
  const scratch = dirname(session.newPath());
  return [
    ...query.fileCounts.map(
      ({ source, filesRead, filesSkipped }) =>
        `${source}: files read ${filesRead}, files skipped ${filesSkipped}`,
    ),
    ...(Array.isArray(plan) ? plan : (plan.operator ?? []))
      .flatMap((operator) => operatorLines(operator, ''))
      .map((line) => line.replaceAll(scratch, '…')),
  ];
}
