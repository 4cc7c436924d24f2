// A job outlasts its request, so its user's rights are checked again for its tasks, its commit and its result.
import type { Resolver } from '../../catalog/resolver.ts';
import { isQueryJob, type JobRecord, type Stage } from '../../jobs/records.ts';
import { QUERY } from '../../query/split/query-job.ts';
import { onlyReading } from '../script.ts';
import { mustExist } from '../../table/table.ts';
import type { JobAnswer } from '../jobs/job-requests.ts';

export async function assertStageAllowed(
  owner: Resolver,
  { id, user }: Pick<JobRecord, 'id' | 'user'>,
  stage: Stage,
): Promise<void> {
  if (isQueryJob({ id }) && stage.kind !== QUERY.name) throw onlyReading();
  // A rename has been decided by the time that it copies files, and can only be finished.
  if (!user || stage.kind === 'rename') return;
  const resolver = owner.forRequest({}).actingAs(user);
  for (const [role, { name }] of Object.entries(stage.tables)) {
    const access = stage.access ? stage.access[role] : role === 'table' ? 'write' : 'read';
    if (!access) continue;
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
