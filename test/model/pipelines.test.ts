// Derived tables under random changes, with refreshes that race, repeat and die.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { intercepted, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const SEED = Number(process.env.SILT_SEED ?? 8);
const TURNS = Number(process.env.SILT_TURNS ?? 5);
const NEWEST = 'QUALIFY row_number() OVER (PARTITION BY id ORDER BY seq DESC, n = 0 DESC) = 1';
const EVENTS = 'SELECT DISTINCT ON (id, seq) * FROM b ORDER BY id, seq, n = 0 DESC, n DESC, kind DESC';
const CHANGES = 'AS CHANGES FROM STREAM(b) KEYS (id) SEQUENCE BY seq APPLY AS DELETE WHEN n = 0';
/** Each event, with a null kind taken from the key's last event that has one and has no delete after it. */
const FILLED = `SELECT id, seq, n, (SELECT arg_max(kind, seq) FROM (${EVENTS}) AS o WHERE o.id IS NOT DISTINCT FROM e.id AND o.seq <= e.seq
  AND o.seq > (SELECT coalesce(max(seq), -1) FROM b AS x WHERE x.id IS NOT DISTINCT FROM e.id AND x.n = 0 AND x.seq <= e.seq)) AS kind FROM (${EVENTS}) AS e`;
/** The events that start a row, or are deletes, where only `kind` is tracked. */
const STARTS = `SELECT id, seq AS __START_AT, lead(seq) OVER (PARTITION BY id ORDER BY seq) AS __END_AT FROM (FROM (${EVENTS}) WINDOW w AS (PARTITION BY id ORDER BY seq)
  QUALIFY n = 0 OR coalesce(lag(n) OVER w, 0) = 0 OR kind IS DISTINCT FROM lag(kind) OVER w)`;
const SUMS = 'count(*) AS c, count(rate) AS rated, sum(n * rate) AS total, avg(nullif(n, 1)) AS mean';
const VIEWS = {
  joined: `SELECT rate, ${SUMS} FROM b JOIN d USING (kind) GROUP BY rate`,
  outer_joined: `SELECT id, ${SUMS} FROM b LEFT JOIN d ON d.kind = b.kind GROUP BY id`,
  // Whatever is added to 1e20 is lost in it, and nothing takes a NaN out again.
  floats: "SELECT id, sum([0.5, 1, 1e20, 'NaN'::DOUBLE][n + 1]) AS total FROM b GROUP BY id",
};
const GOLD =
  'SELECT kind, count(*) AS c, sum(n) AS total, round(avg(n), 9) AS mean, min(seq) AS low, max(id) AS high FROM';

/** Each table's statement, and the query that it must equal. */
const TABLES: Record<string, [create: string | undefined, query: string]> = {
  silver: [
    'STREAMING TABLE silver (CONSTRAINT small EXPECT (n < 3) ON VIOLATION DROP ROW) AS FROM STREAM(b) WHERE id <> 1',
    'FROM b WHERE id <> 1 AND n < 3',
  ],
  gold: [
    `MATERIALIZED VIEW gold AS ${GOLD} silver GROUP BY kind`,
    `${GOLD} b WHERE id <> 1 AND n < 3 GROUP BY kind`,
  ],
  latest: [`STREAMING TABLE latest ${CHANGES}`, `FROM (FROM (${EVENTS}) ${NEWEST}) WHERE n <> 0`],
  spans: [
    `STREAMING TABLE spans ${CHANGES} STORED AS SCD TYPE 2`,
    `FROM (SELECT *, seq AS __START_AT, lead(seq) OVER (PARTITION BY id ORDER BY seq) AS __END_AT FROM (${EVENTS})) WHERE n <> 0`,
  ],
  filled: [
    `STREAMING TABLE filled ${CHANGES} IGNORE NULL UPDATES`,
    `FROM (FROM (${FILLED}) ${NEWEST}) WHERE n <> 0`,
  ],
  tracked: [
    `STREAMING TABLE tracked ${CHANGES} STORED AS SCD TYPE 2 TRACK HISTORY ON kind`,
    `FROM (SELECT e.*, __START_AT, __END_AT FROM (${STARTS}) AS s JOIN (${EVENTS}) AS e ON e.id IS NOT DISTINCT FROM s.id AND seq < coalesce(__END_AT, 99)
      QUALIFY row_number() OVER (PARTITION BY e.id, __START_AT ORDER BY seq DESC) = 1) WHERE n <> 0`,
  ],
  '(SELECT id, seq, n, kind FROM priced)': [
    `STREAMING TABLE priced (CONSTRAINT small EXPECT (n < 3) ON VIOLATION DROP ROW)
      AS SELECT b.*, rate, uuid()::STRING AS tag FROM STREAM(b) LEFT JOIN d USING (kind)`,
    'FROM b WHERE n < 3',
  ],
  '(SELECT id, seq, n, kind FROM priced_dropped)': [undefined, 'FROM b WHERE n >= 3'],
  ...Object.fromEntries(
    Object.entries(VIEWS).map(([name, query]) => [name, [`MATERIALIZED VIEW ${name} AS ${query}`, query]]),
  ),
  '(SELECT id, seq, n, kind FROM silver_dropped)': [undefined, 'FROM b WHERE id <> 1 AND n >= 3'],
};

const row = fc
  .tuple(fc.option(fc.nat(4)), fc.nat(9), fc.nat(3), fc.constantFrom("'a'", "'b'", 'NULL'))
  .map((cells) => `(${cells.map(String).join()})`);
const change = fc.oneof(
  {
    weight: 5,
    arbitrary: fc
      .array(row, { minLength: 2, maxLength: 5 })
      .map((rows) => `INSERT INTO b VALUES ${rows.join()}`),
  },
  { weight: 2, arbitrary: fc.nat(3).map((n) => `DELETE FROM b WHERE n = ${n}`) },
  { weight: 2, arbitrary: fc.nat(4).map((id) => `UPDATE b SET n = 3 - n WHERE id = ${id}`) },
  {
    weight: 2,
    arbitrary: fc.constantFrom(
      'UPDATE d SET rate = rate + 1',
      "UPDATE d SET rate = NULL WHERE kind = 'a'; DELETE FROM b WHERE seq % 3 = 0",
      "UPDATE d SET kind = translate(kind, 'abc', 'bca')",
    ),
  },
  {
    weight: 2,
    arbitrary: fc.constantFrom(
      'OPTIMIZE b',
      'INSERT INTO b FROM b WHERE id = 2',
      'RESTORE b TO VERSION AS OF 1',
    ),
  },
);
/** A change, and after how many writes the refresh that it sets off dies. */
const turn = fc.tuple(change, fc.nat(14), fc.boolean());

/** Each run has some of the tables, to keep it short. */
const RUNS = [['silver', 'gold', 'priced'], ['latest', 'spans'], ['filled', 'tracked'], Object.keys(VIEWS)];

test.each([...RUNS.keys()])('each equals its query from scratch, run %i', async (run) => {
  const names = RUNS[run]!;
  const tables = Object.entries(TABLES).filter(([from]) =>
    names.includes(/(\w+?)(_dropped)?\)?$/.exec(from)![1]!),
  );
  const store = memoryStore();
  const setup = { hasCommitEvents: true, limits: { taskBytes: (SEED + run) % 4 === 1 ? 1 : 2 ** 20 } };
  const [t, rival] = [testLake({ store, ...setup }), testLake({ store, ...setup })];
  let writesLeft = 0;
  const dying = testLake({
    ...setup,
    limits: { ...setup.limits, commitTimeMs: 200 },
    store: intercepted(store, async (method, _, carryOut) => {
      if (writesLeft < 0) throw new Error('dead');
      const result = await carryOut();
      if (/create|swap|put|delete/.test(method) && --writesLeft < 0) throw new Error('dead');
      return result;
    }),
  });
  await t.lake.sql(
    `CREATE TABLE b (id INT, seq INT, n INT, kind STRING) TBLPROPERTIES ('delta.enableDeletionVectors' = '${(SEED + run) % 4 === 2}');
    INSERT INTO b VALUES (0, 5, 3, 'a'), (2, 5, 1, 'b'), (4, 5, 2, 'a'); CREATE TABLE d AS FROM (VALUES ('a', 1), ('b', 2)) AS d(kind, rate)`,
  );
  for (const [, [create]] of tables) if (create) await t.lake.sql(`CREATE ${create}`);
  const trigger = async ({ lake }: typeof t) => {
    for (const table of ['b', 'd']) await lake.afterCommit({ schema: 'main', table }, 0);
  };
  const tagged = async () =>
    !names.includes('priced')
      ? []
      : t.rows(
          "SELECT concat_ws(' ', id, seq, n, kind, id IS NULL) AS source, concat(rate, tag) AS own FROM priced",
        );
  // These source rows, as often as each is listed, have been there ever since `priced` had the rows `earlier`.
  let earlier = await tagged();
  let lasting = earlier.map(({ source }) => source);

  const turns = [
    ['DELETE FROM b WHERE id = 4', 3, true] as const,
    ...fc.sample(turn, { seed: SEED + run, numRuns: TURNS }),
  ];
  for (const [index, [sql, writes, isChecked]] of turns.entries()) {
    await t.lake.sql(sql);
    if (sql === 'OPTIMIZE b') for (const name of names) await t.lake.sql(`OPTIMIZE ${name}`);
    const there = await t.column("SELECT concat_ws(' ', id, seq, n, kind, id IS NULL) FROM b");
    lasting = lasting.filter((source) => there.includes(source) && there.splice(there.indexOf(source), 1));
    writesLeft = writes;
    await trigger(dying).catch(() => undefined);
    if (!isChecked && index < TURNS) continue;
    await Promise.all([trigger(t), trigger(rival)]);
    for (const [name, [, query]] of tables)
      expect(await t.rows(`FROM ${name} ORDER BY ALL`), `seed ${SEED + run}: ${name} after ${sql}`).toEqual(
        await t.rows(`FROM (${query}) ORDER BY ALL`),
      );
    const now = await tagged();
    const kept = now.filter(({ own }) => earlier.some((one) => one.own === own)).map(({ source }) => source);
    const repriced = lasting.filter(
      (source) => !(kept.includes(source) && kept.splice(kept.indexOf(source), 1)),
    );
    expect(repriced, `seed ${SEED + run}: priced after ${sql}`).toEqual([]);
    [earlier, lasting] = [now, now.map(({ source }) => source)];
  }
  expect([...t.warnings, ...rival.warnings]).toEqual([]);
  expect(dying.warnings).not.toEqual([]);
  for (const name of names) {
    const refreshes = (await t.lake.table(name).history()).rows.filter(
      ({ operation }) => operation === 'REFRESH',
    );
    const isIncremental = ({ operationParameters }: (typeof refreshes)[number]) =>
      operationParameters.mode === 'incremental';
    expect(
      refreshes
        .filter(isIncremental)
        .some(({ operationMetrics }) => Number(operationMetrics.numDeletedRows) > 0),
      name,
    ).toBe(true);
    // A crash between a table and its delete markers may cost a rebuild. Nothing else may.
    const reasons = refreshes.flatMap(({ operationParameters }) => operationParameters.reason ?? []);
    expect(
      reasons.filter((reason) => !String(reason).includes('_deletes is')),
      name,
    ).toEqual([]);
  }
});
