import { sum } from '../../lib/base/collections.ts';
import type { Usage } from './aws-usage.ts';
import { apiCalls, FLOOD_FILES, uploads } from './aws-work.ts';
import type { Row } from './harness.ts';
import type { Kind } from './proxy.ts';

/** Dollars per million, at list prices in us-east-1 on arm64. Deleting from S3 is free. */
const PRICES = {
  'S3 PUT/LIST': 5,
  'S3 GET': 0.4,
  'DynamoDB writes': 0.625,
  'DynamoDB reads': 0.125,
  SQS: 0.4,
  'Lambda calls': 0.2,
  'API calls': 1,
  'GB-seconds': 13.3,
};

type Amounts = Record<keyof typeof PRICES, number>;

/** Adds what AWS bills and no proxy sees: the upload, each event that S3 sends, and Lambda's use of its queues. */
function amountsOf(usages: Usage[], uploaded: number): Amounts {
  const [requests, runs] = [usages.flatMap((usage) => usage.requests), usages.flatMap((usage) => usage.runs)];
  const count = (kind: Kind) => requests.filter((request) => request.kind === kind).length;
  const announced = requests.filter(
    ({ method, path, status }) =>
      method === 'PUT' && status === 200 && /^\/[^/]+\/tables\/.*\.json$/.test(path),
  );
  const fromApi = runs.filter(({ service }) => service === 'read' || service === 'write');
  const receivesAndDeletes = 2 * (runs.length - fromApi.length);
  return {
    'S3 PUT/LIST': count('S3 PUT/LIST') + uploaded,
    'S3 GET': count('S3 GET'),
    'DynamoDB writes': count('DynamoDB write'),
    'DynamoDB reads': count('DynamoDB read'),
    SQS: count('SQS') + uploaded + announced.length + receivesAndDeletes,
    'Lambda calls': runs.length,
    'API calls': fromApi.length,
    'GB-seconds': sum(runs.map(({ ms, memoryMib }) => (ms / 1000) * (memoryMib / 1024))),
  };
}

function lineOf(work: string, amounts: Amounts, times: number) {
  const items = Object.keys(PRICES) as (keyof Amounts)[];
  const dollars = sum(items.map((item) => amounts[item] * PRICES[item])) / times;
  return [
    work,
    ...items.map((item) => String(Number((amounts[item] / times).toPrecision(3)))),
    dollars.toFixed(2),
  ];
}

export const AWS_COST: Row = {
  name: 'aws-cost',
  work: 'the mean use of warm functions, with the upload and a share of checkpoints; each query follows a commit',
  async run() {
    const { lone, flood } = await uploads();
    const { posts, queries } = await apiCalls();
    const table = [
      ['', ...Object.keys(PRICES), '$ per million'],
      lineOf('a lone small file', amountsOf(lone, lone.length), lone.length),
      lineOf('a file in a flood', amountsOf([flood], FLOOD_FILES), FLOOD_FILES),
      lineOf('a POST of 10 rows', amountsOf(posts, 0), posts.length),
      lineOf('a small query', amountsOf(queries, 0), queries.length),
    ];
    return { table, targets: [] };
  },
};
