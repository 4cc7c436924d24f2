// A job outlasts its request, so its user's rights are checked again for its tasks, its commit and its result.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { isQueryJob, type JobRecord, type Stage } from '../../jobs/records.ts';
import { QUERY } from '../../query/split/query-job.ts';
import { onlyReading } from '../script.ts';
import { mustExist } from '../../table/table.ts';
import type { JobAnswer } from '../jobs/job-requests.ts';

/** The error names no source, since the job's user may not know of it. */
async function assertCreatorAllowed(owner: Resolver, { tables, access, readsAs }: Stage): Promise<void> {
  if (!readsAs) return;
  const creator = owner.forRequest({}).actingAs(readsAs);
  for (const [role, needed] of Object.entries(access ?? {}))
    if (!(await creator.may(present(tables[role]).name, needed)))
      throw new SiltError(
        'access_denied',
        `${present(tables.table).name} is filled with the rights of ${readsAs.name}, who has lost one that it needs. The lake's owner can GRANT it again, or CREATE OR REPLACE the table.`,
      );
}

export async function assertStageAllowed(
  owner: Resolver,
  { id, user }: Pick<JobRecord, 'id' | 'user'>,
  stage: Stage,
): Promise<void> {
  if (isQueryJob({ id }) && stage.kind !== QUERY.name) throw onlyReading();
  await assertCreatorAllowed(owner, stage);
  // A rename has been decided by the time that it copies files, and can only be finished.
  if (!user || stage.kind === 'rename') return;
  const resolver = owner.forRequest({}).actingAs(user);
  for (const [role, { name }] of Object.entries(stage.tables)) {
    const access = stage.access ? stage.access[role] : role === 'table' ? 'write' : 'read';
    if (!access || (stage.readsAs && access === 'read')) continue;
    const table = await resolver.resolve(name, access);
    if (table.isHidden) mustExist(table, undefined);
  }
}

export async function mayReadResult(resolver: Resolver, { result }: JobRecord): Promise<boolean> {
  const answer = result as JobAnswer | undefined;
  if (!resolver.user || !answer || !('rows' in answer)) return true;
  const held = new Set((await resolver.rights())?.held);
  return (answer.rows.grants ?? []).every((grant) => held.has(grant));
}
