// Describes a plan, and carries it out.
import { isDeepStrictEqual } from 'node:util';
import { present } from '../../base/collections.ts';
import { cancelled, messageOf, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { WriteOptions } from '../../table/commit/transact.ts';
import { describeDetail } from '../../table/describe.ts';
import { live } from '../../table/table.ts';
import { type AppliedFolder, recordFolder } from './applied.ts';
import { checkRows } from './check-rows.ts';
import { blaming, type DefinitionFiles } from './files.ts';
import { nounOf, type Step } from './kinds/kind.ts';
import { makePlan, type Plan, type PlannedDefinition, type PlanOptions, titleOf } from './plan.ts';
import { rehearse, runStep } from './rehearsal.ts';

export interface PlannedChange {
  action: Step['action'];
  /** This is a word such as `table`, `materialized view` or `route`. */
  kind: string;
  name: string;
  detail: string | null;
  /** This says what it loses. Such a change is made only with `allowLoss`. */
  loss: string | null;
  /** These are the size of the table that it rebuilds, drops or takes a column from. */
  rows: number | null;
  bytes: number | null;
  /** This is the size of the tables that a derived table is filled from, as far as they exist yet. */
  sourceBytes: number | null;
  /** An apply that makes a user shows the token here, once. */
  token?: string;
}

export interface PlanResult {
  changes: PlannedChange[];
  /** These tell of what is left alone, but may need a look. */
  notes: string[];
}

export interface ApplyOptions extends PlanOptions {
  /** Lets it drop tables and columns. */
  allowLoss?: boolean;
  /** This is told of each change before it is made. */
  onChange?: (change: PlannedChange) => void;
}

type Size = Pick<PlannedChange, 'rows' | 'bytes'>;

async function describeSteps({ definitions }: Plan): Promise<Map<Step, PlannedChange>> {
  const byKey = new Map(definitions.map((one) => [one.key, one]));
  const sizes = new Map<PlannedDefinition, Size>();
  const sizeOf = async (one: PlannedDefinition): Promise<Size> => {
    const { table, latest } = one.held?.source ?? {};
    if (table && latest && !sizes.has(one)) {
      const { numRecords, sizeInBytes } = present((await describeDetail(table, latest)).rows[0]);
      sizes.set(one, { rows: numRecords, bytes: sizeInBytes });
    }
    return sizes.get(one) ?? { rows: null, bytes: null };
  };
  const sourceBytesOf = async (one: PlannedDefinition): Promise<number> => {
    const reached = new Set([one]);
    let bytes = 0;
    for (const next of reached) {
      if (next !== one && next.held?.source?.latest) bytes += (await sizeOf(next)).bytes ?? 0;
      else for (const needed of next.needs.all.flatMap((key) => byKey.get(key) ?? [])) reached.add(needed);
    }
    return bytes;
  };
  const changes = new Map<Step, PlannedChange>();
  for (const one of definitions) {
    for (const step of one.steps) {
      const { action, detail = null, loss = null } = step;
      const isFilled =
        one.statement.kind === 'createDerived' && (action === 'create' || action === 'rebuild');
      changes.set(step, {
        action,
        kind: nounOf(one.kind, action === 'drop' && one.held ? one.held.statement : one.statement),
        name: one.kind.nameOf(one.statement),
        detail,
        loss,
        ...(action === 'rebuild' || loss ? await sizeOf(one) : { rows: null, bytes: null }),
        sourceBytes: isFilled ? await sourceBytesOf(one) : null,
      });
    }
  }
  return changes;
}

export async function planFiles(
  resolver: Resolver,
  files: DefinitionFiles,
  options: PlanOptions,
): Promise<PlanResult> {
  const plan = await makePlan(resolver, files, options);
  await rehearse(resolver, plan, { signal: options.signal });
  return { changes: [...(await describeSteps(plan)).values()], notes: plan.notes };
}

export function assertNoLoss(changes: PlannedChange[]): void {
  const losses = changes
    .filter(({ loss }) => loss)
    .map(({ kind, name, loss }) => `the ${kind} ${name} would lose ${loss}`);
  if (losses.length === 0) return;
  throw new SiltError(
    'would_lose_data',
    `Nothing was changed: ${losses.join('; ')}. If you mean that, add --allow-loss. To rename a table or column, run ALTER TABLE … RENAME first. If these files are not those that were last applied under their name, give them another with --name.`,
  );
}

/** Until an apply has ended, the lake may have anything that either the old files or the new ones name. */
function unfinished({ earlier, folder }: Plan): AppliedFolder {
  const definitions = { ...earlier?.definitions };
  for (const [key, { parts = [], tableId }] of Object.entries(folder.definitions)) {
    const before = (definitions[key]?.tableId ?? tableId) === tableId ? definitions[key]?.parts : [];
    definitions[key] = { parts: [...new Set([...(before ?? []), ...parts])], tableId };
  }
  return { ...folder, definitions, isUnfinished: true };
}

async function finished(resolver: Resolver, { definitions, folder }: Plan): Promise<AppliedFolder> {
  const recorded = { ...folder.definitions };
  for (const { key, statement, steps, createSide } of definitions) {
    // The files do not name a side table, so it is not theirs to remove.
    if (createSide) continue;
    if (!(statement.kind === 'createTable' || statement.kind === 'createDerived')) continue;
    if (steps.some(({ action }) => action === 'create'))
      recorded[key] = {
        ...recorded[key],
        tableId: live((await resolver.read(statement.name)).latest)?.metadata.id,
      };
  }
  return { ...folder, definitions: recorded };
}

async function runSteps(
  resolver: Resolver,
  plan: Plan,
  onStep: (step: Step) => void,
  options: WriteOptions,
): Promise<void> {
  for (const one of plan.definitions) {
    const { statement, place, steps } = one;
    // A crash may have come between a table's rebuild and those of the tables that follow it.
    const mayBeBehind =
      plan.earlier?.isUnfinished && steps.length === 0 && statement.kind === 'createDerived';
    const due: Step[] = mayBeBehind
      ? [{ action: 'rebuild', run: { kind: 'refresh', name: statement.name, isFull: false } }]
      : steps;
    for (const step of due) {
      if (options.signal?.aborted) throw cancelled();
      if (!mayBeBehind) onStep(step);
      await runStep(resolver, step, options).catch((cause: unknown) => {
        if (!(cause instanceof SiltError) || cause.code === 'cancelled') throw cause;
        if (mayBeBehind || (place === undefined && one.follows))
          return plan.notes.push(`The ${titleOf(one)} was not refreshed: ${messageOf(cause)}`);
        const message = `The apply stopped at the ${titleOf(one)}${place ? ` (${place})` : ''}: ${cause.message} The changes before it were made; apply again to go on.`;
        throw new SiltError(cause.code, message, { cause });
      });
    }
  }
}

export async function applyFiles(
  resolver: Resolver,
  files: DefinitionFiles,
  options: ApplyOptions,
): Promise<PlanResult> {
  const { signal, allowLoss, onChange } = options;
  const writing = { signal, userName: resolver.userName };
  const plan = await makePlan(resolver, files, options);
  const altered = await rehearse(resolver, plan, writing);
  const changes = await describeSteps(plan);
  if (!allowLoss) assertNoLoss([...changes.values()]);
  for (const [one, next] of altered) {
    const { table, latest } = present(one.held?.source);
    await checkRows(table, present(latest), next, one.steps, signal).catch(blaming(present(one.place)));
  }
  if (changes.size > 0) await recordFolder(resolver, unfinished(plan), plan.earlier);
  await runSteps(resolver, plan, (step) => onChange?.(present(changes.get(step))), writing);
  const folder = await finished(resolver, plan);
  if (changes.size > 0 || !isDeepStrictEqual(JSON.parse(JSON.stringify(folder)), plan.earlier))
    await recordFolder(resolver, folder, plan.earlier);
  return { changes: [...changes.values()], notes: plan.notes };
}
