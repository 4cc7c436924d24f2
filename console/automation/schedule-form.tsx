import { PlusIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { identifier, literal } from '../../lib/base/quote.ts';
import { Field, type Fields, StatementButton } from '../parts/statement.tsx';
import { Takeover } from './takeover.tsx';

/** A row of SHOW SCHEDULES. */
export interface Schedule {
  name: string;
  schedule: string;
  next_run: string | null;
  last_run: string | null;
  last_status: string | null;
  created_by: string | null;
  sql: string;
}

function timingSql(field: Fields): string {
  const zone = field('kind') === 'CRON' && field('zone') ? ` AT TIME ZONE ${literal(field('zone'))}` : '';
  return `${field('kind')} ${literal(field('timing'))}${zone}`;
}

/** Makes a schedule, or replaces the one that is given. */
export function ScheduleForm({ schedule }: { schedule?: Schedule }): ReactNode {
  // No interval, pattern or zone holds a quote.
  const [kind = '', timing, , zone] = (schedule?.schedule ?? "EVERY '1 hour'").split("'");
  const create = schedule ? 'CREATE OR REPLACE' : 'CREATE';
  return (
    <StatementButton
      label={
        schedule ? (
          'Edit…'
        ) : (
          <>
            <PlusIcon /> New schedule
          </>
        )
      }
      look={schedule ? 'quiet' : 'primary'}
      title={schedule ? `Edit ${schedule.name}` : 'New schedule'}
      verb="Save"
      sql={(field) =>
        `${create} SCHEDULE ${identifier(schedule?.name ?? field('name'))} ${timingSql(field)}\nAS ${literal(field('script'))}`
      }
    >
      {(field) => (
        <>
          <Takeover creator={schedule?.created_by} />
          {!schedule && (
            <Field label="Name">
              <input name="name" required autoComplete="off" />
            </Field>
          )}
          <div className="row">
            <Field label="Runs">
              <select name="kind" defaultValue={kind.trim()}>
                <option value="EVERY">At an interval</option>
                <option value="CRON">By a cron pattern</option>
              </select>
            </Field>
            <Field label={field('kind') === 'CRON' ? 'Pattern, such as 0 6 * * *' : 'Interval'}>
              <input name="timing" required autoComplete="off" defaultValue={timing} />
            </Field>
            <div hidden={field('kind') !== 'CRON'}>
              <Field label="Time zone">
                <input name="zone" placeholder="UTC" size={14} defaultValue={zone} />
              </Field>
            </div>
          </div>
          <Field label="Statements">
            <textarea name="script" required rows={5} spellCheck={false} defaultValue={schedule?.sql} />
          </Field>
        </>
      )}
    </StatementButton>
  );
}
