// The HTTP routes for tables, rows and SQL. The other routes are in the files named *-routes.ts.
import * as z from 'zod';
import { assertFileSize } from '../formats/decode.ts';
import { ReadVersions } from '../catalog/read-versions.ts';
import { CONNECTION_ROUTES, sqlOnConnection } from './connection-routes.ts';
import { count, NO_QUERY, versionOrTag } from './fields.ts';
import { DEFINITION_ROUTES } from './definition-routes.ts';
import { JOB, JOB_ROUTES, jobResponse } from './job-routes.ts';
import { acceptedFormat, bodyExtension } from './media-types.ts';
import { type HttpRoute, route } from './route.ts';
import { WATCH_ROUTES } from './watch-routes.ts';

const names = z.string().transform((list) =>
  list
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean),
);

const STATEMENT = z.strictObject({
  sql: z.string(),
  params: z
    .union([z.array(z.unknown()), z.record(z.string(), z.unknown())])
    .nullish()
    .describe('A list for ? and $1, or an object for $name.'),
  engine: z.literal('athena').optional().describe("Runs one query in Athena, in Athena's dialect."),
  connection: z.string().optional().describe('The id of the connection to run it on.'),
});

const SCRIPT = STATEMENT.extend({
  stopWith: z
    .string()
    .optional()
    .describe('The id of a connection that it does not run on, and whose cancel or close stops it.'),
}).refine(({ connection, stopWith }) => connection === undefined || stopWith === undefined, {
  path: ['stopWith'],
  message: 'does not go with connection',
});

const VERSIONS = z.record(
  z.string(),
  z.strictObject({ id: z.string(), version: z.preprocess(String, count) }),
);

const versionsText = z
  .string()
  .transform((text, context): unknown => {
    try {
      return JSON.parse(text);
    } catch {
      context.addIssue('is not JSON');
      return z.NEVER;
    }
  })
  .pipe(VERSIONS)
  .transform((versions) => new ReadVersions(versions));

const QUERY = STATEMENT.extend({
  versions: VERSIONS.optional().describe(
    "With {}, a query's JSON answer lists the versions that it read. Send those to read them again.",
  ),
});

const DETAIL = z.looseObject({
  name: z.string(),
  version: z.int(),
  columns: z.array(
    z.object({ name: z.string(), type: z.string(), nullable: z.boolean(), comment: z.string().nullable() }),
  ),
  partitionColumns: z.array(z.string()),
  numFiles: z.int(),
  numRecords: z.int().nullable(),
  sizeInBytes: z.int(),
  properties: z.record(z.string(), z.string()),
});

export const ROUTES: HttpRoute[] = [
  route({
    method: 'get',
    path: '/v1/me',
    id: 'describeCaller',
    right: 'user',
    summary: 'Who is calling',
    query: NO_QUERY,
    answer: z.object({
      name: z.string().nullable().describe('The name that their commits carry, if any.'),
      userId: z.string().nullable().describe("Null for the lake's owner. No later user has the same."),
    }),
    handle: async ({ lake, options }) =>
      Response.json({ name: options.userName ?? null, userId: lake.user?.id ?? null }),
  }),
  route({
    method: 'get',
    path: '/v1/tables',
    id: 'listTables',
    right: 'user',
    summary: 'The catalog',
    query: z.strictObject({
      q: z.string().optional().describe('Text to find in table names, column names and comments.'),
    }),
    answer: 'rows',
    handle: (call) =>
      call.rows(async (format) => call.lake.listAs(format, await call.lake.tables(call.query.q))),
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}',
    id: 'describeTable',
    right: 'user',
    summary: "A table's schema, size and version",
    query: NO_QUERY,
    answer: DETAIL,
    handle: async ({ lake, table }) => Response.json(await lake.table(table).describe()),
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}/history',
    id: 'listCommits',
    right: 'user',
    summary: "A table's commits, newest first",
    query: z.strictObject({ limit: count.optional() }),
    answer: 'rows',
    handle: (call) =>
      call.rows(async (format) =>
        call.lake.listAs(format, await call.lake.table(call.table).history(call.query.limit)),
      ),
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}/rows',
    id: 'readRows',
    right: 'user',
    summary: "A table's rows, at any version",
    query: z.strictObject({
      columns: names.optional().describe('Names, separated by commas.'),
      where: z.string().optional().describe('One SQL expression, with no subquery.'),
      limit: count.optional(),
      version: versionOrTag.optional().describe('Its number, or a tag.'),
      timestamp: z.string().optional().describe('ISO 8601; UTC unless it has an offset.'),
      versions: versionsText.optional().describe("For a view: a query's `versions`, as JSON."),
    }),
    answer: 'rows',
    handle: (call) =>
      call.rows((format) => call.lake.table(call.table).readAs(format, { ...call.query, ...call.options })),
  }),
  route({
    method: 'get',
    path: '/v1/tables/{table}/changes',
    id: 'readChanges',
    right: 'user',
    summary: 'The change feed. The version to go on from is in `next`, and in the header Silt-Next-Version',
    query: z.strictObject({
      from: versionOrTag.optional().describe('The first version, or a tag; 0 by default.'),
      to: versionOrTag.optional().describe('The last version, or a tag; the newest by default.'),
    }),
    answer: 'rows',
    async handle({ lake, table, query: { from = 0, to }, options, rows }) {
      let next = 0;
      const response = await rows(async (format) => {
        const changes = await lake.table(table).changesAs(format, { from, to, ...options });
        ({ next } = changes);
        return changes;
      });
      response.headers.set('silt-next-version', String(next));
      return response;
    },
  }),
  route({
    method: 'post',
    path: '/v1/tables/{table}/rows',
    id: 'writeRows',
    right: 'user',
    summary: 'Writes a body in any landing format, creating the table if need be',
    query: z
      .strictObject({
        mode: z.enum(['append', 'overwrite', 'upsert']).default('append'),
        key: names
          .optional()
          .describe("The columns that an upsert matches rows by; the table's silt.ingest.key by default."),
      })
      .refine(({ mode, key }) => mode === 'upsert' || !key, {
        path: ['key'],
        message: 'goes with mode=upsert',
      }),
    body: 'file',
    answer: z.object({ version: z.int(), rows: z.int(), note: z.string().optional() }),
    writes: true,
    isKeyed: true,
    async handle({ lake, table, query, options, context: { req } }) {
      assertFileSize(Number(req.header('content-length') ?? 0), lake.limits);
      const rows = {
        content: req.raw.body ?? new Uint8Array(),
        extension: bodyExtension(req.header('content-type')),
      };
      const written = await lake
        .table(table)
        [query.mode](rows, { ...options, ...(query.key && { key: query.key }) });
      return Response.json({ version: written.version, rows: written.rows, note: written.note });
    },
  }),
  route({
    method: 'post',
    path: '/v1/tables/{table}/unload',
    id: 'unload',
    right: 'user',
    summary: "Takes a file's rows back out in one commit, or dismisses its rejection",
    query: z.strictObject({
      file: z.string().min(1).describe("Its path under landing/, the end of that, or a marker's folder."),
      version: count.optional().describe('Of several loads under one name, only this one.'),
      rejected: z
        .string()
        .min(1)
        .optional()
        .describe(
          'Only dismisses the rejection of the bytes with this SHA-256, or with `unread` one that has none.',
        ),
    }),
    answer: z.object({ version: z.int(), rows: z.int(), receipts: z.array(z.looseObject({})) }),
    writes: true,
    isKeyed: true,
    handle: async ({ lake, table, query: { file, ...which }, options }) =>
      Response.json(await lake.files.unload(table, file, { ...options, ...which })),
  }),
  route({
    method: 'post',
    path: '/v1/tables/{table}/uploads',
    id: 'createUpload',
    right: 'user',
    summary: 'A URL that takes one file into landing, for files too large to POST',
    query: z.strictObject({
      name: z
        .string()
        .optional()
        .describe(
          'Such as 2026/orders.csv. With none, it gets a new one and its content decides the format.',
        ),
    }),
    answer: z.object({
      url: z.string(),
      method: z.literal('PUT'),
      file: z.string(),
      expiresAt: z.string().nullable(),
    }),
    isKeyed: true,
    async handle({ lake, table, query, options, context }) {
      const upload = await lake.transfers.upload(table, query.name, options.idempotencyKey);
      const local = new URL(`${context.req.path}?name=${encodeURIComponent(upload.name)}`, context.req.url);
      return Response.json({
        url: upload.url ?? local.href,
        method: 'PUT',
        file: upload.file,
        expiresAt: upload.expiresAt ?? null,
      });
    },
  }),
  route({
    method: 'post',
    path: '/v1/query',
    id: 'query',
    right: 'user',
    summary: 'Runs SQL that only reads',
    query: z.strictObject({ limit: count.optional().describe('Only the first so many rows.') }),
    body: QUERY,
    answer: 'rows',
    accepted: JOB,
    async handle(call) {
      const { sql, params, engine, versions, connection } = call.body;
      const options = {
        ...call.options,
        ...call.query,
        params: params ?? undefined,
        engine,
        versions: versions && new ReadVersions(versions),
        readOnly: true,
        // Only its size makes a job of it.
        patienceMs: engine ? undefined : Number.POSITIVE_INFINITY,
      };
      if (connection !== undefined) return sqlOnConnection(call, connection, sql, options);
      if (engine) return call.rows((format) => call.lake.sqlAs(format, sql, options));
      const format = acceptedFormat(call.context);
      const answer = await call.lake.jobs.sql(format, sql, options);
      return 'job' in answer ? jobResponse(answer.job, 202) : call.send(answer.rows, format);
    },
  }),
  route({
    method: 'post',
    path: '/v1/sql',
    id: 'runSql',
    right: 'user',
    summary: 'Runs any statements',
    query: NO_QUERY,
    body: SCRIPT,
    answer: 'rows',
    accepted: JOB,
    writes: true,
    isKeyed: true,
    async handle(call) {
      const { lake, body, context, send } = call;
      const options = {
        ...call.options,
        params: body.params ?? undefined,
        engine: body.engine,
        patienceMs: lake.limits.requestTimeMs,
      };
      if (body.connection !== undefined) return sqlOnConnection(call, body.connection, body.sql, options);
      const format = acceptedFormat(context);
      const answer = await (body.stopWith === undefined
        ? lake.jobs.sql(format, body.sql, options)
        : lake.connections.hold(body.stopWith, call.options, (cancelled) =>
            lake.jobs.sql(format, body.sql, { ...options, cancelled }),
          ));
      return 'job' in answer ? jobResponse(answer.job, 202) : send(answer.rows, format);
    },
  }),
  ...CONNECTION_ROUTES,
  ...DEFINITION_ROUTES,
  ...JOB_ROUTES,
  ...WATCH_ROUTES,
];

/** Takes an upload on a local server, where there is no bucket to sign a URL for. */
export const LOCAL_UPLOAD: HttpRoute = route({
  method: 'put',
  path: '/v1/tables/{table}/uploads',
  id: 'upload',
  right: 'user',
  summary: "Puts a file in a local lake's landing folder",
  query: z.strictObject({ name: z.string() }),
  body: 'file',
  answer: z.object({ file: z.string() }),
  handle: async ({ lake, table, query, context: { req } }) =>
    Response.json({
      file: await lake.transfers.receive(table, query.name, req.raw.body ?? new Uint8Array()),
    }),
});
