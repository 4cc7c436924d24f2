import { WorkflowIcon } from '@primer/octicons-react';
import { lazy, type ReactNode, Suspense } from 'react';
import type { LineageGraph } from '../../lib/pipelines/lineage.ts';
import { tablePath } from '../api/client.ts';
import { useLakeVersion, useRead } from '../api/queries.ts';
import { freshnessPollMs } from '../lineage/freshness.tsx';
import { PageHeader } from '../parts/basics.tsx';
import { Empty, Loaded, Loading } from '../parts/states.tsx';

const Graph = lazy(async () => ({ default: (await import('../lineage/graph.tsx')).Graph }));

/** Of one table, or of the lake. */
export function Lineage({ table }: { table?: string }): ReactNode {
  const query = useRead<LineageGraph>(
    table ? tablePath(table, '/lineage') : '/v1/lineage',
    useLakeVersion(),
    (lineage) => freshnessPollMs(Object.values(lineage?.states ?? {})),
  );
  return (
    <Loaded query={query}>
      {(lineage) =>
        lineage.edges.length === 0 && Object.keys(lineage.states).length === 0 ? (
          <Empty icon={WorkflowIcon} title="No table is derived from another here">
            <p>Streaming tables, materialized views and clones show here, with how fresh they are.</p>
            <pre className="code">
              CREATE MATERIALIZED VIEW totals AS SELECT count(*) AS n FROM {table ?? 'orders'}
            </pre>
          </Empty>
        ) : (
          <Suspense fallback={<Loading />}>
            <Graph lineage={lineage} current={table} />
          </Suspense>
        )
      }
    </Loaded>
  );
}

export function LineagePage(): ReactNode {
  return (
    <>
      <PageHeader title="Lineage" about="What each derived table comes from, and whether it has kept up." />
      <Lineage />
    </>
  );
}
