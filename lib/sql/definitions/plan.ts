// Works out the steps that make a lake match a folder of definitions. Nothing here changes the lake.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { divertedNote } from '../../ingest/routing/renamed.ts';
import { type AppliedDefinition, type AppliedFolder, appliedFolders, ownFolder } from './applied.ts';
import { blaming, type DefinitionFiles, parseFiles } from './files.ts';
import type { CommandStatement } from '../run.ts';
import {
  creationOf,
  type StoredDefinition,
  keyOf,
  type DefinitionKind,
  nounOf,
  type Step,
} from './kinds/kind.ts';
import { KINDS } from './kinds/kinds.ts';
import { inDependencyOrder, type Needed, needsOf } from './needs.ts';
import { type SideTable, sideTableOf } from './kinds/side-tables.ts';
import { hasKeptRows, KEPT_ROWS, TABLE } from './kinds/table-kind.ts';
import type { Variables } from './variables.ts';

export interface PlanOptions {
  /** The lake remembers under this name what the files have defined. */
  name: string;
  variables?: Variables;
  signal?: AbortSignal;
}

/** A definition of the files, of the lake, or of both. */
export interface PlannedDefinition {
  kind: DefinitionKind;
  key: string;
  /** This is what it will be: the files' statement, or else the lake's. */
  statement: CommandStatement;
  /** This is set if the files name it. */
  place?: string;
  held?: StoredDefinition;
  needs: Needed;
  steps: Step[];
  /** The files named it before, and do not today. */
  isRemoved?: boolean;
  /** Its one step only follows a change to what it reads. */
  follows?: boolean;
  /** It is a side table that the files read. This makes it from the table that it serves. */
  createSide?: SideTable['create'];
}

export interface Plan {
  /** These are all definitions, in the order in which their steps run. */
  definitions: PlannedDefinition[];
  notes: string[];
  /** This is what the lake remembers of the files, and what it is to remember. */
  earlier?: AppliedFolder;
  folder: AppliedFolder;
}

export function titleOf({ kind, statement }: Pick<PlannedDefinition, 'kind' | 'statement'>): string {
  return `${nounOf(kind, statement)} ${kind.nameOf(statement)}`;
}

function tableIdOf(held: StoredDefinition | undefined): string | undefined {
  return held?.source?.latest?.metadata.id;
}

export interface StoredDefinitions {
  held: Map<string, StoredDefinition & { kind: DefinitionKind }>;
  unreadable: Map<string, SiltError>;
}

export async function readDefinitions(resolver: Resolver): Promise<StoredDefinitions> {
  const found: StoredDefinitions = { held: new Map(), unreadable: new Map() };
  for (const kind of KINDS) {
    const all = await kind.read(resolver, (name, error) => {
      if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
      found.unreadable.set(`${kind.word} ${name}`, error);
    });
    for (const one of all) found.held.set(keyOf(kind, one.statement), { ...one, kind });
  }
  return found;
}

/** Refuses to make an empty table under the old name of one that was renamed. */
function assertNotRenamed(
  one: PlannedDefinition,
  before: AppliedDefinition | undefined,
  all: PlannedDefinition[],
): void {
  const renamed =
    before?.tableId && all.find(({ held, place }) => !place && tableIdOf(held) === before.tableId);
  if (!renamed) return;
  throw new SiltError(
    'invalid_name',
    `The ${titleOf(one)} has been renamed to ${renamed.kind.nameOf(renamed.statement)}. Give it that name in the files too, or rename it back.`,
  );
}

async function addOwnSteps(resolver: Resolver, plan: Plan, others: AppliedFolder[]): Promise<void> {
  const remade = new Set<string>();
  for (const one of plan.definitions) {
    const { kind, key, statement, place, held } = one;
    if (place === undefined) continue;
    const before = plan.earlier?.definitions[key];
    const sharers = others.filter(({ definitions }) => key in definitions);
    const isTheirs = (part: string): boolean =>
      sharers.some(({ definitions }) => definitions[key]?.parts?.includes(part));
    const isSameTable = (before?.tableId ?? tableIdOf(held)) === tableIdOf(held);
    const namedBefore = new Set(isSameTable ? before?.parts?.filter((part) => !isTheirs(part)) : []);
    const stepsOf = async (): Promise<Step[]> => {
      if (held && !remade.has(kind.ownerOf?.(held.statement) ?? ''))
        return kind.compare(held, statement, { resolver, namedBefore });
      assertNotRenamed(one, before, plan.definitions);
      return [creationOf(kind, statement)];
    };
    one.steps = await stepsOf().catch(blaming(place));
    if (one.steps[0]?.action === 'drop') remade.add(key);
    if (held && one.steps.length > 0 && sharers[0])
      plan.notes.push(
        `The ${titleOf(one)} is also defined by ${sharers[0].name}, whose next apply may change it back.`,
      );
  }
}

/** A materialized view follows all that it reads, and a streaming table only its streams. */
async function addFollowers(resolver: Resolver, plan: Plan): Promise<void> {
  const changed = new Map<string, PlannedDefinition>();
  for (const one of plan.definitions) {
    const { statement, needs, held, steps } = one;
    const causeAmong = (keys: string[]): PlannedDefinition | undefined =>
      keys.map((key) => changed.get(key)).find(Boolean);
    const cause = causeAmong(needs.all);
    if (steps.some(({ rebuildsReaders }) => rebuildsReaders)) changed.set(one.key, one);
    else if (cause && statement.kind !== 'createDerived') changed.set(one.key, cause);
    else if (cause && statement.kind === 'createDerived' && held?.source) {
      const followed = needs.streams.length > 0 ? causeAmong(needs.streams) : cause;
      const loses = followed && (await hasKeptRows(resolver, held.source));
      if (!followed || (loses && one.place === undefined)) {
        const fate = followed ? 'stops' : 'keeps its rows';
        plan.notes.push(
          `The ${titleOf(one)} ${fate} when the ${titleOf(followed ?? cause)} changes. REFRESH … FULL rebuilds it.`,
        );
        continue;
      }
      one.follows = steps.length === 0;
      changed.set(one.key, one);
      steps.push({
        action: 'rebuild',
        detail: `it follows the ${titleOf(followed)}`,
        loss: loses ? KEPT_ROWS : undefined,
        run: { kind: 'refresh', name: statement.name, isFull: loses === true },
      });
    }
  }
}

/** Puts each side table that the files read after the table that it serves, and has it made if it is not there. */
function addSideTables(all: PlannedDefinition[]): void {
  const needed = new Set(all.flatMap(({ place, needs }) => (place === undefined ? [] : needs.all)));
  for (const owner of all.filter(({ isRemoved }) => !isRemoved)) {
    const side = sideTableOf(owner.statement);
    const key = side && keyOf(TABLE, side.statement);
    if (!key || !needed.has(key)) continue;
    const { statement, create } = side;
    const needs = { all: [owner.key], streams: [] };
    const own = all.find((one) => one.key === key);
    if (own?.held?.isImplicit && own.place === undefined) Object.assign(own, { needs, createSide: create });
    if (own) continue;
    const step: Step = {
      action: 'create',
      detail: `for the rows that the ${titleOf(owner)} sets aside`,
      run: create,
    };
    all.push({ kind: TABLE, key, statement, needs, steps: [step], createSide: create });
  }
}

/** Tells of each new table whose landing folder a rename has given to another. */
async function addRouteNotes(resolver: Resolver, plan: Plan): Promise<void> {
  const created = plan.definitions.filter(
    ({ kind, statement, steps }) =>
      kind === TABLE && statement.kind !== 'createView' && steps.some(({ action }) => action === 'create'),
  );
  for (const one of created) {
    const note = await divertedNote(
      resolver,
      one.kind.nameOf(one.statement),
      one.statement.kind !== 'createDerived',
    );
    if (note) plan.notes.push(`The ${titleOf(one)} does not get its landing folder. ${note}`);
  }
}

function assertUnneeded(removed: PlannedDefinition, plan: Plan): void {
  for (const one of plan.definitions) {
    if (!one.needs.all.includes(removed.key)) continue;
    if (one.place === undefined) {
      plan.notes.push(`The ${titleOf(one)}, which the files do not name, needs the ${titleOf(removed)}.`);
      continue;
    }
    throw new SiltError(
      'invalid_sql',
      `${one.place}: The ${titleOf(one)} needs the ${titleOf(removed)}, which has been taken out of the files and so would be dropped. Put it back, or change what needs it.`,
    );
  }
}

export async function makePlan(
  resolver: Resolver,
  files: DefinitionFiles,
  options: PlanOptions,
): Promise<Plan> {
  const { name, variables = {}, signal } = options;
  if (Object.keys(files).length === 0)
    throw new SiltError(
      'not_found',
      `There is no .sql file in ${name}. Name the folder that holds the definitions.`,
    );
  const { declared, namingVariables } = await parseFiles(resolver, files, variables, signal);
  const [{ held, unreadable }, folders] = await Promise.all([
    readDefinitions(resolver),
    appliedFolders(resolver),
  ]);
  const folder: AppliedFolder = { name, variables: namingVariables, definitions: {} };
  for (const { key, kind, statement } of declared.values())
    folder.definitions[key] = { parts: kind.partsOf?.(statement), tableId: tableIdOf(held.get(key)) };
  const earlier = ownFolder(folders, folder);
  const others = folders.filter((other) => other !== earlier);
  for (const [key, error] of unreadable) if (declared.has(key) || earlier?.definitions[key]) throw error;

  const notes: string[] = [];
  const all: PlannedDefinition[] = [];
  for (const key of new Set([...declared.keys(), ...held.keys()])) {
    const [own, wanted, before] = [held.get(key), declared.get(key), earlier?.definitions[key]];
    const { kind, statement } = present(wanted ?? own);
    const needs = await needsOf(resolver, kind, statement).catch((error: unknown) => {
      if (wanted) return blaming(wanted.place)(error);
      if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
      return { all: [], streams: [] };
    });
    const wasOurs =
      !wanted &&
      !own?.isImplicit &&
      before !== undefined &&
      (before.tableId ?? tableIdOf(own)) === tableIdOf(own);
    const sharer = others.find(({ definitions }) => key in definitions);
    if (wasOurs && sharer)
      notes.push(`The ${titleOf({ kind, statement })} stays, since ${sharer.name} defines it too.`);
    all.push({
      kind,
      key,
      statement,
      place: wanted?.place,
      held: own,
      needs,
      steps: [],
      isRemoved: wasOurs && !sharer,
    });
  }
  addSideTables(all);
  const plan: Plan = {
    definitions: inDependencyOrder(all.filter(({ isRemoved }) => !isRemoved)),
    notes,
    earlier,
    folder,
  };
  const removed = inDependencyOrder(all.filter(({ isRemoved }) => isRemoved)).toReversed();
  // Files that share nothing with the last ones are more likely the wrong files than a clean sweep.
  const isSweep = !Object.keys(earlier?.definitions ?? {}).some((key) => declared.has(key));
  for (const one of removed) {
    assertUnneeded(one, plan);
    const { run, loss = isSweep ? 'its definition' : undefined } = one.kind.drop(one.statement);
    one.steps = [{ action: 'drop', detail: 'the files do not name it any more', run, loss }];
  }
  await addOwnSteps(resolver, plan, others);
  await addFollowers(resolver, plan);
  await addRouteNotes(resolver, plan);
  plan.definitions = [
    ...removed.filter(({ kind }) => kind.isDroppedFirst),
    ...plan.definitions,
    ...removed.filter(({ kind }) => !kind.isDroppedFirst),
  ];
  return plan;
}
