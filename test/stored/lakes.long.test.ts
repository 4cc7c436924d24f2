// Each folder of lakes/ was written by that version's make-lake.ts. If one no longer opens, mend the code.
// `0.1.0` has only contents/basics.ts, and `0.1.0-full` all but contents/governance.ts.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';
import { recipientOf, tablePath } from '../support/sharing.ts';
import { click } from './contents/feeds.ts';
import { DEFINITIONS } from './contents/governance.ts';

const LAKES = join(import.meta.dirname, 'lakes');
const HOUR_MS = 3_600_000;
const EVERY_LAKE = readdirSync(LAKES);
const FULL_LAKES = EVERY_LAKE.filter((version) => version !== '0.1.0');
const GOVERNED_LAKES = EVERY_LAKE.filter((version) => !version.startsWith('0.1.0'));

const byTable = (receipts: readonly { table: string }[]) =>
  receipts.toSorted((a, b) => a.table.localeCompare(b.table));

/** A copy in another folder, as a restored backup is, some hours after the lake was made. */
function opened(version: string, hours = 1) {
  const folder = temporaryFolder();
  cpSync(join(LAKES, version), folder, { recursive: true });
  const made = JSON.parse(readFileSync(join(folder, 'made.json'), 'utf8'));
  const shiftMs = Date.parse(made.at) + hours * HOUR_MS - Date.now();
  const t = testLake({ folder, runtime: { ...systemRuntime, now: () => Date.now() + shiftMs } });
  const lines = async (sql: string) =>
    (await t.text(`FROM (${sql}) ORDER BY ALL`, 'csv')).trim().split(/\r?\n/).slice(1);
  const faults = async () => (await t.lake.check()).flatMap((table) => table.faults);
  return { ...t, made, lines, faults };
}

describe.each(EVERY_LAKE)('the lake that %s wrote', (version) => {
  test('has its rows at each version', async () => {
    const { lake, lines, logNames, actions } = opened(version);
    expect(logNames('stock')).toContain('00000000000000000003.checkpoint.parquet');
    expect(actions(1, 'stock').some(({ add }) => add?.deletionVector)).toBe(true);
    for (const name of ['dear', 'orders', 'stock', 'totals'])
      expect(await lake.check(name)).toEqual([{ table: `main.${name}`, faults: [] }]);
    expect(await lines('SELECT id, shop, amount FROM stock')).toEqual(['1,a b,10', '3,a b,30', '4,,41']);
    expect(await lines('SELECT id, n FROM stock VERSION AS OF 1')).toEqual(['1,10', '3,30', '4,40']);
    expect(await lines("SELECT id FROM stock VERSION AS OF 'first'")).toEqual(['1', '2', '3', '4']);
    expect(await lines("SELECT id, amount, _change_type FROM table_changes('stock', 1)")).toEqual([
      '2,20,delete',
      '4,40,update_preimage',
      '4,41,update_postimage',
    ]);
    expect(await lines('FROM teas')).toEqual(['1', '3']);
  });

  test('loads nothing twice, and its pipelines go on', async () => {
    const { lake, lines, folder, drop, load, rows, warnings } = opened(version);
    await lake.files.sweep();
    const { rows: receipts } = await lake.files.loads({ table: 'orders' });
    expect(Object.fromEntries(receipts.map(({ file, status }) => [file, status]))).toEqual({
      'acme/orders-1.csv': 'committed',
      'acme/orders-2.csv': 'committed',
      'acme/orders-bad.csv': 'rejected',
    });
    const again = await drop('acme/orders-1.csv', readFileSync(join(folder, 'landing/acme/orders-1.csv')));
    expect(again.status).toBe('duplicate');
    await lake.sql('UPDATE stock SET amount = amount + 1 WHERE id = 4', { idempotencyKey: 'restock' });
    expect(await lines('SELECT amount FROM stock WHERE id = 4')).toEqual(['41']);

    await load('acme/orders-3.csv', 'id,item,price\n5,cocoa,6\n');
    await lake.pipelines.settled();
    expect(await lines('SELECT id FROM orders')).toEqual(['1', '2', '3', '5']);
    expect(await rows('FROM totals ORDER BY item')).toEqual([
      { item: 'cocoa', total: 10 },
      { item: 'tea', total: 8.5 },
    ]);
    // A table that was built anew would show each row as deleted and inserted again.
    expect(await lines("SELECT id, _change_type FROM table_changes('dear', 0)")).toEqual([
      '2,insert',
      '3,insert',
      '5,insert',
    ]);
    expect(warnings).toEqual([]);
  });

  test('shares what it shared, with those that it shared it with', async () => {
    const { lake, made } = opened(version);
    const { read, status, token } = recipientOf(lake, made.token);
    expect(await read({ version: 1 }, 'stock')).toHaveLength(3);
    expect(await read({}, 'totals')).toContainEqual({ item: 'tea', total: 8.5 });
    expect(await status(`${tablePath('totals')}/query`, { version: 0 })).toBe(403);
    token.value = made.revokedToken;
    expect(await status('/shares')).toBe(401);
  });
});

describe.each(FULL_LAKES)('the feeds, jobs and clones that %s left', (version) => {
  test('read the same, and go on with no row twice', async () => {
    const { lake, made, text, lines, load, drop, dropAll, faults, warnings } = opened(version);
    expect(byTable((await lake.files.loads()).rows)).toMatchObject(byTable(made.receipts));
    expect(await lake.jobs.list()).toMatchObject(made.jobs);

    // The sweep loads the files that the unfinished jobs had not come to.
    const unfinished = /\b(backfilled|large)\b/;
    const ofEndedLoads = (receipts: readonly { table: string }[]) =>
      byTable(receipts).filter(({ table }) => !unfinished.test(table));
    expect((await lake.files.sweep()).failures).toEqual([]);
    const answers = Object.entries(made.answers).filter(([query]) => !unfinished.test(query));
    expect(answers.length).toBeGreaterThan(25);
    for (const [query, answer] of answers) expect(await text(query, 'csv'), query).toBe(answer);
    expect(ofEndedLoads((await lake.files.loads()).rows)).toMatchObject(ofEndedLoads(made.receipts));

    await load('visits/today.jsonl', '{"n": 1}\n{"n": 2}\n{"n": 4}\n');
    expect(await lines('SELECT n FROM visits')).toEqual(['1', '2', '3', '4']);
    await load('sales/day.csv', 'n\n9\n');
    expect(await lines('SELECT n FROM sales')).toEqual(['9']);
    await load('cities/m.csv', 'id,city\n2,Cusco\n');
    expect(await lines('SELECT id, city FROM cities')).toEqual(['1,Bergen', '2,Cusco']);
    await dropAll({ 'scores/run=2/_SUCCESS': '' });
    expect(await lines('SELECT n FROM scores')).toEqual(['1', '2']);
    await load(
      'mirror/late.jsonl',
      '{"op": "c", "after": {"id": 2, "plan": "free"}, "source": {"lsn": 100}}\n',
    );
    expect(await lines('SELECT id, plan FROM mirror')).toEqual(['1,pro']);
    await load('events/2.csv', 'id,op,seq\n2,U,4\n3,I,6\n-2,I,7\n');
    await lake.pipelines.settled();
    expect(await lines('SELECT id FROM latest')).toEqual(['1', '3']);
    expect(await lines('SELECT id FROM valid_dropped')).toEqual(['-2', '-1']);
    await drop('people/all.csv', 'id,email\n1,erased@example.com\n2,kept@example.com\n3,new@example.com\n');
    expect(await lines('SELECT id FROM people WHERE id < 3')).toEqual(['2']);
    await lake.sql('UNDROP TABLE gone');
    expect(await lines('SELECT n FROM gone')).toEqual(['1']);

    await lake.table('clicks').consume([click('kafka', 2), click('kafka', 3)]);
    await lake.table('clicks').consume([click('kinesis', 1), click('kinesis', 2)]);
    expect(await lines('SELECT system, list(n ORDER BY n) FROM clicks GROUP BY system')).toEqual([
      'kafka,"[1,2,3]"',
      'kinesis,"[1,2]"',
    ]);
    await lake.table('posted').append([{ n: 1 }], { idempotencyKey: 'first' });
    await lake.table('posted').append([{ n: 2 }], { txn: { appId: 'app', version: 7 } });
    expect(await lines('FROM posted')).toEqual(['1', '2', '3']);
    expect([await faults(), warnings]).toEqual([[], []]);
  });

  test('finish the jobs whose process died', async () => {
    const { lake, made, lines, warnings } = opened(version);
    const running = made.jobs.filter(({ status }: any) => status === 'running');
    expect(running.map(({ progress }: any) => progress.done)).toEqual([1, 1, 1, 1, 1]);
    await lake.jobs.resume();
    for (const { id } of running) {
      const { error, status } = await lake.jobs.wait(id);
      expect(error ?? status).toBe('succeeded');
    }
    await lake.files.sweep();
    expect(await lines('FROM posted')).toEqual(['1', '2', '3', '4']);
    expect(await lines('SELECT n FROM updated')).toEqual(['10', '11', '12', '13']);
    expect(await lake.table('packed').describe()).toMatchObject({ numFiles: 2, numRecords: 8 });
    expect(await lines('SELECT n FROM copied')).toEqual(['0', '1', '2', '3']);
    expect(await lines('SELECT count(*), count(DISTINCT n) FROM large')).toEqual(['200,200']);
    expect(await lines('SELECT n FROM backfilled')).toEqual(['1', '2']);
    const counted = made.jobs.find(({ summary }: any) => summary === 'A query');
    const { rows } = JSON.parse(await textOf((await lake.jobs.rowsOf(counted.id)).read()));
    expect(rows).toEqual([{ n: 3 }]);
    expect(warnings).toEqual([]);
  });

  test('keep their clones and tags through a vacuum', async () => {
    const { lake, lines } = opened(version, 24 * 60);
    await lake.sql('VACUUM origin; VACUUM stock');
    await expect(lines('FROM origin VERSION AS OF 1')).rejects.toMatchObject({ code: 'version_not_found' });
    expect(await lines('FROM shallow UNION ALL FROM deep')).toEqual(['1', '1', '2', '2', '3', '3']);
    expect(await lines("SELECT id FROM stock VERSION AS OF 'first'")).toEqual(['1', '2', '3', '4']);
  });
});

describe.each(GOVERNED_LAKES)('the users and definitions that %s left', (version) => {
  test('keep their rights and their trail', async () => {
    const { lake, made, lines } = opened(version);
    expect(await lines('SELECT user_name, action, table_name FROM information_schema.audit')).toEqual([
      'analyst,read,main.orders',
    ]);
    const analyst = await lake.authenticate(made.userToken);
    expect((await analyst.sql('SELECT id FROM orders UNION ALL FROM team.recent')).rows).toHaveLength(3);
    await expect(analyst.sql('FROM stock')).rejects.toMatchObject({ code: 'table_not_found' });
  });

  test('go on as they were set up', async () => {
    const { lake, folder, rows, lines, load, warnings } = opened(version);
    expect(await lines('SELECT doubled(4)')).toEqual(['8']);
    expect(JSON.stringify(await rows('SHOW SCHEMAS'))).toContain('for later');
    await lake.sql('RUN SCHEDULE tick');
    expect(await rows('SHOW SCHEDULE HISTORY tick')).toHaveLength(2);
    expect(await lake.tests.run('ticks')).toMatchObject([{ status: 'failed', failingRows: 1 }]);

    await load('drafts/b.csv', 'n\n2\n');
    expect(await lines('SELECT n FROM finals')).toEqual(['1', '2']);
    expect(await lines('SELECT n FROM drafts_clone')).toEqual(['1']);

    expect((await lake.definitions.plan(DEFINITIONS)).changes).toEqual([]);
    await lake.definitions.apply({ 'notes.sql': DEFINITIONS['notes.sql'] });
    await expect(lines('FROM team.recent')).rejects.toMatchObject({ code: 'table_not_found' });

    const { location, snapshots } = JSON.parse((await lake.iceberg.load('published')).metadata);
    expect(location).toContain(folder);
    expect(snapshots.at(-1).summary['total-records']).toBe('3');
    expect(warnings.filter((warning) => !warning.startsWith('The test few found'))).toEqual([]);
  });
});
