import { describe, expect, test } from 'vitest';
import { change, lines, type Row } from '../../support/envelopes.ts';
import { testLake } from '../../support/lake.ts';

const PROPERTIES = "'silt.ingest.format' = 'debezium', 'silt.ingest.key' = 'id'";
const START_MS = Date.UTC(2024, 0);
const hex = (at: number) => `00000027:${at.toString(16).padStart(8, '0')}:0001`;
const PLACES = {
  PostgreSQL: (at: number) => ({ lsn: at, sequence: JSON.stringify([String(at - 1), String(at)]) }),
  MySQL: (at: number) => ({ file: `mysql-bin.${String(at).padStart(6, '0')}`, pos: 4, row: 0, server_id: 1 }),
  'SQL Server': (at: number) => ({ commit_lsn: hex(at), change_lsn: hex(at) }),
  Oracle: (at: number) => ({ scn: String(at), commit_scn: String(at) }),
};

/** A change at a place in the log, made at one second and read by Debezium at another. */
const changesOf =
  (place: (at: number) => Row) =>
  (op: string, at: number, made: number, row?: Row, { read = made, ...source }: Row = {}) =>
    change(op, 0, row, {
      source: { table: 'orders', ts_ms: START_MS + made * 1000, ...place(at), ...source },
      ts_ms: START_MS + Number(read) * 1000 + 5,
    });
const [pg, mysql] = [changesOf(PLACES.PostgreSQL), changesOf(PLACES.MySQL)];

async function mirror(door = 'files', more = '') {
  const made = testLake();
  await made.lake.sql(`CREATE TABLE t TBLPROPERTIES (${PROPERTIES}${more})`);
  let count = 0;
  const consume = (messages: unknown[]) =>
    made.lake.table('t').consume(
      messages.map((message) => ({
        system: 'kafka',
        stream: 'orders',
        partition: '0',
        offset: BigInt(count++),
        timestampMs: count,
        value: Buffer.from(JSON.stringify(message)),
      })),
    );
  return {
    ...made,
    send: (...messages: unknown[]) =>
      door === 'files' ? made.load(`t/${count++}.json`, lines(...messages)) : consume(messages),
    refusal: (...messages: unknown[]) =>
      door === 'files'
        ? made.rejection(`t/${count++}.json`, lines(...messages))
        : consume(messages).then(
            () => 'taken',
            (error: Error) => error.message,
          ),
    held: async () => (await made.column("SELECT id || ' ' || v FROM t ORDER BY id")).join(', '),
  };
}

describe('a log that has started over is followed', () => {
  test.each(
    Object.entries(PLACES).map(
      ([name, place], index) => [name, index % 2 ? 'a stream' : 'files', place] as const,
    ),
  )('and the old one stays older: %s, from %s', async (_, door, place) => {
    const [{ send, held }, at] = [await mirror(door), changesOf(place)];
    const old = [1, 2, 3, 4].map((id) => at('c', 900 + id, id, { id, v: 'old' }));
    await send(...old, at('d', 910, 10, { id: 4 }));
    const fresh = [at('u', 20, 600, { id: 1, v: 'new' }), at('d', 21, 601, { id: 2 })];
    await send(...fresh, at('c', 22, 602, { id: 4, v: 'new' }));
    expect(await held()).toBe('1 new, 3 old, 4 new');
    // The old log's last changes and the new one's first come late, among repeats.
    await send(...old, ...[1, 2, 3].map((id) => at('u', 920 + id, 20, { id, v: 'tail' })));
    expect(await held()).toBe('1 new, 3 tail, 4 new');
    await send(at('u', 10, 590, { id: 3, v: 'head' }), at('u', 11, 591, { id: 1, v: 'head' }), ...fresh);
    expect(await held()).toBe('1 new, 3 head, 4 new');
    await send(at('r', 5, 2000, { id: 1, v: 'third' }), at('u', 2000, 700, { id: 1, v: 'second' }));
    expect(await held()).toBe('1 third, 3 head, 4 new');
  });

  test.each([
    ['another server', { server_id: 2 }],
    ["another binlog's name", { file: 'replica-bin.000001' }],
    ["MySQL's next GTID", { gtid: '3e11fa47-71ca-11e1-9e33-c80aa9429562:8' }],
    ["MariaDB's next GTID", { gtid: '0-1-8' }],
  ])('within the same second, where it shows %s', async (_, source: Row) => {
    const { send, held } = await mirror();
    const gtid = (number: number) => ({
      gtid: (source.gtid as string | undefined)?.replace(/8$/, String(number)),
    });
    await send(mysql('c', 899, 1, { id: 1, v: 'older' }, gtid(6)));
    await send(mysql('u', 900, 1, { id: 1, v: 'old' }, gtid(7)));
    await send(mysql('c', 899, 1, { id: 1, v: 'older' }, { ...gtid(6), read: 2 }));
    expect(await held()).toBe('1 old');
    await send(mysql('u', 3, 1, { id: 1, v: 'new' }, { ...source, read: 3 }));
    expect(await held()).toBe('1 new');
  });

  test('within one file, where a later change settles the doubt about the first', async () => {
    const { send, held } = await mirror();
    await send(
      pg('t', 800, 0),
      pg('c', 900, 1, { id: 1, v: 'old' }),
      pg('u', 10, 3, { id: 1, v: 'new' }),
      pg('c', 11, 60, { id: 2, v: 'new' }),
    );
    expect(await held()).toBe('1 new, 2 new');
  });

  test('where it has only gone back a little, and RESTORE forgets it', async () => {
    const { send, held, lake, rows, column } = await mirror();
    for (const at of [100, 200, 300]) await send(pg('u', at, at, { id: 1, v: `at ${at}` }));
    // A change of the table's properties would make OPTIMIZE start over.
    expect(await column('SHOW TBLPROPERTIES t')).toContain('silt.sourceLogs');
    expect(JSON.stringify(await rows('SHOW TBLPROPERTIES t'))).not.toContain(`${START_MS + 300_000}`);
    await send(pg('u', 250, 900, { id: 1, v: 'restored' }));
    expect(await held()).toBe('1 restored');
    await lake.sql('RESTORE TABLE t TO VERSION AS OF 2');
    await send(pg('u', 250, 900, { id: 1, v: 'again' }));
    expect(await column('SELECT _source_position[1] FROM t')).toEqual(['0']);
  });

  test('with a value that was not sent again, and the first transaction after its snapshot', async () => {
    const { send, held } = await mirror();
    await send(...[1, 2].map((id) => pg('c', 900 + id, id, { id, v: 'large' })));
    await send(pg('r', 100, 600, { id: 2, v: 'read' }));
    await send(
      pg('u', 90, 700, { id: 2, v: 'opening' }, { sequence: '[null,"90"]' }),
      pg('u', 110, 701, { id: 1, v: '__debezium_unavailable_value' }),
    );
    expect(await held()).toBe('1 large, 2 opening');
  });

  test('by a mirror that has no record of its log', async () => {
    const { send, held, lake } = await mirror();
    await send(pg('c', 900, 1, { id: 1, v: 'old' }));
    await lake.sql(`CREATE OR REPLACE TABLE t TBLPROPERTIES (${PROPERTIES}) AS FROM t`);
    await send(pg('u', 800, 0, { id: 1, v: 'late' }));
    expect(await held()).toBe('1 old');
    await send(pg('u', 10, Math.round((Date.now() - START_MS) / 1000) + 600, { id: 1, v: 'new' }));
    expect(await held()).toBe('1 new');
  });

  test("though its changes come before the old server's", async () => {
    const { send, held } = await mirror();
    await send(mysql('u', 3, 600, { id: 1, v: 'new' }, { server_id: 2 }));
    await send(...[1, 2].map((id) => mysql('c', 900 + id, id, { id, v: 'old' })));
    await send(mysql('u', 910, 10, { id: 2, v: 'tail' }), mysql('d', 911, 11, { id: 1 }));
    expect(await held()).toBe('1 new, 2 tail');
  });
});

describe('one log is not taken for two', () => {
  test("by a late snapshot, a statement that waited, or Debezium's repeats", async () => {
    const { send, held, column } = await mirror();
    await send(mysql('u', 30, 5, { id: 1, v: 'waited' }, { read: 200 }));
    await send(mysql('r', 10, 100, { id: 1, v: 'read' }, { server_id: 0 }));
    await send(mysql('u', 20, 150, { id: 1, v: 'quick' }));
    await send(mysql('u', 20, 150, { id: 1, v: 'quick' }, { read: 900 }));
    expect([await held(), await column('SELECT _source_position[1] FROM t')]).toEqual(['1 waited', ['0']]);
  });

  test('where the parts of a table lie in two databases', async () => {
    const { send, column } = await mirror('files', ", 'silt.ingest.sourceTable' = '*'");
    for (const at of [1, 2])
      await send(
        pg('u', 900 + at, 200 * at, { id: 1, v: 'a' }, { db: 'east' }),
        pg('u', 10 + at, 200 * at + 100, { id: 2, v: 'b' }, { db: 'west' }),
      );
    expect(await column('SELECT _source_position[1] FROM t')).toEqual(['0', '0']);
  });
});

describe.each(['files', 'a stream'])('a doubt stops %s until it is settled', (door) => {
  const statements = (message: string) => message.match(/ALTER TABLE .*?\)/g)!;
  const [old, next] = [pg('c', 900, 1, { id: 1, v: 'old' }), pg('u', 10, 4, { id: 1, v: 'new' })];

  test.each([
    ['as a new log', old, next, 0, '1 new'],
    ['as the same log', old, next, 1, '1 old'],
    ['as an earlier log', pg('u', 10, 600, { id: 1, v: 'new' }), old, 0, '1 new'],
    ['as clocks that were set back', pg('u', 10, 600, { id: 1, v: 'new' }), old, 1, '1 old'],
  ])('%s', async (_, first, second, choice, outcome) => {
    const { send, refusal, held, lake, column } = await mirror(
      door,
      ", 'silt.ingest.badRows' = 'quarantine'",
    );
    await send(first);
    const before = await held();
    const message = await refusal(second);
    expect(message).toMatch(/log may have started over/);
    expect([await held(), await column('SHOW TABLES')]).toEqual([before, [expect.any(String)]]);
    await lake.sql(statements(message)[choice]!);
    await (door === 'files' ? lake.files.retry() : send(second));
    expect([await held(), await column('SELECT count(*) FROM t')]).toEqual([outcome, [1]]);
  });
});
