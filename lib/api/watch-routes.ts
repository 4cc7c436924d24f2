// The routes for looking after a lake: receipts, dry runs, retries, problems, health and lineage.
import * as z from 'zod';
import { assertFileSize } from '../formats/decode.ts';
import { previewListing } from '../ingest/dry-run/dry-run.ts';
import { RECEIPT_STATUSES, receiptListing } from '../ingest/load/receipt-view.ts';
import { problemListing } from '../lake/status/lake-status.ts';
import { count, NO_QUERY } from './fields.ts';
import { type Call, type HttpRoute, route } from './route.ts';

const GRAPH = z.object({
  edges: z.array(z.object({ from: z.string(), to: z.string(), kind: z.enum(['stream', 'query', 'clone']) })),
  states: z.record(
    z.string(),
    z.looseObject({
      freshness: z.enum(['current', 'behind', 'failed', 'source_behind', 'source_failed']),
      behind: z.array(z.string()),
      refreshError: z.string().nullable(),
    }),
  ),
});

const HEALTH = z.object({
  version: z.int(),
  targetFileBytes: z.int(),
  fileSizes: z
    .array(z.object({ fromBytes: z.int(), numFiles: z.int(), sizeInBytes: z.int() }))
    .describe('Each band ends where the next starts.'),
  numDeletedRows: z.int().describe('Rows that deletion vectors hide.'),
  maintenance: z
    .array(z.looseObject({ at: z.string(), action: z.string(), outcome: z.string(), reason: z.string() }))
    .describe("The planner's steps, newest first."),
});

const FIGURE = z.string().nullable().describe('Null where the log does not tell it exactly.');
const STATISTICS = z.object({
  version: z.int(),
  columns: z.array(z.object({ name: z.string(), nulls: FIGURE, min: FIGURE, max: FIGURE, distinct: FIGURE })),
});

const LOAD_FILTER = z.strictObject({
  file: z.string().optional().describe('A path under landing/, or its end.'),
  status: z.enum(RECEIPT_STATUSES).optional(),
  limit: count.optional().describe('Only the newest so many.'),
  before: z
    .string()
    .optional()
    .describe("Only those before a time, or before a receipt's `at`, `table` and `file`, joined by commas."),
});

function listLoads({
  lake,
  table,
  query,
  rows,
}: Call<z.infer<typeof LOAD_FILTER>, undefined>): Promise<Response> {
  return rows(async (format) =>
    lake.listAs(format, await lake.files.loads({ ...query, table: table || undefined })),
  );
}

export const WATCH_ROUTES: HttpRoute[] = [
  route({
    method: 'get',
    path: '/v1/loads',
    id: 'listAllLoads',
    right: 'user',
    summary: "The receipts of every table's files, oldest first",
    query: LOAD_FILTER,
    answer: 'rows',
    handle: listLoads,
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}/loads',
    id: 'listLoads',
    right: 'user',
    summary: "The receipts of a table's files, oldest first",
    query: LOAD_FILTER,
    answer: 'rows',
    handle: listLoads,
  }),
  route({
    method: 'post',
    path: '/v1/tables/{table}/retry',
    id: 'retry',
    right: 'user',
    summary: "Loads a table's rejected files again, and answers their receipts",
    query: z.strictObject({
      file: z.string().min(1).optional().describe('Only this path under landing/, as its receipt has it.'),
      sha256: z.string().min(1).optional().describe('Only the bytes with this hash.'),
    }),
    answer: 'rows',
    writes: true,
    handle: ({ lake, table, query, rows }) =>
      rows(async (format) => lake.listAs(format, receiptListing(await lake.files.retry(table, query)))),
  }),
  route({
    method: 'post',
    path: '/v1/tables/{table}/dry-run',
    id: 'dryRun',
    right: 'user',
    summary: 'Tells what loading the body as a file would do, and writes nothing',
    query: z.strictObject({
      name: z.string().describe('Such as 2026/orders.csv.'),
      force: z
        .stringbool()
        .optional()
        .describe(
          "Passes over the name's receipts, as is right where the body is only a file's first lines.",
        ),
    }),
    body: 'file',
    answer: 'rows',
    handle({ lake, table, query: { name, force }, options, context: { req }, rows }) {
      assertFileSize(Number(req.header('content-length') ?? 0), lake.limits);
      const file = { content: req.raw.body ?? new Uint8Array() };
      return rows(async (format) =>
        lake.listAs(
          format,
          previewListing(await lake.files.dryRun(table, file, { ...options, as: name, force })),
        ),
      );
    },
  }),
  route({
    method: 'get',
    path: '/v1/destination',
    id: 'findDestination',
    right: 'user',
    summary: 'The table that a file in landing would go to',
    query: z.strictObject({ file: z.string().min(1).describe('A path under landing/.') }),
    answer: z.object({
      table: z.string().nullable().describe('Null where the path names none that the caller may load.'),
    }),
    handle: async ({ lake, query }) =>
      Response.json({ table: await lake.transfers.destinationOf(query.file) }),
  }),
  route({
    method: 'get',
    path: '/v1/status',
    id: 'listProblems',
    right: 'user',
    summary:
      'What needs attention: rejected files, late feeds, and failed tests, schedules, refreshes, jobs and maintenance',
    query: NO_QUERY,
    answer: 'rows',
    handle: ({ lake, rows }) =>
      rows(async (format) => lake.listAs(format, problemListing(await lake.status.problems()))),
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}/health',
    id: 'readHealth',
    right: 'user',
    summary: "The sizes of a table's files, and its last maintenance",
    query: NO_QUERY,
    answer: HEALTH,
    handle: async ({ lake, table }) => Response.json(await lake.maintenance.health(table)),
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}/statistics',
    id: 'readStatistics',
    right: 'user',
    summary: "Each column's nulls, range and distinct count, as far as the log tells them",
    query: NO_QUERY,
    answer: STATISTICS,
    handle: async ({ lake, table }) => Response.json(await lake.table(table).statistics()),
  }),
  route({
    method: 'get',
    path: '/v1/lineage',
    id: 'readAllLineage',
    right: 'user',
    summary: 'What each derived table and clone comes from, and how fresh each derived one is',
    query: NO_QUERY,
    answer: GRAPH,
    handle: async ({ lake }) => Response.json(await lake.pipelines.lineage()),
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}/lineage',
    id: 'readLineage',
    right: 'user',
    summary: 'The tables that it comes from and that come from it, and how fresh each derived one is',
    query: NO_QUERY,
    answer: GRAPH.extend({
      table: z.string(),
      upstream: z.array(z.string()),
      downstream: z.array(z.string()),
    }),
    handle: async ({ lake, table }) => Response.json(await lake.table(table).lineage()),
  }),
];
