// Random transactions against a list of rows. Some are rolled back, and some die at a random request to the store.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hurriedRuntime, intercepted, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

type Row = [id: number, n: number];
interface Step {
  sql: string;
  apply(rows: Row[]): Row[];
}

const small = fc.nat(3);
const step: fc.Arbitrary<Step> = fc.oneof(
  fc.tuple(small, small).map(([a, b]): Step => ({
    sql: `INSERT INTO t VALUES (${a}, ${b}), (${a + 1}, ${b})`,
    apply: (rows) => [...rows, [a, b], [a + 1, b]],
  })),
  small.map((a): Step => ({
    sql: `UPDATE t SET n = (n + 1) % 4 WHERE id <= ${a}`,
    apply: (rows) => rows.map(([id, n]) => [id, id <= a ? (n + 1) % 4 : n]),
  })),
  small.map((a): Step => ({
    sql: `DELETE FROM t WHERE n = ${a}`,
    apply: (rows) => rows.filter(([, n]) => n !== a),
  })),
  small.map((a): Step => ({
    sql: `MERGE INTO t USING (SELECT ${a} AS id, 0 AS n) s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *`,
    apply: (rows) => (rows.some(([id]) => id === a) ? rows.filter(([id]) => id !== a) : [...rows, [a, 0]]),
  })),
  small.map((a): Step => ({
    sql: `INSERT OVERWRITE t FROM t WHERE id <> ${a}`,
    apply: (rows) => rows.filter(([id]) => id !== a),
  })),
);
const transaction = fc.record({
  steps: fc.array(step, { minLength: 2, maxLength: 4 }),
  end: fc.constantFrom('COMMIT', 'COMMIT', 'COMMIT', 'ROLLBACK'),
  diesAt: fc.option(fc.nat(45), { freq: 2 }),
});

const textOf = (rows: Row[]) => rows.map((row) => row.join(':')).toSorted();

test.each([false, true])(
  'a transaction is all there or not at all, and so is its feed, with vectors %s',
  async (vectors) => {
    const store = memoryStore();
    const { lake, column } = testLake({ store });
    await lake.sql(`CREATE TABLE t (id INT, n INT) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true',
    'delta.enableDeletionVectors' = '${vectors}', 'silt.maintain' = 'false')`);
    let requestsLeft = Infinity;
    const mortal = intercepted(store, async (_method, _key, carryOut) => {
      if (requestsLeft-- <= 0) throw new Error('The process has died.');
      return carryOut();
    });
    const writer = testLake({ store: mortal, runtime: hurriedRuntime(), hasCommitEvents: true }).lake;
    const pairs = (from: string) => column(`SELECT id || ':' || n FROM ${from} ORDER BY ALL`);
    let [model, deaths]: [Row[], number] = [[], 0];
    for (const [index, { steps, end, diesAt }] of fc
      .sample(transaction, { seed: 3 + Number(vectors), numRuns: 10 })
      .entries()) {
      const { version } = await lake.table('t').describe();
      const after = end === 'COMMIT' ? steps.reduce((rows, { apply }) => apply(rows), model) : model;
      const run = () =>
        writer.sql(['BEGIN', ...steps.map(({ sql }) => sql), end].join('; '), {
          idempotencyKey: `key ${index}`,
        });
      requestsLeft = diesAt ?? Infinity;
      await run().catch(() => deaths++);
      expect([textOf(model), textOf(after)]).toContainEqual(await pairs('t'));
      requestsLeft = Infinity;
      await run();
      expect(await pairs('t')).toEqual(textOf(after));
      expect((await lake.table('t').describe()).version).toBeLessThanOrEqual(version + 1);
      const changed = (types: string) =>
        pairs(`table_changes('t', ${version + 1}) WHERE _change_type IN (${types})`) as Promise<string[]>;
      expect([...textOf(model), ...(await changed("'insert', 'update_postimage'"))].toSorted()).toEqual(
        [...textOf(after), ...(await changed("'delete', 'update_preimage'"))].toSorted(),
      );
      model = after;
    }
    expect(deaths).toBeGreaterThan(0);
    expect(await lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
  },
);
