import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sharedPlace } from '../support/renaming.ts';

const NAMES = ['a', 'b', 'c'];
const steps = fc.record({
  kind: fc.constantFrom('rename', 'rename', 'crash', 'crash', 'append', 'append', 'drop'),
  from: fc.nat(2),
  to: fc.nat(2),
  dieAt: fc.nat(45),
});

test('after random renames, crashes, appends and drops, each name has the rows and the first version of its table', async () => {
  const place = sharedPlace('a bucket with a lock');
  const [steady, dying] = [place.open(), place.mortal()];
  const model = new Map<string, { ids: number[]; first: number }>();
  const seen = new Set<string>();
  for (const [id, step] of fc.sample(steps, { seed: 3, numRuns: 40 }).entries()) {
    const [taken, free] = [[...model.keys()], NAMES.filter((name) => !model.has(name))];
    const [from, to] = [taken[step.from % taken.length], free[step.to % free.length]];
    if (!from || step.kind === 'append') {
      const name = NAMES[step.to]!;
      const { version } = await steady.lake.table(name).append([{ id }]);
      model.set(name, { first: version, ...model.get(name), ids: [...(model.get(name)?.ids ?? []), id] });
    } else if (!to || step.kind === 'drop') {
      await steady.lake.sql(`DROP TABLE ${from}`);
      model.delete(from);
    } else {
      dying.dieAt(step.kind === 'crash' ? step.dieAt : Number.POSITIVE_INFINITY);
      const failure = await dying.lake
        .sql(`ALTER TABLE ${from} RENAME TO ${to}`)
        .then(() => undefined, String);
      const hasDied = dying.hasDied();
      // The sweep's listing is enough to finish it.
      await steady.lake.jobs.maintainedTables();
      const isDone = (await steady.lake.tables()).rows.some(({ name }) => name === to);
      if (!hasDied) expect([failure, isDone]).toEqual([undefined, true]);
      if (isDone) model.set(to, model.get(from)!).delete(from);
      seen.add(`${hasDied} ${isDone}`);
    }
    expect((await steady.lake.tables()).rows.map(({ name }) => name)).toEqual([...model.keys()].toSorted());
    const name = [to, from].find((one) => model.has(one ?? ''));
    if (!name) continue;
    const { ids, first } = model.get(name)!;
    expect(await steady.column(`SELECT id FROM ${name} ORDER BY id`)).toEqual(ids);
    expect(await steady.column(`SELECT id FROM ${name} VERSION AS OF ${first}`)).toEqual(ids.slice(0, 1));
  }
  expect(seen).toEqual(new Set(['false true', 'true true', 'true false']));
  expect((await steady.lake.check()).flatMap(({ faults }) => faults)).toEqual([]);
});
