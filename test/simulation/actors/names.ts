// One name passes between a table, a view and a registered table, while warm machines read and write it.
// The calls come one or two at a time, so the few states that the name can be in are simply listed.
import { hasCode, SiltError } from '../../../lib/base/errors.ts';
import type { Lake } from '../../../lib/lake/lake.ts';
import { logKey, Violation } from '../history.ts';
import { Crash } from '../process.ts';
import { MINUTE } from '../scheduler.ts';
import type { World } from '../world.ts';
import { parquetOf } from './foreign.ts';

/** Two handovers in a row free the name and give it away, behind the back of the machines that wrote to it. */
const TURNS = ['write', 'write', 'hand over', 'hand over', 'write', 'hand over', 'hand over', 'write'];
/** Each holder of the name gives other rows, so one read tells which it is. */
const VIEW_ID = -1;
const OUTSIDE_ID = 0;
const MAX_STATES = 50;
/** No request arrives later than this after its sender gave up. */
const LATE_MS = 6 * MINUTE;

interface State {
  holder: 'nothing' | 'table' | 'view' | 'registered';
  ownIds: number[];
  outsideIds: number[];
  /** A writer that died holding a claim has its commit finished by the next writer, however much later. */
  unsettled: Step[];
}

interface Step {
  what: string;
  send(lake: Lake): Promise<unknown>;
  /** Undefined where the step must be refused. */
  apply(state: State): State | undefined;
}

type Outcome = 'done' | 'refused' | 'unknown';

const statement = (sql: string, apply: Step['apply']): Step => ({
  what: sql,
  send: (lake) => lake.sql(sql),
  apply,
});

function withRow(state: State, id: number): State | undefined {
  if (state.holder === 'table') return { ...state, ownIds: [...state.ownIds, id] };
  return state.holder === 'registered' ? { ...state, outsideIds: [...state.outsideIds, id] } : undefined;
}

function write(world: World, name: string): Step {
  const id = world.serial();
  if (world.random.chance(0.3))
    return statement(`INSERT INTO ${name} VALUES (${id})`, (state) => withRow(state, id));
  const options = { idempotencyKey: world.random.chance(0.5) ? `row${id}` : undefined };
  return {
    what: `append ${id} to ${name}`,
    send: (lake) => lake.table(name).append([{ id }], options),
    apply: (state) =>
      state.holder === 'nothing' ? { ...state, holder: 'table', ownIds: [id] } : withRow(state, id),
  };
}

/** What an owner does next to a name that `holder` has. */
function handOver(world: World, name: string, url: string, holder: State['holder']): Step {
  const create = (sql: string, next: State['holder']) =>
    statement(sql, (state) =>
      state.holder === 'nothing' ? { ...state, holder: next, ownIds: [] } : undefined,
    );
  const drop = (sql: string, from: State['holder'][]) =>
    statement(sql, (state) => (from.includes(state.holder) ? { ...state, holder: 'nothing' } : undefined));
  if (holder === 'view') return drop(`DROP VIEW ${name}`, ['view']);
  if (holder !== 'nothing') return drop(`DROP TABLE ${name}`, ['table', 'registered']);
  return world.random.pick([
    create(`CREATE TABLE ${name} (id BIGINT)`, 'table'),
    create(`CREATE VIEW ${name} AS SELECT ${VIEW_ID} AS id`, 'view'),
    create(`CREATE TABLE ${name} LOCATION '${url}'`, 'registered'),
  ]);
}

async function createOutsideTable({ cloud, scheduler }: World, folder: string): Promise<string> {
  const data = parquetOf([{ id: OUTSIDE_ID }], ['id']);
  const schema = { type: 'struct', fields: [{ name: 'id', type: 'long', nullable: true, metadata: {} }] };
  const path = 'part-0.parquet';
  const actions = [
    { protocol: { minReaderVersion: 1, minWriterVersion: 2 } },
    {
      metaData: {
        id: folder,
        format: { provider: 'parquet', options: {} },
        schemaString: JSON.stringify(schema),
        partitionColumns: [],
        configuration: {},
      },
    },
    {
      add: {
        path,
        partitionValues: {},
        size: data.length,
        modificationTime: scheduler.nowMs,
        dataChange: true,
      },
    },
  ];
  await cloud.bucket.put(`${folder}/${path}`, data);
  await cloud.bucket.put(
    `${folder}/${logKey(0)}`,
    Buffer.from(actions.map((action) => `${JSON.stringify(action)}\n`).join('')),
  );
  return cloud.bucket.url(folder);
}

async function outcomeOf(world: World, { what, send }: Step): Promise<Outcome> {
  try {
    await world.call(what, send);
    return 'done';
  } catch (error) {
    if (hasCode(error, 'table_exists', 'table_not_found', 'unsupported')) return 'refused';
    world.assertExcusable(what, error);
    await world.scheduler.sleep(LATE_MS);
    return 'unknown';
  }
}

function withLateSteps(state: State): State[] {
  const later = state.unsettled.flatMap(
    (step) => step.apply({ ...state, unsettled: state.unsettled.filter((other) => other !== step) }) ?? [],
  );
  return [state, ...later.flatMap(withLateSteps)];
}

/** Of two calls that race for the name, both may give way. */
function statesAfter(before: State[], step: Step, outcome: Outcome, isRace: boolean): State[] {
  const states = before.flatMap(withLateSteps);
  if (outcome === 'refused') return states.filter((state) => isRace || !step.apply(state));
  if (outcome === 'done') return states.flatMap((state) => step.apply(state) ?? []);
  return before.flatMap((state) => withLateSteps({ ...state, unsettled: [...state.unsettled, step] }));
}

function visible({ holder, ownIds, outsideIds }: State): string {
  if (holder === 'nothing') return holder;
  return { table: ownIds, view: [VIEW_ID], registered: outsideIds }[holder].toSorted((a, b) => a - b).join();
}

async function observe(world: World, name: string): Promise<string> {
  const sql = `SELECT id FROM ${name} ORDER BY id`;
  for (;;) {
    try {
      return (await world.call(sql, (lake) => lake.sql(sql))).rows.map(({ id }) => Number(id)).join();
    } catch (error) {
      if (hasCode(error, 'table_not_found')) return 'nothing';
      if (!(error instanceof Crash || error instanceof SiltError)) throw error;
      world.assertExcusable(sql, error);
      await world.scheduler.sleep(MINUTE);
    }
  }
}

export async function reuseName(world: World): Promise<void> {
  const { random, scheduler } = world;
  // In a schema of its own, since the checker follows every table of `main`.
  const name = `reused.u${world.serial()}`;
  const url = await createOutsideTable(world, `outside/${name}`);
  let states: State[] = [{ holder: 'nothing', ownIds: [], outsideIds: [OUTSIDE_ID], unsettled: [] }];
  for (const turn of TURNS) {
    const [writing, handing] = [write(world, name), handOver(world, name, url, states[0]!.holder)];
    const steps = random.chance(0.2) ? [writing, handing] : [turn === 'write' ? writing : handing];
    const outcomes = await Promise.all(steps.map((step) => outcomeOf(world, step)));
    const calls = steps.map((step, index) => ({ step, outcome: outcomes[index]! }));
    states = [calls, calls.toReversed()]
      .slice(0, calls.length)
      .flatMap((order) =>
        order.reduce(
          (before, { step, outcome }) => statesAfter(before, step, outcome, calls.length > 1),
          states,
        ),
      );
    // A read brings its machine up to date, so a handover is followed by one only where its outcome is open.
    if (states.length !== 1 || turn === 'write') {
      const seen = await observe(world, name);
      states = states.flatMap(withLateSteps);
      const expected = [...new Set(states.map(visible))];
      states = states.filter((state) => visible(state) === seen);
      if (states.length === 0)
        throw new Violation(
          `A name stands for the wrong thing: after ${calls.map(({ step, outcome }) => `${step.what} (${outcome})`).join(' and ')}, ${name} gives ${seen}, not ${expected.join(' or ') || 'such an answer'}.`,
        );
    }
    // The states multiply with each call whose outcome stays open.
    if (states.length > MAX_STATES) return;
    if (steps.includes(handing)) scheduler.count(`name passed to: ${states[0]!.holder}`);
  }
}
