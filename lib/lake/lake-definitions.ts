// The lake as code: plans, applies and dumps a folder of definitions.
import { realpath } from 'node:fs/promises';
import { readSqlFolder, writeSqlFolder } from '../base/sql-folder.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { ApplyOptions, PlannedChange, PlanResult } from '../sql/definitions/apply.ts';
import type { Dump } from '../sql/definitions/dump.ts';
import type { DefinitionFiles } from '../sql/definitions/files.ts';
import type { LakePipelines } from './lake-pipelines.ts';
import { inParallel } from '../base/concurrency.ts';
import { ignoring } from '../base/errors.ts';
import { ranHere } from '../jobs/job.ts';
import { runCommand } from '../sql/run.ts';

export interface DefinitionOptions extends Partial<ApplyOptions> {
  userName?: string;
  /** False shows no new user's token, for an apply whose answer goes into a log. */
  showsTokens?: boolean;
}

async function filesOf(
  source: string | DefinitionFiles,
  { name }: DefinitionOptions,
): Promise<{ files: DefinitionFiles; name: string }> {
  if (typeof source !== 'string') return { files: source, name: name ?? 'default' };
  return { files: readSqlFolder(source), name: name ?? (await realpath(source)) };
}

export class LakeDefinitions {
  readonly #resolver: Resolver;
  readonly #pipelines: LakePipelines;

  constructor(resolver: Resolver, pipelines: LakePipelines) {
    this.#resolver = resolver;
    this.#pipelines = pipelines;
  }

  /** Says what `apply` would do. `source` is a folder of `.sql` files, or the text of each by its path. */
  async plan(source: string | DefinitionFiles, options: DefinitionOptions = {}): Promise<PlanResult> {
    const { planFiles } = await import('../sql/definitions/apply.ts');
    const { files, name } = await filesOf(source, options);
    return planFiles(this.#resolver.forRequest(options), files, { ...options, name });
  }

  /** Does what `plan` does, and also refuses a loss that `apply` would refuse. */
  async check(source: string | DefinitionFiles, options: DefinitionOptions = {}): Promise<PlanResult> {
    const { assertNoLoss } = await import('../sql/definitions/apply.ts');
    const plan = await this.plan(source, options);
    if (!options.allowLoss) assertNoLoss(plan.changes);
    return plan;
  }

  /** Makes the lake match the files, and says what it did. After a failure or a crash, calling it again goes on. */
  async apply(source: string | DefinitionFiles, options: DefinitionOptions = {}): Promise<PlanResult> {
    const { applyFiles } = await import('../sql/definitions/apply.ts');
    const { files, name } = await filesOf(source, options);
    const result = await this.#pipelines.heldBack(() =>
      applyFiles(this.#resolver.forRequest(options), files, { ...options, name }),
    );
    return options.showsTokens === false ? result : this.withTokens(result);
  }

  /** @internal Gives a token to each user whom an apply has made. A job stores its result, so that holds none. */
  async withTokens({ changes, notes }: PlanResult): Promise<PlanResult> {
    const withToken = async (change: PlannedChange): Promise<PlannedChange> => {
      if (change.kind !== 'user' || change.action !== 'create') return change;
      const rotating = runCommand({ kind: 'rotateUserToken', user: change.name }, this.#resolver, {});
      // A user who signs in through IAM has none.
      const answer = await rotating.catch(ignoring('invalid_argument'));
      return answer ? { ...change, token: (ranHere(answer).rows[0] as { token: string }).token } : change;
    };
    return { changes: await inParallel(changes, withToken, 1), notes };
  }

  /** Gives the lake's definitions as files. With `folder`, which must hold no `.sql` file yet, it also writes them. */
  async dump(folder?: string, options: Pick<DefinitionOptions, 'userName'> = {}): Promise<Dump> {
    const { dumpFiles } = await import('../sql/definitions/dump.ts');
    const dump = await dumpFiles(this.#resolver.forRequest(options));
    if (folder !== undefined) writeSqlFolder(folder, dump.files);
    return dump;
  }
}
