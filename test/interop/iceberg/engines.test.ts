// DuckDB, Spark and Trino read the published tables through the REST catalog. pyiceberg's turn is in ../iceberg.test.ts.
import { expect, onTestFinished, test } from 'vitest';
import { startTrino } from '../../support/trino.ts';
import { usePeer } from '../peer.ts';
import { sparkEnvironment } from '../spark/environment.ts';
import { JAVA_OPTIONS, SETTINGS } from '../spark/session.ts';
import { servedStory } from './story.ts';

const peer = usePeer(import.meta.dirname, () =>
  sparkEnvironment({
    jars: ['org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0'],
    javaOptions: [JAVA_OPTIONS],
    settings: {
      ...SETTINGS,
      'spark.sql.extensions': '',
      'spark.sql.catalog.spark_catalog': 'builtin',
    },
  }),
);

test('DuckDB, Spark and Trino read the same rows as we do', { timeout: 1_800_000 }, async () => {
  const { catalog, reads, expectSame } = await servedStory();
  const asked = (code: string) => peer(code, { catalog }).catch((error: Error) => error.message.slice(-600));
  const inDuckDB = `in_duckdb(**catalog).sql("SELECT schema || '.' || name FROM (SHOW ALL TABLES)").fetchall()`;
  expect.soft(await asked(inDuckDB)).toEqual(expect.arrayContaining([['lake.main.few'], ['shop.orders']]));
  for (const read of reads) await expectSame(peer, 'by_duckdb', read);

  for (const read of reads) await expectSame(peer, 'by_spark', read);
  // The log rounds these bounds, so an answer from them would be wrong.
  const latest = `str(in_spark(**catalog).sql("SELECT max(wall) FROM silt.main.scalars").first()[0])`;
  expect.soft(await asked(latest)).toBe('2026-03-08 02:30:00.000001');
  await asked('in_spark(**catalog).stop()');

  const trino = await startTrino({
    silt: {
      'connector.name': 'iceberg',
      'iceberg.catalog.type': 'rest',
      'iceberg.rest-catalog.uri': catalog.uri,
      'iceberg.rest-catalog.security': 'OAUTH2',
      'iceberg.rest-catalog.oauth2.token': catalog.token,
    },
  });
  onTestFinished(trino.stop);
  for (const read of reads) await expectSame(peer, 'by_trino', read, { port: trino.port });
  expect.soft(await trino.sql('SHOW TABLES FROM silt.shop')).toEqual([['cloned'], ['mapped'], ['orders']]);
  await expect(trino.sql('DROP TABLE silt.shop.orders')).rejects.toThrow();
  await expectSame(peer, 'by_duckdb', { table: 'shop.orders' });
});
