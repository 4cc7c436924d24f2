// The lake as code: plans, applies and dumps a folder of definitions.
import { realpath } from 'node:fs/promises';
import { readSqlFolder, writeSqlFolder } from '../base/sql-folder.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { ApplyOptions, PlanResult } from '../sql/definitions/apply.ts';
import type { Dump } from '../sql/definitions/dump.ts';
import type { DefinitionFiles } from '../sql/definitions/files.ts';
import type { LakePipelines } from './lake-pipelines.ts';

export interface DefinitionOptions extends Partial<ApplyOptions> {
  userName?: string;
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
    return this.#pipelines.heldBack(() =>
      applyFiles(this.#resolver.forRequest(options), files, { ...options, name }),
    );
  }

  /** Gives the lake's definitions as files. With `folder`, which must hold no `.sql` file yet, it also writes them. */
  async dump(folder?: string, options: Pick<DefinitionOptions, 'userName'> = {}): Promise<Dump> {
    const { dumpFiles } = await import('../sql/definitions/dump.ts');
    const dump = await dumpFiles(this.#resolver.forRequest(options));
    if (folder !== undefined) writeSqlFolder(folder, dump.files);
    return dump;
  }
}
