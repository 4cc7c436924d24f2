import { describe, expect, test } from 'vitest';
import { EnvelopeReader } from '../../../lib/ingest/debezium/envelope.ts';
import { change, lines, withSchema } from '../../support/envelopes.ts';
import { testLake } from '../../support/lake.ts';

const UNSENT = '__debezium_unavailable_value';
const PROPERTIES = "'silt.ingest.format' = 'debezium', 'silt.ingest.key' = 'id'";

async function mirror(columns = '', more = '') {
  const lake = testLake();
  await lake.lake.sql(`CREATE TABLE t ${columns} TBLPROPERTIES (${PROPERTIES}${more})`);
  let files = 0;
  const name = () => `t/${files++}.json`;
  return {
    ...lake,
    send: (...messages: unknown[]) => lake.load(name(), lines(...messages)),
    refusal: (...messages: unknown[]) => lake.rejection(name(), lines(...messages)),
    held: () => lake.rows("SELECT COLUMNS(lambda name: name[1] <> '_') FROM t ORDER BY id"),
  };
}

const logical = (type: string, name: string) => ({ type, name: `io.debezium.${name}` });
const decimal = (precision: number, scale: number) => ({
  type: 'bytes',
  name: 'org.apache.kafka.connect.data.Decimal',
  parameters: { scale: String(scale), 'connect.decimal.precision': String(precision) },
});

describe('order', () => {
  test('a late change does not undo a newer one, nor a delete', async () => {
    const { send, held, column } = await mirror();
    await send(
      change('u', 30, { id: 1, v: 'new' }),
      change('d', 40, { id: 2 }),
      null,
      change('c', 50, { id: 3, v: 'c' }),
    );
    await send(
      change('r', 10, { id: 1, v: 'old' }),
      change('r', 10, { id: 2, v: 'old' }),
      change('u', 20, { id: 2, v: 'late' }),
    );
    expect(await held()).toEqual([
      { id: 1, v: 'new' },
      { id: 3, v: 'c' },
    ]);
    await send(
      change('c', 60, { id: 2, v: 'again' }),
      change('d', 40, { id: 2 }),
      change('d', 70, { id: 3 }),
    );
    expect(await held()).toEqual([
      { id: 1, v: 'new' },
      { id: 2, v: 'again' },
    ]);
    expect(await column('SELECT key FROM t_deletes ORDER BY position')).toEqual(['["2"]', '["3"]']);
  });

  test('a truncate ends what came before it, whenever that arrives', async () => {
    const { send, held } = await mirror();
    await send(change('t', 5));
    await send(null);
    await send(change('c', 10, { id: 1 }), change('c', 40, { id: 4 }), change('c', 1, { id: 9 }));
    await send(change('t', 30));
    await send(change('c', 20, { id: 2 }), change('t', 5));
    expect(await held()).toEqual([{ id: 4 }]);
  });

  test('a transaction that was open during the snapshot is newer than it', async () => {
    const { send, held } = await mirror();
    const after = (lastCommit: string | null, op: string, lsn: number, row: Record<string, unknown>) => {
      const { source, ...rest } = change(op, lsn, row);
      return { ...rest, source: { ...source, sequence: JSON.stringify([lastCommit, String(lsn)]) } };
    };
    await send(...[1, 2, 3].map((id) => after(null, 'r', 100, { id, v: 'read' })));
    await send(
      after(null, 'u', 90, { id: 1, v: 'first' }),
      after(null, 'd', 91, { id: 3 }),
      after('110', 'u', 95, { id: 2, v: 'second' }),
    );
    expect(await held()).toEqual([
      { id: 1, v: 'first' },
      { id: 2, v: 'second' },
    ]);
    await send(after(null, 'u', 92, { id: 1, v: 'first, later' }));
    expect(await held()).toMatchObject([{ v: 'first, later' }, { v: 'second' }]);
    await send(after(null, 'r', 200, { id: 1, v: 'read again' }));
    expect(await held()).toMatchObject([{ v: 'read again' }, { v: 'second' }]);
  });

  test.each([
    ['MySQL', { file: 'bin.999999', pos: 900, row: 3 }, { file: 'bin.1000000', pos: 4, row: 0 }],
    [
      'SQL Server',
      { commit_lsn: '00000027:00000758:0005', change_lsn: '00000027:00000758:0003' },
      { commit_lsn: '00000027:00000ac0:0002', change_lsn: '00000027:00000001:0001' },
    ],
    ['Oracle', { scn: '99', commit_scn: '99' }, { scn: '100', commit_scn: '101' }],
    ['any other', { ts_ms: 999 }, { ts_ms: 1000 }],
  ])("%s source's changes are put in order", (_, ...sources) => {
    const [older, newer] = sources.map(
      (source) => new EnvelopeReader().read(JSON.stringify(change('u', 0, { id: 1 }, { source })))!.place,
    );
    expect(older! < newer!).toBe(true);
  });

  test.each(['', '(id INT, v STRING)'])(
    'an update that changes the key moves the row, and a grown file only adds its end %s',
    async (columns) => {
      const { load, held } = await mirror(columns);
      const start = lines(change('c', 1, { id: 1, v: 'a' }), change('c', 2, { id: 5, v: 'b' }));
      await load('t/log.json', start);
      await load(
        't/log.json',
        start + lines(change('u', 3, { id: 2, v: 'a' }, { before: { id: 1, v: 'a' } })),
      );
      await load('t/log.json', lines(change('c', 4, { id: 6, v: 'c' })));
      expect(await held()).toEqual([
        { id: 2, v: 'a' },
        { id: 5, v: 'b' },
        { id: 6, v: 'c' },
      ]);
    },
  );

  test('RESTORE and a new table of that name forget later deletes, and a file cannot be unloaded', async () => {
    const { send, held, lake } = await mirror();
    const { version, file } = await send(change('c', 10, { id: 1, v: 'a' }));
    await expect(lake.files.unload('t', file)).rejects.toThrow(/mirror.*RESTORE/);
    await send(change('d', 30, { id: 1 }));
    await lake.sql(`RESTORE TABLE t TO VERSION AS OF ${version}`);
    await send(change('u', 20, { id: 1, v: 'b' }));
    expect(await held()).toEqual([{ id: 1, v: 'b' }]);
    await send(change('d', 30, { id: 1 }));
    await lake.sql(`DROP TABLE t; CREATE TABLE t TBLPROPERTIES (${PROPERTIES})`);
    await send(change('c', 1, { id: 1, v: 'c' }));
    expect(await held()).toEqual([{ id: 1, v: 'c' }]);
  });
});

describe('a value that an update did not send', () => {
  test('is the newest that was sent, in any order, and follows a changed key', async () => {
    const { send, held, column } = await mirror();
    await send(change('u', 30, { id: 1, n: 3, body: UNSENT }));
    expect(await held()).toEqual([{ id: 1, n: 3, body: null }]);
    expect(await column('SELECT _source_position FROM t')).toEqual([expect.stringContaining('{"body":""}')]);
    await send(change('c', 10, { id: 1, n: 1, body: 'first' }));
    expect(await held()).toEqual([{ id: 1, n: 3, body: 'first' }]);
    await send(change('u', 20, { id: 1, n: 2, body: 'second' }));
    await send(change('u', 15, { id: 1, n: 0, body: 'between' }));
    expect(await held()).toEqual([{ id: 1, n: 3, body: 'second' }]);
    const move = (lsn: number, from: number, id: number) => [
      change('d', lsn, { id: from }),
      change('c', lsn, { id, n: 4, body: UNSENT }),
    ];
    await send(...move(40, 1, 2), ...move(50, 2, 3));
    expect(await held()).toEqual([{ id: 3, n: 4, body: 'second' }]);
    // The two halves of a key change may come on two partitions.
    for (const half of move(60, 3, 4)) await send(half);
    expect(await held()).toEqual([{ id: 4, n: 4, body: 'second' }]);
    for (const half of move(70, 4, 5).toReversed()) await send(half);
    expect(await held()).toEqual([{ id: 5, n: 4, body: 'second' }]);
    await send(change('u', 65, { id: 4, n: 0, body: 'late' }));
    expect(await held()).toEqual([{ id: 5, n: 4, body: 'late' }]);
  });
});

describe('types', () => {
  test('come from the schema, and follow it', async () => {
    const { send, types, text } = await mirror();
    const columns = {
      id: 'int32',
      day: logical('int32', 'time.Date'),
      ms: logical('int64', 'time.Timestamp'),
      us: logical('int64', 'time.MicroTimestamp'),
      zoned: logical('string', 'time.ZonedTimestamp'),
      clock: logical('int64', 'time.MicroTime'),
      price: decimal(10, 2),
      exact: logical('struct', 'data.VariableScaleDecimal'),
      code: 'string',
      blob: 'bytes',
      none: 'int16',
    };
    const row = {
      id: 1,
      day: -1,
      ms: -500,
      us: 1_700_000_000_000_001,
      zoned: '2026-01-01T01:00:00+01:00',
      clock: 3_600_000_500,
      price: '/w==',
      exact: { scale: 0, value: 'AQ==' },
      code: '2026-01-01',
      blob: 'AP8=',
      none: null,
    };
    await send(withSchema(columns, change('c', 1, row)));
    const wider = { ...columns, id: 'int64', added: 'boolean' };
    await send(
      withSchema(
        wider,
        change('c', 2, { ...row, id: 2 ** 40, exact: { scale: 3, value: 'B88=' }, added: true }),
      ),
      withSchema(wider, change('d', 3, { id: 7 })),
    );
    expect(await types()).toEqual({
      id: 'long',
      day: 'date',
      ms: 'timestamp_ntz',
      us: 'timestamp_ntz',
      zoned: 'timestamp',
      clock: 'string',
      price: 'decimal(10,2)',
      exact: 'decimal(38,3)',
      code: 'string',
      blob: 'binary',
      none: 'short',
      added: 'boolean',
    });
    expect(
      (await text('SELECT day, ms, us, zoned, clock, price, exact, hex(blob) FROM t ORDER BY id', 'csv'))
        .split('\n')
        .slice(1, 3),
    ).toEqual(
      ['1.000', '1.999'].map(
        (exact) =>
          `1969-12-31,1969-12-31T23:59:59.5,2023-11-14T22:13:20.000001,2026-01-01T00:00:00Z,01:00:00.0005,-0.01,${exact},00FF`,
      ),
    );
  });

  test("come from the table where there is no schema, and a doubt is the user's to settle", async () => {
    const { send, refusal, held, set, lake } = await mirror(
      '(id INT NOT NULL, day DATE, seen TIMESTAMP, price DECIMAL(10,2))',
    );
    await send(
      change('c', 1, { id: 1, day: 20_454, seen: 1_700_000_000_000_000, price: 'B88=' }),
      change('c', 2, { id: 2, day: '2026-01-02', seen: '2026-01-01T00:00:00Z', price: '19.99' }),
    );
    expect(await refusal(change('c', 3, { id: 3, seen: 1_700_000_000_000 }))).toMatch(
      /line 1.*"seen".*milliseconds or microseconds.*ALTER TABLE main.t SET TBLPROPERTIES \('silt.ingest.sentAs' = 'seen:milliseconds'\)/,
    );
    expect(await refusal(change('c', 4, { id: 4, price: '1234' }))).toMatch(
      /as text, or a decimal in base64/,
    );
    await set('sentAs', 'seen:milliseconds, price:text');
    await lake.files.retry('t');
    expect(await held()).toEqual([
      { id: 1, day: '2026-01-01', seen: '2023-11-14T22:13:20Z', price: 19.99 },
      { id: 2, day: '2026-01-02', seen: '2026-01-01T00:00:00Z', price: 19.99 },
      { id: 3, day: null, seen: '2023-11-14T22:13:20Z', price: null },
      { id: 4, day: null, seen: null, price: 1234 },
    ]);
  });

  test.each([
    [{ price: 'B88=' }, 'price DECIMAL'],
    [{ due: 20_454 }, 'due DATE'],
    [{ birthDate: -400 }, 'birthDate DATE'],
    [{ seen: 1_700_000_000_000_000 }, 'seen TIMESTAMP'],
  ])('%j makes no column of its encoding', async (values, declaration) => {
    const { refusal } = await mirror();
    expect(await refusal(change('c', 1, { id: 1, ...values }))).toContain(
      `ALTER TABLE main.t ADD COLUMNS (${declaration}`,
    );
  });
});

describe('what cannot be applied', () => {
  test.each([
    [{ id: 1 }, /line 2.*no Debezium envelope/],
    [change('d', 2, { other: 1 }), /line 2.*no value for id/],
    [change('u', 2, { id: 1 }, { source: {} }), /line 2.*cannot be put in order/],
    [
      change('t', 2, undefined, { source: { lsn: 2, schema: 'public', table: 'users' } }),
      /from "public.users", but this table mirrors "public.orders"/,
    ],
    [
      withSchema(
        { id: 'int32', at: logical('int64', 'time.Timestamp') },
        change('c', 2, { id: 2, at: 9e15 }),
      ),
      /"at".*outside the years/,
    ],
  ])('%j rejects its file', async (message, reason) => {
    const { refusal, column } = await mirror();
    expect(await refusal(change('c', 1, { id: 1 }), message)).toMatch(reason);
    expect(await column('SELECT count(*) FROM t')).toEqual([0]);
  });

  test('a table with no key says so', async () => {
    const { set, rejection } = testLake();
    await set('format', 'debezium');
    expect(await rejection('t/a.json', lines(change('c', 1, { id: 1 })))).toContain(
      "('silt.ingest.key' = 'id')",
    );
  });

  test("the table's rules hold for rows, not for deletes, and a file that breaks one holds up no other", async () => {
    const { dropAll, held, lake } = await mirror(
      '(id INT NOT NULL, n INT NOT NULL, CONSTRAINT positive CHECK (n > 0))',
    );
    const receipts = await dropAll({
      't/a.json': lines(change('c', 1, { id: 1, n: 1 }), change('c', 2, { id: 2, n: 2 })),
      't/b.json': lines(change('c', 3, { id: 3, n: -1 })),
      't/c.json': lines(change('d', 4, { id: 1 })),
    });
    expect(receipts.map(({ status }) => status)).toEqual(['committed', 'rejected', 'committed']);
    expect(await held()).toEqual([{ id: 2, n: 2 }]);
    await expect(lake.sql('INSERT INTO t (id, n) VALUES (9, 0)')).rejects.toThrow(/positive/);
    await expect(lake.sql('INSERT INTO t (n) VALUES (1)')).rejects.toThrow(/NOT NULL/);
  });

  test('badRows=quarantine sets envelopes aside by their line', async () => {
    const { load, set, held, rows } = await mirror('(id INT, n INT)');
    await set('badRows', 'quarantine');
    await load(
      't/a.json',
      `${lines(change('c', 1, { id: 1, n: 1 }), null, change('c', 2, { id: 2, n: 'two' }), { id: 3 }, change('c', 4, { id: 4, n: 4 }))}{"op":\n`,
    );
    expect(await held()).toEqual([
      { id: 1, n: 1 },
      { id: 4, n: 4 },
    ]);
    expect(await rows('SELECT line, text FROM t_bad_rows ORDER BY line')).toEqual([
      { line: 3, text: JSON.stringify(change('c', 2, { id: 2, n: 'two' })) },
      { line: 4, text: '{"id":3}' },
      { line: 6, text: '{"op":' },
    ]);
  });
});

test('a mirror may be partitioned and mapped, and its change feed has each change once', async () => {
  const { send, held, column } = await mirror(
    '(id INT, day DATE) PARTITIONED BY (day)',
    ", 'delta.columnMapping.mode' = 'name', 'delta.enableChangeDataFeed' = 'true'",
  );
  const first = [change('c', 1, { id: 1, day: 1 }), change('c', 2, { id: 2, day: 1 })];
  await send(...first);
  const { version } = await send(
    ...first,
    change('u', 3, { id: 1, day: 2, added: 'a' }),
    change('d', 4, { id: 9 }),
  );
  expect(await held()).toEqual([
    { id: 1, day: '1970-01-03', added: 'a' },
    { id: 2, day: '1970-01-02', added: null },
  ]);
  expect(await column(`SELECT _change_type FROM table_changes('t', ${version}) ORDER BY 1`)).toEqual([
    'update_postimage',
    'update_preimage',
  ]);
});

test('a request body holds envelopes too, and may only add them', async () => {
  const { lake, held } = await mirror();
  await lake
    .table('t')
    .append([change('c', 1, { id: 1 }), change('c', 2, { id: 2 }), change('d', 3, { id: 1 })]);
  expect(await held()).toEqual([{ id: 2 }]);
  await expect(lake.table('t').overwrite([change('c', 4, { id: 4 })])).rejects.toThrow(/mirror/);
});
