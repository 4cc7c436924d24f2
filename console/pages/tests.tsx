import { ChecklistIcon, PlayIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { identifier } from '../../lib/base/quote.ts';
import { useRights } from '../api/caller.ts';
import { nameOf, useCatalog, useListing } from '../api/queries.ts';
import { quoted } from '../api/sql.ts';
import { type DataTest, TestForm } from '../automation/test-form.tsx';
import { sqlLink, tableLink } from '../links.ts';
import { Badge, PageHeader, Status, Time } from '../parts/basics.tsx';
import { StatementButton, useStatement } from '../parts/statement.tsx';
import { Empty, Failure, Loaded } from '../parts/states.tsx';
import { counted } from '../words.ts';

function TestCard({ test }: { test: DataTest }): ReactNode {
  const { name, table, status, version, created_by: creator } = test;
  const may = useRights();
  const newest = useCatalog().data?.find((entry) => nameOf(entry) === table)?.version ?? 0;
  return (
    <article className="card padded item" aria-label={name}>
      <header className="row">
        <strong>{name}</strong>
        <span className="muted">
          on <Link href={tableLink(table)}>{table}</Link>
        </span>
        {status ? <Status status={status} /> : <Badge>Not run yet</Badge>}
        {status === 'failed' && counted(test.failing_rows ?? 0, 'failing row')}
        {version !== null && version < newest && (
          <Badge tone="warn">Version {newest} is not tested yet</Badge>
        )}
        <div className="row end">
          <TestForm test={test} />
          {may('ALL', table) && (
            <StatementButton
              label="Drop…"
              look="quiet"
              title={`Drop the test ${name}?`}
              verb="Drop"
              isDangerous
              sql={() => `DROP TEST ${identifier(name)} ON ${quoted(table)}`}
            />
          )}
          <Link className="button" href={sqlLink(test.sql)} title="Runs its query on the newest rows">
            {status === 'failed' ? 'Show failing rows' : status === 'error' ? 'Show the error' : 'Query'}
          </Link>
        </div>
      </header>
      <pre className="code">{test.sql}</pre>
      <small>
        Last run:{' '}
        {test.checked_at ? (
          <>
            <Time at={test.checked_at} />, on version {version}
          </>
        ) : (
          'never'
        )}
        {creator && ` · Made by ${creator}`}
      </small>
    </article>
  );
}

function failuresFirst(a: DataTest, b: DataTest): number {
  return Number(a.status === 'passed') - Number(b.status === 'passed');
}

/** The tests of one table, or of all under the page's own header. */
export function Tests({ table }: { table?: string }): ReactNode {
  const on = table === undefined ? '' : ` ON ${quoted(table)}`;
  const tests = useListing<DataTest>(`SHOW TESTS${on}`);
  const run = useStatement();
  const mayCreate = useRights()('ALL', table);
  const actions = (
    <>
      {!!tests.data?.length && (
        <button disabled={run.isPending} onClick={() => run.mutate(`RUN TESTS${on}`)}>
          {run.isPending ? <span className="spinner" /> : <PlayIcon />} Run all
        </button>
      )}
      <TestForm table={table} />
    </>
  );
  return (
    <>
      {table === undefined ? (
        <PageHeader
          title="Tests"
          about="Queries that should return no rows. Each runs when its table changes."
        >
          {actions}
        </PageHeader>
      ) : (
        <div className="row end">{actions}</div>
      )}
      <Failure error={run.error} />
      <Loaded query={tests}>
        {(all) =>
          all.length > 0 ? (
            all
              .toSorted(failuresFirst)
              .map((test) => <TestCard key={`${test.table} ${test.name}`} test={test} />)
          ) : (
            <Empty
              icon={ChecklistIcon}
              title={table ? 'You have no tests on this table' : 'You have no tests'}
            >
              <p>
                {mayCreate
                  ? 'A test can find repeated keys, or orders with no customer.'
                  : 'Making one takes ALL on its table, which the owner can grant.'}
              </p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

export function TestsPage(): ReactNode {
  return <Tests />;
}
