import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { outputOf } from '../support/cli.ts';
import { csvOf, until, workspace } from './workspace.ts';

const [WRITERS, VICTIMS, FILES, ROWS] = [8, 4, 24, 5000];
const TABLE = 'lake/tables/main/t';

/** Every file is in three of the sets. */
const filesOf = (writer: number) =>
  Array.from({ length: 9 }, (_, index) => `in/${(writer * 3 + index) % FILES}.csv`);

test.for([1, 2, 3])(
  'every row is there once after eight overlapping loads, some killed, and a rerun (seed %i)',
  async (seed, { signal }) => {
    const { begin, write, list, rows, silt } = workspace();
    for (let file = 0; file < FILES; file++) write({ [`in/${file}.csv`]: csvOf(file * ROWS, ROWS) });
    const load = (writer: number) => begin(['ingest', 't', ...filesOf(writer)]);
    const writers = Array.from({ length: WRITERS }, (_, writer) => load(writer));

    // Kills wait for signs of work, since a bare delay would mostly hit Node's start.
    const stages = [
      () => list(TABLE).includes('_silt'),
      () => list(TABLE).some((name) => name.includes('.parquet')),
      () => list(`${TABLE}/_delta_log`).length > 0,
      () => list(`${TABLE}/_delta_log`).length > 1,
    ];
    const [victims, delaysMs] = fc.sample(
      fc.tuple(
        fc.shuffledSubarray(writers, { minLength: VICTIMS, maxLength: VICTIMS }),
        fc.array(fc.nat(60), { minLength: VICTIMS, maxLength: VICTIMS }),
      ),
      { seed, numRuns: 1, unbiased: true },
    )[0]!;
    await Promise.all(
      victims.map(async ({ child, isRunning }, index) => {
        const hasBegun = () => list('scratch').some((name) => name.includes(`-${child.pid}.`));
        await until(() => !isRunning() || (hasBegun() && stages[index]!()), signal);
        await setTimeout(delaysMs[index]);
        child.kill('SIGKILL');
      }),
    );
    const ends = await Promise.all(writers.map(({ ended }) => ended));
    const survivors = ends.filter((end) => end.signal !== 'SIGKILL');
    expect(survivors.length).toBeLessThan(WRITERS);
    expect(survivors.filter(({ status }) => status !== 0)).toEqual([]);
    const partial = `SELECT _source_file FROM t GROUP BY ALL HAVING count(*) != ${ROWS}`;
    expect(await rows('sql', partial)).toEqual([]);

    await Promise.all(writers.map((_, writer) => outputOf(load(writer))));
    expect(await rows('sql', 'SELECT count(*) AS n, count(DISTINCT id) AS ids FROM t')).toEqual([
      { n: FILES * ROWS, ids: FILES * ROWS },
    ]);
    expect((await rows('loads', 't')).map(({ status }) => status)).toEqual(Array(FILES).fill('committed'));
    expect(await silt('check')).toMatchObject({ status: 0 });
    expect(list('scratch')).toEqual([]);
  },
);
