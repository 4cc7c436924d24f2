// Tries a plan in a lake on the scratch disk, whose tables have the real ones' columns and no rows. The statements
// themselves then refuse whatever they would refuse in the real lake, before that has been changed.
import { rm } from 'node:fs/promises';
import { hasCode, messageOf, SiltError } from '../../base/errors.ts';
import { Catalog } from '../../catalog/catalog.ts';
import { Resolver } from '../../catalog/resolver.ts';
import { directLogStore } from '../../log/log-store.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { assertReadable } from '../../protocol/features.ts';
import { MAPPING_MODE } from '../../protocol/properties/properties.ts';
import { mapFields, type StructType } from '../../protocol/schema/schema.ts';
import { FolderStore } from '../../storage/folder/folder-store.ts';
import { storesIn } from '../../storage/lake-storage.ts';
import { transact, type WriteOptions } from '../../table/commit/transact.ts';
import { creation } from '../../table/schema/create.ts';
import { newDefinition, startingOver, succeeding } from '../../table/schema/definition.ts';
import { latestOf, mustExist } from '../../table/table.ts';
import type { TableDefinition } from '../print/stored.ts';
import { type CommandStatement, runCommand } from '../run.ts';
import { blaming } from './files.ts';
import { creationOf, type Step } from './kinds/kind.ts';
import { type Plan, type PlannedDefinition, titleOf } from './plan.ts';

export function runStep(resolver: Resolver, { run }: Step, options: WriteOptions): Promise<unknown> {
  return typeof run === 'function' ? run(resolver, options) : runCommand(run, resolver, options);
}

function emptyLake({ services, storage }: Resolver, folder: string): Resolver {
  const { runtime } = services;
  const stores = {
    ...storesIn(new FolderStore(folder, runtime), storage.elsewhere),
    sharingUrl: storage.sharingUrl,
  };
  const nothing = async (): Promise<void> => undefined;
  return new Resolver(new Catalog(stores, runtime), {
    ...services,
    logStore: directLogStore(runtime),
    automation: { ...services.automation, onScheduleCreated: nothing, onTestCreated: nothing },
    onCommit: () => undefined,
  });
}

/** An expectation such as `total > 0` could fail for the very lack of rows. */
function forNoRows(statement: CommandStatement): CommandStatement {
  if (statement.kind !== 'createDerived') return statement;
  const expectations = statement.derivation.expectations.map((one) => ({ ...one, action: 'count' as const }));
  return { ...statement, derivation: { ...statement.derivation, expectations } };
}

function isRefusal(error: unknown): boolean {
  return error instanceof SiltError && error.kind !== 'transient';
}

class Rehearsal {
  /** These are the tables that are altered in place, as they will be. */
  readonly altered = new Map<PlannedDefinition, Snapshot>();
  readonly #real: Resolver;
  readonly #empty: Resolver;
  readonly #plan: Plan;
  readonly #options: WriteOptions;
  readonly #byKey: Map<string, PlannedDefinition>;
  /** These keys have been made in the empty lake, or have failed to be. */
  readonly #made = new Set<string>();
  /** These could not be tried, and so neither can what needs them. */
  readonly #untried = new Set<string>();

  constructor(real: Resolver, folder: string, plan: Plan, options: WriteOptions) {
    this.#real = real;
    this.#empty = emptyLake(real, folder);
    this.#plan = plan;
    this.#options = options;
    this.#byKey = new Map(
      plan.definitions.filter(({ isRemoved }) => !isRemoved).map((one) => [one.key, one]),
    );
  }

  async run(): Promise<void> {
    const affected = new Set<string>();
    for (const one of this.#byKey.values()) {
      if (one.steps.length === 0 && !one.needs.all.some((key) => affected.has(key))) continue;
      affected.add(one.key);
      await this.#try(one).catch((error: unknown) => this.#onRefusal(one, error));
    }
  }

  #onRefusal(one: PlannedDefinition, error: unknown): void {
    this.#untried.add(one.key);
    // The empty tables have no history for a query to go back in.
    if (hasCode(error, 'version_not_found')) return;
    if (one.place !== undefined) blaming(`${one.place}: The ${titleOf(one)}`)(error);
    if (!isRefusal(error)) throw error;
    this.#plan.notes.push(`The ${titleOf(one)}, which the files do not name, will fail: ${messageOf(error)}`);
  }

  async #try(one: PlannedDefinition): Promise<void> {
    const { statement, held, steps } = one;
    const latest = held?.source?.latest;
    if (
      one.createSide ||
      statement.kind !== 'createTable' ||
      held?.statement.kind !== 'createTable' ||
      !latest
    )
      return this.#create(one);
    this.#made.add(one.key);
    await this.#copy(statement, latest, true);
    for (const step of steps) await runStep(this.#empty, step, this.#options);
    this.altered.set(one, (await this.#empty.readTable(statement.name)).latest);
  }

  async #create(one: PlannedDefinition): Promise<void> {
    const { kind, key, statement, needs } = one;
    this.#made.add(key);
    for (const needed of needs.all) await this.#provide(needed);
    if (needs.all.some((needed) => this.#untried.has(needed))) return void this.#untried.add(key);
    if (one.createSide) {
      await one.createSide(this.#empty, this.#options);
      return;
    }
    if (statement.kind !== 'registerTable') {
      await runStep(this.#empty, creationOf(kind, forNoRows(statement)), this.#options);
      return;
    }
    const table = await this.#real.resolve(
      { name: kind.nameOf(statement), location: statement.location },
      'read',
    );
    const latest = mustExist(table, await latestOf(table));
    assertReadable(table.name, latest);
    await this.#copy(statement, latest, false);
  }

  /** Makes a definition that the plan does not change, for one that needs it. */
  async #provide(key: string): Promise<void> {
    const one = this.#byKey.get(key);
    if (!one || this.#made.has(key)) return;
    this.#made.add(key);
    const latest = one.held?.source?.latest;
    const making = latest ? this.#copy(one.statement as TableDefinition, latest, false) : this.#create(one);
    await making.catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      this.#untried.add(key);
    });
  }

  /** A table that is only read needs just its columns. One that is altered needs all of its definition. */
  async #copy({ name }: TableDefinition, real: Snapshot, isWhole: boolean): Promise<void> {
    const table = await this.#empty.resolve(name, 'create');
    const schema = mapFields(real.schema, (field) => ({ ...field, metadata: {} })) as StructType;
    const definition = isWhole
      ? succeeding(table, undefined, real)
      : newDefinition(table, undefined, { schema, configuration: { [MAPPING_MODE]: 'name' } });
    const actions = startingOver(undefined, isWhole ? [...real.domains.values()] : []);
    await transact(table, this.#options, (base, commit) =>
      table.engine.withSession(undefined, (session) =>
        commit(session, { ...creation(base, definition), actions }),
      ),
    );
  }
}

/** Throws what a step would throw. Gives each table that is altered in place as it will be. */
export async function rehearse(
  resolver: Resolver,
  plan: Plan,
  options: WriteOptions,
): Promise<Map<PlannedDefinition, Snapshot>> {
  const folder = resolver.services.engine.scratch.newPath();
  try {
    const rehearsal = new Rehearsal(resolver, folder, plan, options);
    await rehearsal.run();
    return rehearsal.altered;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
