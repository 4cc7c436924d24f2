// Each kind of feed, with receipts of every status, and the positions of writers that may repeat themselves.
import type { StreamRecord } from '../../../lib/lake/index.ts';
import type { Maker } from './maker.ts';

export function click(system: StreamRecord['system'], offset: number): StreamRecord {
  const value = Buffer.from(JSON.stringify({ system, n: offset }));
  return { system, stream: 'clicks', partition: '0', offset: BigInt(offset), timestampMs: offset, value };
}

export async function writeFeeds({ lake, land }: Maker): Promise<void> {
  await lake.sql(`
    CREATE TABLE sales TBLPROPERTIES ('silt.ingest.mode' = 'replace');
    CREATE TABLE prices TBLPROPERTIES ('silt.ingest.mode' = 'snapshot');
    CREATE TABLE cities TBLPROPERTIES ('silt.ingest.key' = 'id');
    CREATE TABLE scores TBLPROPERTIES ('silt.ingest.marker' = '_SUCCESS');
    CREATE TABLE readings (value DOUBLE) TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine');
    CREATE TABLE mirror (id INT, plan STRING)
      TBLPROPERTIES ('silt.ingest.format' = 'debezium', 'silt.ingest.key' = 'id')`);
  await land({
    'visits/today.jsonl': '{"n": 1}\n',
    'visits/wrong.jsonl': '{"n": 666}\n',
    'sales/day.csv': 'n\n999\n',
    'prices/z.csv': 'n\n1\n',
    'cities/z.csv': 'id,city\n1,Oslo\n2,Lima\n',
    'scores/run=1/part-0.csv': 'n\n1\n',
    'scores/run=1/_SUCCESS': '',
    'readings/noon.csv': 'value\n1.5\nbroken\n',
    'mirror/1.jsonl':
      '{"op": "u", "after": {"id": 1, "plan": "pro"}, "source": {"lsn": 200}}\n{"op": "d", "before": {"id": 2}, "source": {"lsn": 300}}\n',
    'undone/kept.csv': 'n\n1\n',
    'gone/a.csv': 'n\n1\n',
  });
  // The later files have the earlier names, so that a copy of the folder has them in the wrong order.
  await land({
    'visits/today.jsonl': '{"n": 1}\n{"n": 2}\n',
    'sales/day.csv': 'n\n99\n',
    'prices/a.csv': 'n\n2\n',
    'cities/a.csv': 'id,city\n1,Bergen\n',
    'scores/run=2/part-0.csv': 'n\n2\n',
    'undone/later.csv': 'n\n2\n',
  });
  await lake.files.unload('visits', 'wrong.jsonl');
  await lake.sql('RESTORE TABLE undone TO VERSION AS OF 0; DROP TABLE gone');

  await lake.sql("CREATE ROUTE 'moved/*' TO visits");
  await land({ 'moved/a.jsonl': '{"n": 3}\n' });
  await lake.sql("DROP ROUTE 'moved/*'");

  await lake.table('clicks').consume([click('kafka', 1), click('kafka', 2)]);
  await lake.table('clicks').consume([click('kinesis', 1)]);
  await lake.table('posted').append([{ n: 1 }], { idempotencyKey: 'first' });
  await lake.table('posted').append([{ n: 2 }], { txn: { appId: 'app', version: 7 } });
}
