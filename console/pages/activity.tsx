import { CheckCircleIcon } from '@primer/octicons-react';
import { useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import type { JobState } from '../../lib/lake/jobs/job-state.ts';
import type { Problem } from '../../lib/lake/status/problem.ts';
import { ask, tablePath } from '../api/client.ts';
import { useAction, useProblems, useRead } from '../api/queries.ts';
import { Rejection } from '../files/rejection.tsx';
import { tableLink } from '../links.ts';
import { Badge, List, PageHeader, Status, Time } from '../parts/basics.tsx';
import { Failure, Loaded } from '../parts/states.tsx';
import { counted, sentence } from '../words.ts';

const SHOWN = 50;

function EndJob({ id, action }: { id: string; action: 'cancel' | 'dismiss' }): ReactNode {
  const end = useAction(() => ask(`/v1/jobs/${id}/${action}`, { method: 'POST' }));
  return (
    <>
      <button disabled={end.isPending} onClick={() => end.mutate()}>
        {sentence(action)}
      </button>
      <Failure error={end.error} />
    </>
  );
}

/** A problem has only the words of a rejection. Its receipt has the hash and the remedies. */
function RejectedFile({ table, problem }: { table: string; problem: Problem }): ReactNode {
  const { data } = useRead<{ rows: FileReceipt[] }>(
    tablePath(table, '/loads', { status: 'rejected' }),
    useProblems().dataUpdatedAt,
  );
  const receipt = data?.rows.find(({ file, error }) => file === problem.subject && error === problem.detail);
  return receipt ? <Rejection receipt={receipt} /> : <p className="reason">{problem.detail}</p>;
}

function Trouble({ problem }: { problem: Problem }): ReactNode {
  const { kind, subject, table, since, detail } = problem;
  const isJob = kind === 'failed_job';
  return (
    <article className="card padded item">
      <header className="row">
        <Badge tone="bad">{sentence(kind)}</Badge>
        <strong>
          {table && kind !== 'rejected_file' ? (
            <Link href={tableLink(table)}>{table}</Link>
          ) : (
            !isJob && subject
          )}
          {kind === 'failed_test' && `: ${subject}`}
        </strong>
        <span className="muted end">{since && <Time at={since} />}</span>
      </header>
      {table && kind === 'rejected_file' ? (
        <RejectedFile table={table} problem={problem} />
      ) : (
        <p className="reason">{isJob ? detail.replace(/ Clear it with silt jobs .*$/, '') : detail}</p>
      )}
      {isJob && (
        <div className="stack start">
          <EndJob id={subject} action="dismiss" />
        </div>
      )}
    </article>
  );
}

function Job({ job }: { job: JobState }): ReactNode {
  const isRunning = job.status === 'running';
  return (
    <tr>
      <td>
        <span className="name">{job.summary}</span>
        {job.error && <small className="under">{job.error.detail}</small>}
      </td>
      <td className="tight">
        <div className="row">
          <Status status={job.status} />
          {job.isDismissed && <span className="muted">dismissed</span>}
          {isRunning && job.progress && (
            <progress aria-label="Tasks done" max={job.progress.total} value={job.progress.done} />
          )}
          {isRunning && job.progress && `${job.progress.done} of ${counted(job.progress.total, 'task')}`}
        </div>
      </td>
      <td className="tight muted">
        <Time at={job.updatedAt} />
      </td>
      <td className="number">{isRunning && <EndJob id={job.id} action="cancel" />}</td>
    </tr>
  );
}

function runningFirst(a: JobState, b: JobState): number {
  return (
    Number(b.status === 'running') - Number(a.status === 'running') || b.updatedAt.localeCompare(a.updatedAt)
  );
}

export function ActivityPage(): ReactNode {
  const problems = useProblems();
  const jobs = useQuery({
    queryKey: ['jobs'],
    queryFn: async ({ signal }) =>
      (await ask<{ jobs: JobState[] }>('/v1/jobs', { signal })).jobs.toSorted(runningFirst),
    refetchInterval: ({ state }) => (state.data?.[0]?.status === 'running' ? 1500 : 10_000),
  });
  return (
    <>
      <PageHeader title="Activity" about="What needs attention, and the last week's jobs." />
      <h2>Needs attention</h2>
      <Loaded query={problems}>
        {(all) => (
          <>
            {all.length === 0 && (
              <p className="card padded row all-well">
                <CheckCircleIcon /> No rejected files, late feeds, failed tests or failed work.
              </p>
            )}
            {all.slice(0, SHOWN).map((problem) => (
              <Trouble
                key={[problem.kind, problem.table, problem.subject, problem.since].join()}
                problem={problem}
              />
            ))}
            {all.length > SHOWN && (
              <p className="muted">And {all.length - SHOWN} more, which silt status lists.</p>
            )}
          </>
        )}
      </Loaded>
      <h2>Jobs</h2>
      <Loaded query={jobs}>
        {(all) =>
          all.length === 0 ? (
            <p className="card padded muted">
              None. Maintenance, schedules, backfills and long statements run as jobs.
            </p>
          ) : (
            <>
              <List headings={['Job', 'Status', 'Updated', '']}>
                {all.slice(0, SHOWN).map((job) => (
                  <Job key={job.id} job={job} />
                ))}
              </List>
              {all.length > SHOWN && (
                <p className="muted">And {all.length - SHOWN} more, which silt jobs lists.</p>
              )}
            </>
          )
        }
      </Loaded>
    </>
  );
}
