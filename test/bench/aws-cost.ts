import { sum } from '../../lib/base/collections.ts';
import { idleBill } from './aws-idle.ts';
import { PRICES } from './aws-prices.ts';
import { deployedStack } from './aws-stack.ts';
import type { Usage } from './aws-usage.ts';
import { apiCalls, FLOOD_FILES, largeUploads, uploads } from './aws-work.ts';
import type { Row } from './harness.ts';
import type { Kind } from './proxy.ts';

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

const ITEMS = Object.keys(PRICES) as (keyof Amounts)[];

/** What one piece of work uses, and what a million of them cost. */
function meanOf(usages: Usage[], uploaded: number, times = usages.length) {
  const amounts = amountsOf(usages, uploaded);
  const dollars = sum(ITEMS.map((item) => amounts[item] * PRICES[item])) / times;
  const forRequests = dollars - (amounts['GB-seconds'] * PRICES['GB-seconds']) / times;
  const cells = ITEMS.map((item) => String(Number((amounts[item] / times).toPrecision(3))));
  return { dollars, cells: [...cells, forRequests.toFixed(2), dollars.toFixed(2)] };
}

export const AWS_COST: Row = {
  name: 'aws-cost',
  work: 'the mean use of warm functions, with the upload and a share of checkpoints; each query follows a commit',
  async run() {
    const { lone, flood } = await uploads();
    const large = await largeUploads();
    const { posts, queries } = await apiCalls();
    const idle = await idleBill(await deployedStack());
    const [file, post] = [meanOf(lone, lone.length), meanOf(posts, 0)];
    const loneLarge = meanOf(large.lone, large.files);
    const largeTogether = meanOf([large.together], large.files, large.files);
    const perGb = ({ dollars }: { dollars: number }) => dollars / large.gbEach / 1000;
    return {
      table: [
        ['', ...ITEMS, '$ per million, less run time', '$ per million'],
        ['a lone small file', ...file.cells],
        ['a file in a flood', ...meanOf([flood], FLOOD_FILES, FLOOD_FILES).cells],
        ['a lone file of 10 MB', ...loneLarge.cells],
        ['a file of 10 MB, among ten', ...largeTogether.cells],
        ['a POST of 10 rows', ...post.cells],
        ['a small query', ...meanOf(queries, 0).cells],
      ],
      details: idle.table,
      targets: [
        { what: '$ for a million lone files', value: file.dollars, atMost: 60 },
        { what: '$ for a million POSTs', value: post.dollars, atMost: 45 },
        { what: '$ for 1,000 GB of 10 MB files, one at a time', value: perGb(loneLarge), atMost: 7.5 },
        { what: '$ for 1,000 GB of 10 MB files, ten at a time', value: perGb(largeTogether), atMost: 7.5 },
        { what: '$ a month for an idle lake of 50 tables', value: idle.dollars, atMost: 2 },
        { what: 'the same, less what is always free', value: idle.dollarsPastFree, atMost: 2 },
      ],
    };
  },
};
