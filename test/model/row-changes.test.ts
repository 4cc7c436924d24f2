// Random statements run on a lake and on a plain DuckDB table, which has a MERGE of its own.
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { bareDuckDB } from '../support/duckdb.ts';

const SEED = Number(process.env.SILT_SEED ?? 5);
const STATEMENTS = 12;
const COLUMNS = 'id BIGINT, p VARCHAR, n INTEGER, s STRUCT(a INTEGER, b VARCHAR)';
const TEXT = "concat_ws('|', coalesce(id, -1), coalesce(p, '-'), coalesce(n, -1), coalesce(s::VARCHAR, '-'))";

const small = fc.integer({ min: 0, max: 29 });
const pick = fc.constantFrom;
const cells = fc.tuple(
  pick("'a'", "'b c'", "'x=1/%'", 'NULL'),
  fc.option(small),
  fc.option(small).map((a) => (a === null ? 'NULL' : `{'a': ${a}, 'b': 'b${a}'}`)),
);
const rows = fc
  .uniqueArray(fc.tuple(fc.option(small, { freq: 12 }), cells), {
    selector: ([id]) => id,
    minLength: 2,
    maxLength: 12,
    size: 'max',
  })
  .map(
    (list) => `SELECT id::BIGINT AS id, p::VARCHAR AS p, n::INTEGER AS n, s::STRUCT(a INTEGER, b VARCHAR) AS s
    FROM (VALUES ${list.map(([id, [p, n, s]]) => `(${id}, ${p}, ${n}, ${s})`).join(', ')}) AS given(id, p, n, s)`,
  );

function condition(of: string) {
  const simple = fc
    .tuple(small, fc.nat(7))
    .map(
      ([k, kind]) =>
        [
          `${of}.id < ${k}`,
          `${of}.id % 3 = ${k % 3}`,
          `${of}.n >= ${k}`,
          `${of}.p = 'a'`,
          `${of}.p IS NULL`,
          `${of}.s.a <> ${k}`,
          `${of}.id IN (${k}, ${k + 1}, NULL)`,
          `${of}.n IN (SELECT k FROM u WHERE k > ${k})`,
        ][kind]!,
    );
  return fc.oneof(
    simple,
    fc.tuple(simple, pick('AND', 'OR', 'AND NOT'), simple).map((parts) => `(${parts.join(' ')})`),
  );
}

const ownSet = pick(
  'n = t.n + 1',
  "p = 'b c'",
  'p = NULL, n = t.s.a',
  "s = {'a': t.n, 'b': t.p}",
  'id = t.id + 100',
);
const clauses = (when: string, of: string, action: fc.Arbitrary<string>) =>
  fc
    .tuple(fc.array(fc.tuple(condition(of), action), { maxLength: 2 }), fc.option(action, { freq: 2 }))
    .map(([guarded, last]) =>
      [
        ...guarded.map(([holds, then]) => `WHEN ${when} AND ${holds} THEN ${then}`),
        ...(last ? [`WHEN ${when} THEN ${last}`] : []),
      ].join(' '),
    );
const ownAction = fc.oneof(
  pick('DELETE'),
  ownSet.map((set) => `UPDATE SET ${set}`),
);
const merge = fc
  .tuple(
    rows,
    pick(
      't.id = src.id',
      't.id IS NOT DISTINCT FROM src.id',
      "src.id = t.id AND t.p = 'a'",
      't.id = src.id AND t.p = src.p',
      't.id + 1 = src.id',
    ),
    clauses(
      'MATCHED',
      'src',
      fc.oneof(ownAction, pick('UPDATE SET *', 'UPDATE SET n = src.n + t.n, s = src.s')),
    ),
    clauses('NOT MATCHED', 'src', pick('INSERT *', 'INSERT (id, n) VALUES (src.id, src.s.a)')),
    fc.oneof(pick(''), clauses('NOT MATCHED BY SOURCE', 't', ownAction)),
  )
  .map(
    ([source, on, ...whens]) =>
      `MERGE INTO t USING (${source}) AS src ON ${on} ${whens.join(' ').trim() || 'WHEN MATCHED THEN DELETE'}`,
  );

/** What the lake runs, and the model, if that differs. */
const statement: fc.Arbitrary<string[]> = fc.oneof(
  { weight: 3, arbitrary: rows.map((source) => [`INSERT INTO t ${source}`]) },
  { weight: 5, arbitrary: merge.map((sql) => [sql]) },
  { weight: 2, arbitrary: condition('t').map((holds) => [`DELETE FROM t WHERE ${holds}`]) },
  {
    weight: 2,
    arbitrary: fc.tuple(ownSet, condition('t')).map(([set, holds]) => [`UPDATE t SET ${set} WHERE ${holds}`]),
  },
  {
    weight: 1,
    arbitrary: fc.tuple(rows, condition('t')).map(([source, holds]) => {
      const query = `SELECT * FROM (${source}) AS t WHERE ${holds}`;
      return [
        `INSERT INTO t REPLACE WHERE ${holds} ${query}`,
        `DELETE FROM t WHERE ${holds}; INSERT INTO t ${query}`,
      ];
    }),
  },
);

const LAYOUTS = [false, true].flatMap((partitions) =>
  [false, true].flatMap((vectors) => [false, true].map((mapping) => ({ partitions, vectors, mapping }))),
);

test.each(LAYOUTS.map((layout, index) => ({ ...layout, index, feed: [1, 2, 4, 7].includes(index) })))(
  'partitions $partitions, vectors $vectors, mapping $mapping, change files $feed',
  async ({ partitions, vectors, mapping, feed, index }) => {
    const instance = await bareDuckDB();
    const model = await instance.connect();
    onTestFinished(() => instance.closeSync());
    // Small limits make several pieces of one statement.
    const {
      lake,
      column,
      rows: rowsOf,
    } = testLake(index % 3 === 0 ? { store: memoryStore(), limits: { taskBytes: 3000 } } : {});
    const other = 'CREATE TABLE u AS SELECT range * 2 AS k FROM range(15)';
    await model.run(`${other}; CREATE TABLE t (${COLUMNS})`);
    await lake.sql(`${other}; CREATE TABLE t (${COLUMNS}) ${partitions ? 'PARTITIONED BY (p)' : ''} TBLPROPERTIES (
      'delta.enableDeletionVectors' = '${vectors}', 'delta.enableChangeDataFeed' = '${feed}', 'delta.columnMapping.mode' = '${mapping ? (partitions ? 'name' : 'id') : 'none'}')`);
    const states = new Map<number, unknown[]>([[0, []]]);
    const seed = SEED + index;
    const script = [
      ...fc.sample(rows, { seed, numRuns: 2 }).map((source) => [`INSERT INTO t ${source}`]),
      ...fc.sample(statement, { seed, numRuns: STATEMENTS }),
    ];
    for (const [sql, modelSql = sql] of script) {
      const [{ version, num_affected_rows: affected }] = await rowsOf(sql!);
      const { rowsChanged } = await model.run(modelSql!);
      const expected = (await model.runAndReadAll(`SELECT ${TEXT} FROM t ORDER BY 1`)).getRows().flat();
      expect(await column(`SELECT ${TEXT} FROM t ORDER BY 1`), `seed ${seed}: ${sql}`).toEqual(expected);
      if (sql === modelSql)
        expect([affected, version === Math.max(...states.keys())], sql).toEqual([
          rowsChanged,
          rowsChanged === 0,
        ]);
      states.set(version, expected);
    }

    const changes = await rowsOf(
      `SELECT _commit_version AS version, _change_type IN ('insert', 'update_postimage') AS adds, ${TEXT} AS text FROM table_changes('t', 0) ORDER BY adds`,
    );
    const replayed: string[] = [];
    for (const [version, expected] of states) {
      expect(await column(`SELECT ${TEXT} FROM t VERSION AS OF ${version} ORDER BY 1`)).toEqual(expected);
      for (const { adds, text } of changes.filter((change) => change.version === version)) {
        if (adds) replayed.push(text);
        else expect(replayed.splice(replayed.indexOf(text), 1)).toEqual([text]);
      }
      expect(replayed.toSorted(), `the feed at version ${version}`).toEqual(expected);
    }
    expect(states.size).toBeGreaterThan(STATEMENTS / 2);
  },
);
