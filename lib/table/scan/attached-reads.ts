// Carries what a user's SQL saw when it was bound, its small tables and its clock, to the tasks of a job.
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Relation } from '../../engine/types.ts';
import type { Job, Planning } from '../../jobs/job.ts';
import { savedRows, saveRows } from '../write/saved-rows.ts';

const CLOCK_TYPES = {
  now: 'TIMESTAMPTZ',
  get_current_timestamp: 'TIMESTAMPTZ',
  transaction_timestamp: 'TIMESTAMPTZ',
  current_localtimestamp: 'TIMESTAMP',
  current_date: 'DATE',
  today: 'DATE',
};

/** In a task, these functions give the time of the plan. */
export const PLANNED_CLOCKS = Object.keys(CLOCK_TYPES);

/** A table that the SQL names, as it was read. */
export interface Read extends Relation {
  /** Each part is quoted. */
  name: string[];
  /** A view over the others, which travels as its SQL. */
  isView?: boolean;
  /** Such a view is a macro, and its SQL is what follows the name in CREATE MACRO. */
  isMacro?: boolean;
}

export interface AttachedReads {
  reads?: Read[];
  /** What `now()` gave. */
  now: string;
}

export async function attachReads(
  session: Session,
  reads: readonly Read[],
  { attach }: Planning,
): Promise<AttachedReads> {
  const attached: Read[] = [];
  for (const read of reads) {
    const { name, columns, sql, isView, isMacro } = read;
    if (!isView) await saveRows(session, read, attach(`read-${attached.length}`));
    attached.push({ name, columns, isView, isMacro, sql: isView ? sql : '' });
  }
  const { now } = await session.row<{ now: string }>('SELECT now()::VARCHAR AS now');
  return { reads: attached, now };
}

/** Takes the locked `session` for its own, and gives it those tables and that clock. */
export async function restoreReads(
  session: Session,
  { plan, attachment }: Pick<Job<unknown, AttachedReads>, 'plan' | 'attachment'>,
): Promise<void> {
  const now = `${literal(plan.now)}::TIMESTAMPTZ`;
  const statements = Object.entries(CLOCK_TYPES).map(
    ([name, type]) => `CREATE MACRO ${identifier(name)}() AS ${now}::${type}`,
  );
  for (const [index, { name, columns, sql, isView, isMacro }] of (plan.reads ?? []).entries()) {
    if (name.length > 1) statements.push(`CREATE SCHEMA IF NOT EXISTS ${name[0]}`);
    statements.push(
      isMacro
        ? `CREATE MACRO ${name.join('.')}${sql}`
        : `CREATE VIEW ${name.join('.')} AS ${isView ? sql : savedRows(columns, await attachment(`read-${index}`))}`,
    );
  }
  await session.enterPrivateCatalog();
  await session.run(statements.join(';'));
}
