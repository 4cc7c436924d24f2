import * as z from 'zod';
import type { DatasetOptions } from '../lake/table/dataset.ts';
import { count, versionOrTag } from './fields.ts';
import { type Call, type HttpRoute, route } from './route.ts';

/** Where a server whose store signs no URLs serves a dataset's files. */
export const DATASET_FILES = '/v1/files';

const QUERY = {
  version: versionOrTag.optional().describe('Its number, or a tag; the newest by default.'),
  timestamp: z.string().optional().describe('ISO 8601; UTC unless it has an offset.'),
  shards: count.optional().describe('Into how many shards of equal length the rows are cut.'),
  shard: count.optional().describe('Only the files of this one, counting from 0.'),
};

const DATASET = z.object({
  table: z.string(),
  tableId: z.string(),
  version: z.int(),
  tags: z.array(z.string()),
  columns: z.array(z.looseObject({ name: z.string(), type: z.string() })),
  numRecords: z.int(),
  shards: z.int(),
  expiresAt: z.string(),
  files: z.array(z.object({ url: z.string(), size: z.int(), rows: z.int(), shard: z.int() })),
});

async function handle({
  lake,
  table,
  query,
  options,
  context,
  send,
}: Call<DatasetOptions, undefined>): Promise<Response> {
  const base = new URL(DATASET_FILES, context.req.url).href;
  const { links, patienceMs } = lake.transfers;
  const expiresAt = new Date(links.expiryMs).toISOString();
  const dataset = await lake
    .table(table)
    .dataset({ ...query, ...options, patienceMs }, (file) => links.to(file, base));
  const bytes = Buffer.from(JSON.stringify({ ...dataset, expiresAt }));
  const response = await send(
    {
      columns: [],
      stats: { filesRead: 0, filesSkipped: 0, bytesFetched: 0 },
      size: bytes.length,
      async *read() {
        yield bytes;
      },
      discard: async () => undefined,
    },
    'json',
  );
  response.headers.set('cache-control', 'no-store');
  return response;
}

export const DATASET_ROUTES: HttpRoute[] = [
  route({
    method: 'get',
    path: '/v1/tables/{table}/dataset',
    id: 'readDataset',
    right: 'user',
    summary: 'One version as signed Parquet URLs, with its live rows and logical columns',
    query: z.strictObject(QUERY),
    answer: DATASET,
    handle,
  }),
  route({
    method: 'post',
    path: '/v1/tables/{table}/dataset',
    id: 'tagDataset',
    right: 'user',
    summary: 'The same, after tagging the version against vacuum',
    query: z.strictObject({
      ...QUERY,
      tag: z.string().describe('One that is there already is not moved, and gives the version.'),
    }),
    answer: DATASET,
    writes: true,
    handle,
  }),
];
