// Tells which macros look beyond one row, which a query's own parse tree does not show.
import type { Session } from '../../engine/session.ts';
import { folded } from '../check.ts';
import { aggregateNames, nodesIn, treeOf } from '../parse/query-tree.ts';
import type { CalledMacro } from '../views.ts';

export interface MacroReach {
  /** These macros hold an aggregate or a window over the rows of the query that calls them. */
  aggregates: string[];
  /** Every macro works out its value from its arguments alone. */
  isRowWise: boolean;
}

export async function macroReach(session: Session, macros: readonly CalledMacro[]): Promise<MacroReach> {
  const reach: MacroReach = { aggregates: [], isRowWise: true };
  for (const { name, sql, stored, isAggregate } of macros) {
    if (isAggregate === false) continue;
    const builtIn = await aggregateNames(session);
    const tree = isAggregate || stored?.isTable ? undefined : await treeOf(session, sql);
    const nodes = nodesIn(tree?.select_list, (node) => node.cte_map !== undefined);
    const aggregates =
      isAggregate ??
      nodes.some(
        ({ class: kind, function_name: called = '' }) =>
          kind === 'WINDOW' || builtIn.has(folded(called)) || reach.aggregates.includes(folded(called)),
      );
    if (aggregates) reach.aggregates.push(name);
    if (aggregates || !tree || nodes.some((node) => node.class === 'SUBQUERY')) reach.isRowWise = false;
  }
  return reach;
}
