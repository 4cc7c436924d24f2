// What every stored lake has: a routed feed with its pipelines, a table with a history, and a share.
import type { Maker } from './maker.ts';

export async function writeBasics({ lake, land }: Maker): Promise<Record<string, unknown>> {
  await lake.sql("CREATE ROUTE 'acme/orders*' TO orders");
  await land({ 'acme/orders-1.csv': 'id,item,price\n1,tea,3.5\n2,cocoa,4\n' });
  await lake.sql(`
    CREATE STREAMING TABLE dear AS SELECT id, item FROM STREAM(orders) WHERE price > 3.75;
    CREATE MATERIALIZED VIEW totals AS SELECT item, sum(price) AS total FROM orders GROUP BY item;
    CREATE VIEW teas AS SELECT id FROM orders WHERE item = 'tea'`);
  await land({ 'acme/orders-2.csv': 'id,item,price\n3,tea,5\n' });
  await land({ 'acme/orders-bad.csv': 'id,item,price\n4,tea\n' });

  await lake.sql(`
    CREATE TABLE stock PARTITIONED BY (shop) TBLPROPERTIES (
      'delta.enableDeletionVectors' = 'true', 'delta.enableChangeDataFeed' = 'true', 'delta.checkpointInterval' = '3'
    ) AS FROM (VALUES (1, 'a b', 10), (2, 'a b', 20), (3, 'a b', 30), (4, NULL, 40)) AS v(id, shop, n);
    DELETE FROM stock WHERE id = 2;
    ALTER TABLE stock CREATE TAG first AS OF VERSION 0;
    ALTER TABLE stock RENAME COLUMN n TO amount`);
  await lake.sql('UPDATE stock SET amount = amount + 1 WHERE id = 4', { idempotencyKey: 'restock' });

  const { rows } = await lake.sql(`
    CREATE SHARE s; ALTER SHARE s ADD TABLE stock WITH HISTORY; ALTER SHARE s ADD TABLE totals;
    CREATE RECIPIENT partner; CREATE RECIPIENT former; GRANT SELECT ON SHARE s TO RECIPIENT partner;
    GRANT SELECT ON SHARE s TO RECIPIENT former; ALTER RECIPIENT former REVOKE TOKEN`);
  const [token, revokedToken] = rows.map(({ bearerToken }) => bearerToken);
  return { token, revokedToken };
}
