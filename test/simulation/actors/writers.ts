// Programs that write through the library and by SQL. Each write comes with what it means.
import { hasCode } from '../../../lib/base/errors.ts';
import type { Lake } from '../../../lib/lake/lake.ts';
import type { Rows } from '../../../lib/lake/table/rows-body.ts';
import type { Attempt, Write } from '../checker.ts';
import type { Row } from '../delta-reader.ts';
import { Violation } from '../history.ts';
import { Crash } from '../process.ts';
import { MINUTE } from '../scheduler.ts';
import type { World } from '../world.ts';

const MAX_RUNS = 6;

/** Answers with a version. */
type Send = (lake: Lake, options: { userName: string; idempotencyKey?: string }) => Promise<number>;

export interface Request extends Pick<Write, 'apply' | 'alter' | 'loads'> {
  what: string;
  send: Send;
  /** Whether an error is the right answer, faults or not. */
  expects?(error: unknown): boolean;
}

const tuples = (rows: Row[]) => rows.map((row) => `(${Object.values(row).join(', ')})`).join(', ');

/** As a program hands them to the library, or as the body that the HTTP API passes on. */
function inAnyForm({ random, scheduler }: World, rows: Record<string, number | string>[]): Rows {
  if (random.chance(0.7)) return rows;
  scheduler.count('request body');
  const lines = [Object.keys(rows[0]!).join(), ...rows.map((row) => Object.values(row).join())];
  return { content: Buffer.from(lines.join('\n')), extension: 'csv' };
}

export function statement(sql: string, apply: Write['apply'], expects?: Request['expects']): Request {
  const send: Send = async (lake, options) => Number((await lake.sql(sql, options)).rows[0]!.version);
  return { what: sql, send, apply, expects };
}

/** A caller with a key asks until it has an answer, and sometimes again. One without asks once. */
export async function perform(world: World, { what, send, expects, ...effect }: Request): Promise<void> {
  const { checker, random, scheduler } = world;
  const write: Write = { ...effect, name: `write${world.serial()}`, since: checker.history().newest.number };
  const idempotencyKey = random.chance(0.5) ? write.name : undefined;
  const ask = async (): Promise<boolean> => {
    const attempt: Attempt = { name: `${write.name}.${world.serial()}`, write };
    checker.attempts.set(attempt.name, attempt);
    const options = { userName: attempt.name, idempotencyKey };
    try {
      checker.acknowledged(
        attempt,
        await world.call(`${attempt.name} ${what}`, (lake) => send(lake, options)),
      );
      scheduler.count('write acknowledged');
      return true;
    } catch (error) {
      const isExpected = expects?.(error) ?? false;
      if (!isExpected) world.assertExcusable(what, error);
      const isUnknown = error instanceof Crash || hasCode(error, 'commit_unknown');
      scheduler.count(isUnknown ? 'write of unknown outcome' : 'write refused');
      if (!isUnknown) checker.refused(attempt);
      return isExpected;
    }
  };
  if (idempotencyKey === undefined) {
    await ask();
    return;
  }
  const insist = async (): Promise<void> => {
    while (!(await ask())) await scheduler.sleep(random.scale(100, 30 * MINUTE));
  };
  if (random.chance(0.4)) {
    scheduler.count('repeated key');
    world.spawn(write.name, random.scale(10, 600 * MINUTE), insist);
  }
  return insist();
}

export function append(world: World): Promise<void> {
  const added = world.newLoadedRows();
  const body = inAnyForm(world, added);
  return perform(world, {
    what: `append ${tuples(added)}`,
    send: async (lake, options) => (await lake.table('t').append(body, options)).version,
    apply: (rows) => rows,
    loads: added,
  });
}

export function appendMisfit(world: World): Promise<void> {
  const added = [...world.newRows(), { id: world.serial(), part: 0, n: 'many' }];
  return perform(world, {
    what: 'append a misfit',
    send: async (lake, options) => (await lake.table('t').append(added, options)).version,
    apply() {
      throw new Violation('A refused write is there: text went into a column of numbers.');
    },
    expects: (error) => hasCode(error, 'type_mismatch'),
  });
}

export function overwrite(world: World): Promise<void> {
  const added = [...world.newRows(), ...world.newRows()];
  const body = inAnyForm(world, added);
  return perform(world, {
    what: `overwrite ${tuples(added)}`,
    send: async (lake, options) => (await lake.table('t').overwrite(body, options)).version,
    apply: () => added,
  });
}

/** No two of these commute, so a lost update or a wrong order shows in the rows. */
export function updating(world: World): Request {
  const [rest, step] = [world.random.below(3), world.serial()];
  const sql = `UPDATE t SET n = (3 * n + ${step}) % 1009 WHERE id % 3 = ${rest}`;
  const apply = (rows: Row[]) =>
    rows.map((row) => (row.id! % 3 === rest ? { ...row, n: (3 * row.n! + step) % 1009 } : row));
  return statement(sql, apply);
}

export function deletion(world: World): Request {
  const rest = world.random.below(4);
  return statement(`DELETE FROM t WHERE n % 4 = ${rest}`, (rows) => rows.filter(({ n }) => n! % 4 !== rest));
}

export const update = (world: World) => perform(world, updating(world));

export const remove = (world: World) => perform(world, deletion(world));

/** Racing merges share their few keys, so each must see whether another has inserted one. */
export function merge(world: World): Promise<void> {
  const source = [-1 - world.random.below(2), -3 - world.random.below(2)].map((id) => ({
    id,
    part: 1,
    n: world.serial(),
  }));
  const sql = `MERGE INTO t USING (VALUES ${tuples(source)}) AS s(id, part, n) ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = (2 * t.n + s.n) % 1009 WHEN NOT MATCHED THEN INSERT (id, part, n) VALUES (s.id, s.part, s.n)`;
  const apply = (rows: Row[]) => [
    ...rows.map((row) => {
      const match = source.find(({ id }) => id === row.id);
      return match ? { ...row, n: (2 * row.n! + match.n) % 1009 } : row;
    }),
    ...source.filter(({ id }) => !rows.some((row) => row.id === id)),
  ];
  return perform(world, statement(sql, apply));
}

/** It shares its keys with the merges. */
export function upsert(world: World): Promise<void> {
  const row = { id: -1 - world.random.below(4), part: 1, n: world.serial() };
  const body = inAnyForm(world, [row]);
  return perform(world, {
    what: `upsert ${tuples([row])}`,
    send: async (lake, options) => (await lake.table('t').upsert(body, { ...options, key: 'id' })).version,
    // The columns that it lacks keep their values.
    apply: (rows) => [
      ...rows.filter(({ id }) => id !== row.id),
      { ...rows.find(({ id }) => id === row.id), ...row },
    ],
  });
}

/** It removes nothing, so only the rules about what it read keep it in order. */
export function insertSum(world: World): Promise<void> {
  const id = world.serial();
  const apply = (rows: Row[]) => [
    ...rows,
    { id, part: 0, n: rows.reduce((sum, { n }) => sum + n!, 0) % 1009 },
  ];
  return perform(
    world,
    statement(`INSERT INTO t (id, part, n) SELECT ${id}, 0, coalesce(sum(n), 0) % 1009 FROM t`, apply),
  );
}

/** Its statements must commit as one: as a script under a key, or else sent one by one. */
export function transaction(world: World): Promise<void> {
  const { random, scheduler } = world;
  const inserting = (): Request => {
    const added = world.newRows();
    return statement(`INSERT INTO t (id, part, n) VALUES ${tuples(added)}`, (rows) => [...rows, ...added]);
  };
  const steps = Array.from({ length: 1 + random.below(3) }, () =>
    random.pick([inserting, inserting, updating, deletion])(world),
  );
  // It must change a row, since a COMMIT with nothing to do names no version.
  steps.push(inserting());
  const script = ['BEGIN', ...steps.map(({ what }) => what), 'COMMIT'];
  const whole = statement(script.join('; '), (rows) => steps.reduce((all, { apply }) => apply(all), rows));
  const oneByOne: Send = async (lake, { userName }) => {
    scheduler.count('interactive transaction');
    const connection = lake.connect({ userName });
    // A client runs it again after a conflict. Few would ever commit otherwise, since the others write all the time.
    for (let runs = 1; ; runs++) {
      try {
        for (const sql of script.slice(0, -1)) await connection.sql(sql);
        return Number((await connection.sql('COMMIT')).rows[0]!.version);
      } catch (error) {
        if (!hasCode(error, 'serialization_failure') || runs === MAX_RUNS) throw error;
        scheduler.count('transaction run again');
        await connection.sql('ROLLBACK');
      }
    }
  };
  return perform(world, {
    ...whole,
    send: (lake, options) => (options.idempotencyKey ? whole.send : oneByOne)(lake, options),
    expects: (error) => hasCode(error, 'serialization_failure'),
  });
}

/** A recent version, which vacuum may be about to let go. */
function oldVersion({ checker, random }: World) {
  const history = checker.history();
  const version = random.pick(history.versions.slice(-5));
  const expects = (error: unknown) => hasCode(error, 'version_not_found') && version.number < history.horizon;
  return { ...version, expects };
}

export function restore(world: World): Promise<void> {
  const { number, rows, columns, expects } = oldVersion(world);
  const request = statement(`RESTORE TABLE t TO VERSION AS OF ${number}`, () => rows, expects);
  return perform(world, { ...request, alter: () => columns });
}

export function tag(world: World): Promise<void> {
  const { number, expects } = oldVersion(world);
  const name = `v${world.serial()}`;
  const request = statement(
    `ALTER TABLE t CREATE TAG ${name} AS OF VERSION ${number}`,
    (rows) => rows,
    expects,
  );
  // It changes no row, so the rows would not show its loss.
  const send: Send = async (lake, options) => {
    const version = await request.send(lake, options);
    const tagged = world.checker.history().versions[version]?.metaData.configuration[`silt.tag.${name}`];
    if (tagged?.startsWith(`${number}@`)) return version;
    throw new Violation(`An acknowledged write is not there: the tag ${name}.`);
  };
  return perform(world, { ...request, send });
}
