// Several machines tick a schedule whose script changes the table twice. Its commits show which run made them.
import { createHash } from 'node:crypto';
import type { Lake } from '../../../lib/lake/lake.ts';
import type { Row } from '../delta-reader.ts';
import { type Version, Violation } from '../history.ts';
import { HOUR, MINUTE, SECOND } from '../scheduler.ts';
import type { World } from '../world.ts';
import { attempt } from './calls.ts';

const USER = 'scheduler';
/** No other writer has this id. */
const ID = -10;

const STATEMENTS = [
  {
    sql: `INSERT INTO t (id, part, n) VALUES (${ID}, 0, 1)`,
    apply: (rows: Row[]) => [...rows, { id: ID, part: 0, n: 1 }],
  },
  {
    sql: `UPDATE t SET n = (2 * n + 1) % 1009 WHERE id = ${ID}`,
    apply: (rows: Row[]) => rows.map((row) => (row.id === ID ? { ...row, n: (2 * row.n! + 1) % 1009 } : row)),
  },
];

interface Run {
  id: string;
  dueMs: number;
}

/** A commit names the idempotency key of its statement, which is made of the run's id and the statement's place. */
const receiptOf = ({ id }: Run, place: number) =>
  `/requests/${createHash('sha256').update(`job ${id}\n${place}`).digest('hex')}`;

async function tickOnce(lake: Lake): Promise<void> {
  await lake.jobs.scheduler.tick((_, error) => {
    throw error;
  });
}

export class Schedule {
  readonly #world: World;
  readonly #everyMs: number;
  /** Every run that a job's record has named, whether or not it got to do anything. */
  readonly #opened = new Map<string, Run>();
  #firstDueMs = 0;
  #last: { run: Run; place: number } | undefined;

  constructor(world: World) {
    this.#world = world;
    // The shortest comes due while a run is under way.
    this.#everyMs = world.random.pick([SECOND, 10 * SECOND, HOUR]);
  }

  async create(): Promise<void> {
    const world = this.#world;
    world.checker.recurring.set(USER, (version, rows) => this.#apply(version, rows));
    world.checker.listeners.push((key, bytes) => {
      const { run: id, schedule } = key.includes('/jobs/records/')
        ? JSON.parse(bytes.toString())
        : ({} as any);
      if (schedule && !this.#opened.has(id)) this.#opened.set(id, { id, dueMs: schedule.dueMs });
    });
    const script = STATEMENTS.map(({ sql }) => sql).join('; ');
    const sql = `CREATE SCHEDULE s EVERY '${this.#everyMs / SECOND} seconds' AS $$ ${script} $$`;
    const { rows } = await world.call(sql, (lake) => lake.sql(sql, { userName: USER }));
    this.#firstDueMs = new Date(rows[0]!.next_run as string).getTime();
  }

  async tick(): Promise<void> {
    const world = this.#world;
    const { random, scheduler } = world;
    await Promise.all(
      Array.from({ length: 2 + random.below(3) }, async () => {
        await scheduler.sleep(random.scale(1, 5 * SECOND));
        await attempt(world, 'tick', tickOnce);
      }),
    );
  }

  /** Whatever the faults have left, a later due time runs. */
  async checkGoesOn(drain: () => Promise<void>): Promise<void> {
    const world = this.#world;
    const sinceMs = world.scheduler.nowMs;
    await world.scheduler.sleep(this.#everyMs + 2 * world.settings.maxSkewMs + MINUTE);
    // The first tick may only take up a run whose starter died.
    for (let ticks = 0; ticks < 2; ticks++) {
      await world.call('tick', tickOnce);
      await drain();
      if (this.#last && this.#last.run.dueMs > sinceMs && this.#last.place === STATEMENTS.length - 1) return;
    }
    throw new Violation('Work did not finish: the schedule runs no more.');
  }

  #apply({ number, info }: Version, rows: Row[]): Row[] {
    const { scheduler, settings } = this.#world;
    const found = [...this.#opened.values()]
      .flatMap((run) => STATEMENTS.map((_, place) => ({ run, place })))
      .find(({ run, place }) => info.siltLoads?.some(({ file }) => file === receiptOf(run, place)));
    const wrong = (what: string) => new Violation(`A schedule ran wrongly: version ${number} ${what}.`);
    if (!found) throw wrong('belongs to no run');
    const { run, place } = found;
    const last = this.#last;
    if (
      run.dueMs > scheduler.nowMs + settings.maxSkewMs ||
      run.dueMs < this.#firstDueMs ||
      (run.dueMs - this.#firstDueMs) % this.#everyMs !== 0
    )
      throw wrong('is for a time that is not due');
    if (last && last.run !== run && last.run.dueMs === run.dueMs) throw wrong('runs a due time again');
    if (last && last.run.dueMs > run.dueMs) throw wrong('comes after a later run has begun');
    if (place !== (last?.run === run ? last.place + 1 : 0)) throw wrong('repeats or skips a statement');
    if (place === 0) scheduler.count('run of a schedule');
    this.#last = found;
    return STATEMENTS[place]!.apply(rows);
  }
}
