// The soak's clients of `silt pg`, through node-postgres.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';
import { int32 } from '../../cli/pg/messages.ts';
import { type Load, range, SHORT_RETENTION, type Sql } from './soak-client.ts';

const CANCEL_REQUEST = 80_877_102;
const ENDLESS = 'SELECT sum(range) FROM range(1000000000000)';
const MANY_ROWS = 'SELECT range::INT AS n, md5(range::VARCHAR) FROM range(20000)';

/** Drops the socket with no goodbye. */
const vanish = (client: pg.Client) => client.connection.stream.destroy();

export async function wireLoad(url: string, sql: Sql): Promise<Load> {
  const { hostname: host, port: portText, password: ownerPassword } = new URL(url);
  const port = Number(portText);
  await sql(`
    CREATE TABLE orders (id INT, note STRING) TBLPROPERTIES (${SHORT_RETENTION});
    CREATE TEST round_ids ON orders AS FROM orders WHERE id % 10 = 0;
    CREATE TABLE prices AS SELECT range::INT AS id, (range * 3)::INT AS price FROM range(1000)`);
  const [{ token }] = await sql('CREATE USER ana');
  await sql('GRANT SELECT ON TABLE prices TO ana; GRANT SELECT, MODIFY ON TABLE orders TO ana');

  /** Even turns are the owner's, and odd ones the user's. */
  async function signIn(turn: number) {
    const password = turn % 2 === 0 ? ownerPassword : token;
    const client = new pg.Client({ host, port, password, user: 'soak', database: 'lake', ssl: false });
    // A lost socket also fails the client's next query, which is where the run hears of it.
    client.on('error', () => undefined);
    await client.connect();
    return client;
  }

  const lasting = [await signIn(0), await signIn(1)];
  const committed: number[] = [];

  /** The two connections last for the whole run. Each turn also has a text that was never sent before. */
  async function queryOnLasting(turn: number) {
    const [client, id] = [lasting[turn % 2]!, turn % 1000];
    const prepared = { name: 'price', text: 'SELECT price FROM prices WHERE id = $1', values: [id] };
    assert.deepEqual((await client.query(prepared)).rows, [{ price: id * 3 }]);
    const { rows } = await client.query(
      `SELECT count(*)::INT % 2 AS odd FROM orders WHERE id <> -1 - ${turn}`,
    );
    assert.deepEqual(rows, [{ odd: 0 }], 'half of a transaction was seen');
    // The cursor is never closed, so the transaction's end must free it.
    if (turn % 5 === 0)
      await client.query('BEGIN; DECLARE unread CURSOR FOR FROM prices; FETCH 1 FROM unread; COMMIT');
  }

  async function visit(turn: number) {
    const client = await signIn(turn);
    const query = { name: `visit ${turn}`, text: 'SELECT id FROM prices WHERE price = $1', values: [30] };
    assert.deepEqual((await client.query(query)).rows, [{ id: 10 }]);
    if (turn % 2 === 1)
      await assert.rejects(client.query('SELECT * FROM accounts'), { code: /^(42501|42P01)$/ });
    if (turn % 5 === 0) {
      const { rows } = await client.query(
        `SELECT relname FROM pg_catalog.pg_class WHERE relname = 'accounts'`,
      );
      assert.equal(rows.length, turn % 2 === 0 ? 1 : 0);
    }
    await client.end();
  }

  /** Of five transactions, three commit, one is rolled back, and one loses its client. */
  async function transact(turn: number) {
    const [client, ids] = [await signIn(turn), range(turn * 2, 2)];
    await client.query('BEGIN');
    for (const id of ids) await client.query('INSERT INTO orders VALUES ($1, $2)', [id, `order ${id}`]);
    if (turn % 5 === 4) return vanish(client);
    const commits = turn % 5 !== 3;
    await client.query(commits ? 'COMMIT' : 'ROLLBACK');
    if (commits) committed.push(...ids);
    return client.end();
  }

  async function cancelEndless(client: pg.Client) {
    const { processID, secretKey } = client as unknown as { processID: number; secretKey: number };
    const ended = assert.rejects(client.query(ENDLESS), { code: '57014' }).then(() => true);
    // A cancel that comes before its statement does nothing.
    while (!(await Promise.race([ended, setTimeout(20, false)]))) {
      const request = Buffer.concat([16, CANCEL_REQUEST, processID, secretKey].map(int32));
      await Promise.race([ended, once(connect(port, host).end(request).resume(), 'close')]);
    }
    await client.end();
  }

  async function abandonCursors(client: pg.Client) {
    await client.query(
      `CREATE TEMP TABLE mine AS FROM prices; DECLARE held CURSOR WITH HOLD FOR ${MANY_ROWS}`,
    );
    await client.query('BEGIN; DECLARE plain CURSOR FOR SELECT id FROM prices ORDER BY id');
    assert.deepEqual((await client.query('FETCH 2 FROM plain')).rows, [{ id: 0 }, { id: 1 }]);
    assert.equal((await client.query('FETCH 10 FROM held')).rows.length, 10);
    vanish(client);
  }

  async function vanishInResult(client: pg.Client) {
    const query = client.query(new pg.Query(MANY_ROWS)).on('error', () => undefined);
    await once(query, 'row');
    vanish(client);
  }

  async function vanishInStatement(client: pg.Client) {
    const lost = assert.rejects(client.query(ENDLESS), /terminated/);
    await setTimeout(20);
    vanish(client);
    await lost;
  }

  async function misbehave(turn: number) {
    const ways = [abandonCursors, cancelEndless, vanishInResult, vanishInStatement];
    await ways[turn % ways.length]!(await signIn(Math.floor(turn / ways.length)));
  }

  return {
    clients: [
      { name: 'turns of lasting connections', everyMs: 1500, act: queryOnLasting },
      { name: 'short connections', everyMs: 3000, act: visit },
      { name: 'transactions', everyMs: 5000, act: transact },
      { name: 'bad wire clients', everyMs: 5000, act: misbehave },
    ],
    async assertOutcome() {
      const orders = await sql('SELECT id FROM orders ORDER BY id');
      assert.deepEqual(
        orders.map(({ id }) => id),
        committed,
      );
      const [test] = await sql('SHOW TESTS ON orders');
      assert.equal(test.failing_rows, committed.filter((id) => id % 10 === 0).length);
    },
  };
}
