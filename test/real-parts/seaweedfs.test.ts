// A real S3 server, whose conditional writes are truly concurrent. The emulator takes one request at a time.
import { randomUUID } from 'node:crypto';
import { S3Client } from '@aws-sdk/client-s3';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { MIB } from '../../lib/base/limits.ts';
import { openLake } from '../../lib/lake/open.ts';
import { prefixed } from '../../lib/storage/prefixed.ts';
import { s3Settings } from '../../lib/storage/s3/aws-storage.ts';
import { S3Store } from '../../lib/storage/s3/s3-store.ts';
import { storeContract } from '../storage/contract.ts';
import { launchSilt, outputOf } from '../support/cli.ts';
import { temporaryFolder, writeFiles } from '../support/lake.ts';
import { startS3Server } from '../support/s3-server.ts';

const range = (count: number) => [...Array(count).keys()];
const ascending = (numbers: unknown[]) => numbers.map(Number).toSorted((a, b) => a - b);

let bucket: string;

beforeAll(async () => {
  const server = await startS3Server();
  ({ bucket } = server);
  for (const name of Object.keys(process.env)) if (/^(AWS|SILT)_/.test(name)) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(server.environment)) vi.stubEnv(name, value);
  return () => {
    vi.unstubAllEnvs();
    return server.stop();
  };
});

const newStore = (prefix = randomUUID()) =>
  prefixed(new S3Store(new S3Client(s3Settings()), bucket), `${prefix}/`);

/** Lakes that share a prefix of the bucket, and nothing else. */
async function writers(count: number, url = `s3://${bucket}/${randomUUID()}`) {
  const lakes = await Promise.all(range(count).map(() => openLake(url)));
  for (const lake of lakes) onTestFinished(() => lake.close());
  return { url, lakes, first: lakes[0]! };
}

storeContract('SeaweedFS', () => newStore());

test('of racing uploads in several parts, exactly one wins, and its bytes are whole', async () => {
  const store = newStore();
  const contents = range(3).map((racer) => Buffer.alloc(9 * MIB, racer));
  const paths = writeFiles(temporaryFolder(), Object.fromEntries(contents.entries()));
  const wins = await Promise.all(paths.map((path) => store.createFrom('large', path)));
  expect(wins.filter(Boolean)).toHaveLength(1);
  expect((await store.get('large'))?.bytes.equals(contents[wins.indexOf(true)]!)).toBe(true);
});

test('eight writers append at once, and each write has a version of its own', async () => {
  const { lakes, first } = await writers(8);
  await first.sql("CREATE TABLE t (id BIGINT) TBLPROPERTIES ('silt.maintain' = 'false')");
  const versions: number[] = [];
  await Promise.all(
    lakes.map(async (lake, writer) => {
      for (const turn of range(5))
        versions.push((await lake.table('t').append([{ id: writer * 5 + turn }])).version);
    }),
  );
  expect(ascending(versions)).toEqual(range(41).slice(1));
  expect(ascending((await first.sql('FROM t')).rows.map(({ id }) => id))).toEqual(range(40));
  expect(await first.check('t')).toMatchObject([{ faults: [] }]);
});

test('racing updates of one row lose none', async () => {
  const { lakes, first } = await writers(4);
  await first.sql('CREATE TABLE t AS SELECT 0 AS n');
  await Promise.all(lakes.map((lake) => lake.sql('UPDATE t SET n = n + 1; UPDATE t SET n = n + 1')));
  expect((await first.sql('FROM t')).rows).toEqual([{ n: 8 }]);
});

test('processes that race to create a table from the same files load each file once', async () => {
  const { url, first } = await writers(1);
  const files = writeFiles(
    temporaryFolder(),
    Object.fromEntries(range(6).map((id) => [`${id}.csv`, `id\n${id}\n`])),
  );
  const shares = [files.slice(0, 4), files.slice(2), files];
  await Promise.all(shares.map((share) => outputOf(launchSilt(['--lake', url, 'ingest', 't', ...share]))));
  expect(ascending((await first.sql('FROM t')).rows.map(({ id }) => id))).toEqual(range(6));
  expect(await first.check('t')).toMatchObject([{ faults: [] }]);
});

test('silt doctor passes a lake in a bucket, and leaves it empty', async () => {
  const prefix = randomUUID();
  const report = await outputOf(launchSilt(['--lake', `s3://${bucket}/${prefix}`, 'doctor']));
  expect(report).toMatch(/^ok +storage[^]*^ok +job[^]*^ok +cleanup/m);
  expect(await toArray(newStore(prefix).list(''))).toEqual([]);
});
