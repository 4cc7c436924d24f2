// Work for the deployed functions. Two rows read the uploads' figures, so those are taken once.
import { deepStrictEqual } from 'node:assert';
import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import pMap from 'p-map';
import { apiOf } from '../../localstack/deploy.ts';
import { clientConfig } from '../../localstack/emulator.ts';
import { deployedStack, type Stack } from './aws-stack.ts';
import { type Usage, usageOf } from './aws-usage.ts';
import { ordersCsv, ordersCsvs } from './inputs.ts';

export const FLOOD_FILES = 2000;
const ROWS_EACH = 100;
const ROWS_POSTED = 10;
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

async function measureUploads() {
  const stack = await deployedStack();
  const { endpoint, landingBucket: Bucket } = stack.deployment;
  const s3 = new S3Client({ ...clientConfig(endpoint), forcePathStyle: true });
  const upload = async (file: string) =>
    s3.send(new PutObjectCommand({ Bucket, Key: `landed/${basename(file)}`, Body: await readFile(file) }));
  const files = await ordersCsvs(WARM_UPS + TIMES + FLOOD_FILES, ROWS_EACH);

  const lone: Usage[] = [];
  for (const file of files.slice(0, -FLOOD_FILES)) lone.push(await usageOf(stack, () => upload(file)));
  let uploadedMs = 0;
  const flood = await usageOf(stack, async () => {
    await pMap(files.slice(-FLOOD_FILES), upload, { concurrency: UPLOADERS });
    uploadedMs = performance.now();
  });
  await queryIds(stack, 'landed', files.length * ROWS_EACH);
  return { lone: lone.slice(WARM_UPS), flood, uploadedMs };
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
    queries.push(await usageOf(stack, () => queryIds(stack, 'posted', (call + 1) * ROWS_POSTED)));
  }
  return { posts: posts.slice(WARM_UPS), queries: queries.slice(WARM_UPS) };
}
