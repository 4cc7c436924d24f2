import { ClockIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { identifier } from '../../lib/base/quote.ts';
import { useRights } from '../api/caller.ts';
import { useListing } from '../api/queries.ts';
import { type Schedule, ScheduleForm } from '../automation/schedule-form.tsx';
import { useParameter } from '../links.ts';
import { List, PageHeader, Status, Time } from '../parts/basics.tsx';
import { StatementButton } from '../parts/statement.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { utc } from '../words.ts';

interface PastRun {
  due_at: string | null;
  started_at: string;
  ended_at: string | null;
  status: string;
  error_code: string | null;
  missed_from: string | null;
}

function Runs({ name }: { name: string }): ReactNode {
  const runs = useListing<PastRun>(`SHOW SCHEDULE HISTORY ${identifier(name)}`);
  return (
    <Loaded query={runs}>
      {(all) =>
        all.length === 0 ? (
          <p className="muted">It has not run yet.</p>
        ) : (
          <List headings={['Started', 'Status', 'Due', '#Took']}>
            {all.map((run, index) => (
              <tr key={index}>
                <td className="tight">{utc(run.started_at)}</td>
                <td>
                  <Status status={run.status} /> <span className="mono muted">{run.error_code}</span>
                </td>
                <td className="muted">
                  {run.due_at ? utc(run.due_at) : 'Run by hand'}
                  {run.missed_from && `, and all since ${utc(run.missed_from)}`}
                </td>
                <td className="number">
                  {run.ended_at
                    ? `${((Date.parse(run.ended_at) - Date.parse(run.started_at)) / 1000).toFixed(1)} s`
                    : '–'}
                </td>
              </tr>
            ))}
          </List>
        )
      }
    </Loaded>
  );
}

function ScheduleCard({ schedule }: { schedule: Schedule }): ReactNode {
  const { name, last_status: status, created_by: creator } = schedule;
  const [opened, setOpened] = useParameter('runs');
  const may = useRights();
  return (
    <article className="card padded item" aria-label={name}>
      <header className="row">
        <strong>{name}</strong>
        {status && <Status status={status} />}
        <span className="mono muted">{schedule.schedule}</span>
        <div className="row end">
          <button
            className="quiet"
            aria-expanded={opened === name}
            onClick={() => setOpened(opened === name ? '' : name)}
          >
            Past runs
          </button>
          {may('MODIFY') && <ScheduleForm schedule={schedule} />}
          <StatementButton
            label="Drop…"
            look="quiet"
            title={`Drop the schedule ${name}?`}
            verb="Drop"
            isDangerous
            sql={() => `DROP SCHEDULE ${identifier(name)}`}
          >
            <p>Its past runs are forgotten too. A run that is under way goes on to its end.</p>
          </StatementButton>
          <StatementButton
            label="Run now…"
            title={`Run ${name} now?`}
            verb="Run"
            sql={() => `RUN SCHEDULE ${identifier(name)}`}
          >
            <p>This is an extra run, which moves no due time. It goes on if you close this.</p>
          </StatementButton>
        </div>
      </header>
      <pre className="code">{schedule.sql}</pre>
      <small>
        Next run: {schedule.next_run ? utc(schedule.next_run) : 'never'} · Last run:{' '}
        {schedule.last_run ? <Time at={schedule.last_run} /> : 'never'}
        {creator && ` · Made by ${creator}`}
        {status === 'failed' && (
          <>
            {' '}
            · <Link href="/activity">Why it failed</Link>
          </>
        )}
      </small>
      {opened === name && <Runs name={name} />}
    </article>
  );
}

export function SchedulesPage(): ReactNode {
  const schedules = useListing<Schedule>('SHOW SCHEDULES');
  const mayCreate = useRights()('MODIFY');
  return (
    <>
      <PageHeader title="Schedules" about="SQL that runs at set times.">
        {mayCreate && <ScheduleForm />}
      </PageHeader>
      <Loaded query={schedules}>
        {(all) =>
          all.length > 0 ? (
            all.map((schedule) => <ScheduleCard key={schedule.name} schedule={schedule} />)
          ) : (
            <Empty icon={ClockIcon} title="You have no schedules">
              <p>
                {mayCreate
                  ? 'A schedule can trim old rows each hour, or take a snapshot each morning.'
                  : 'Making one takes MODIFY on a table or schema, which the owner can grant.'}
              </p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
