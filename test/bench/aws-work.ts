// Work for the deployed functions. Two rows read the uploads' figures, so those are taken once.
import { deepStrictEqual } from 'node:assert';
import { readFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import pMap from 'p-map';
import { sum } from '../../lib/base/collections.ts';
import { apiOf } from '../../localstack/deploy.ts';
import { clientConfig } from '../../localstack/emulator.ts';
import { deployedStack, type Stack } from './aws-stack.ts';
import { type Usage, usageOf } from './aws-usage.ts';
import { ordersCsv, ordersCsvs } from './inputs.ts';
import { scaled } from './options.ts';

export const FLOOD_FILES = scaled(2000);
const ROWS_EACH = 100;
const ROWS_POSTED = 10;
/** About 10 MB. */
const ROWS_IN_LARGE = 137_000;
const UPLOADERS = 32;
const WARM_UPS = 2;
/** As many as there are commits to a checkpoint, so that a mean holds its share of one. */
const TIMES = 10;

async function post({ deployment }: Stack, path: string, body: string) {
  const response = await apiOf(deployment)(path, { method: 'POST', body });
  if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
  return (await response.json()) as { rows: unknown };
}

/** The table must hold each id below `rows` once. */
async function queryIds(stack: Stack, table: string, rows: number) {
  const sql = `SELECT count(*) AS n, count(DISTINCT id) AS ids, max(id) AS last FROM ${table}`;
  const answer = await post(stack, '/v1/query', JSON.stringify({ sql }));
  deepStrictEqual(answer.rows, [{ n: rows, ids: rows, last: rows - 1 }]);
}

/** Takes a new table past its first checkpoint, as any is that has had a million commits. Until then its log is listed. */
function age(stack: Stack, table: string) {
  const changes = Array.from(
    { length: TIMES },
    (_, turn) => `ALTER TABLE ${table} SET TBLPROPERTIES ('turn' = '${turn}')`,
  );
  return usageOf(stack, () => post(stack, '/v1/sql', JSON.stringify({ sql: changes.join(';') })));
}

function uploader({ deployment: { endpoint, landingBucket: Bucket } }: Stack, table: string) {
  const s3 = new S3Client({ ...clientConfig(endpoint), forcePathStyle: true });
  return async (file: string) =>
    s3.send(new PutObjectCommand({ Bucket, Key: `${table}/${basename(file)}`, Body: await readFile(file) }));
}

/** Each file is loaded before the next is sent. The first few make the table and warm the functions, and are not counted. */
async function oneByOne(stack: Stack, table: string, files: string[]) {
  const upload = uploader(stack, table);
  const usages: Usage[] = [];
  for (const file of files) {
    usages.push(await usageOf(stack, () => upload(file)));
    if (usages.length === 1) await age(stack, table);
  }
  return usages.slice(WARM_UPS);
}

/** Files of 10 MB, one by one and then as many at once. */
export async function largeUploads() {
  const stack = await deployedStack();
  const files = await ordersCsvs(WARM_UPS + 2 * TIMES, ROWS_IN_LARGE);
  const lone = await oneByOne(stack, 'large', files.slice(0, -TIMES));
  const together = await usageOf(stack, () => pMap(files.slice(-TIMES), uploader(stack, 'large')));
  await queryIds(stack, 'large', files.length * ROWS_IN_LARGE);
  const bytes = sum(await pMap(files, async (file) => (await stat(file)).size));
  return { lone, together, files: TIMES, gbEach: bytes / files.length / 1e9 };
}

async function measureUploads() {
  const stack = await deployedStack();
  const upload = uploader(stack, 'landed');
  const files = await ordersCsvs(WARM_UPS + TIMES + FLOOD_FILES, ROWS_EACH);

  const lone = await oneByOne(stack, 'landed', files.slice(0, -FLOOD_FILES));
  let uploadedMs = 0;
  const flood = await usageOf(stack, async () => {
    await pMap(files.slice(-FLOOD_FILES), upload, { concurrency: UPLOADERS });
    uploadedMs = performance.now();
  });
  await queryIds(stack, 'landed', files.length * ROWS_EACH);
  return { lone, flood, uploadedMs };
}

let measuredUploads: ReturnType<typeof measureUploads> | undefined;

/** Lone files and then a flood, into one table. They go straight to the emulator, so no proxy counts them. */
export const uploads = () => (measuredUploads ??= measureUploads());

/** Each query follows a write, so it has a commit and a file to fetch. */
export async function apiCalls() {
  const stack = await deployedStack();
  const [posts, queries]: [Usage[], Usage[]] = [[], []];
  for (let call = 0; call < WARM_UPS + TIMES; call++) {
    const rows = await readFile(await ordersCsv(call * ROWS_POSTED, ROWS_POSTED), 'utf8');
    posts.push(await usageOf(stack, () => post(stack, '/v1/tables/posted/rows', rows)));
    if (call === 0) await age(stack, 'posted');
    queries.push(await usageOf(stack, () => queryIds(stack, 'posted', (call + 1) * ROWS_POSTED)));
  }
  return { posts: posts.slice(WARM_UPS), queries: queries.slice(WARM_UPS) };
}
