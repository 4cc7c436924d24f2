// The routes by which a client keeps a connection across requests. Its statements go to /v1/query and /v1/sql.
import * as z from 'zod';
import type { SqlOptions } from '../lake/script.ts';
import { NO_QUERY } from './fields.ts';
import { jobResponse } from './job-routes.ts';
import { acceptedFormat } from './media-types.ts';
import { type Call, type HttpRoute, route } from './route.ts';

const CONNECTION = z.object({
  status: z.enum(['idle', 'open', 'failed']).describe('That of its transaction.'),
  schema: z.string(),
});

/** Runs SQL on a connection. Headers tell how that leaves it, also beside an error. */
export async function sqlOnConnection(
  { lake, context, send }: Call<unknown, unknown>,
  id: string,
  sql: string,
  options: SqlOptions & { patienceMs?: number },
): Promise<Response> {
  const format = acceptedFormat(context);
  const answer = await lake.connections.sql(id, format, sql, {
    ...options,
    onEnd({ status, schema }) {
      // Hono copies these to whichever response follows.
      context.res.headers.set('silt-transaction', status);
      context.res.headers.set('silt-schema', encodeURIComponent(schema));
    },
  });
  return 'job' in answer ? jobResponse(answer.job, 202) : send(answer.rows, format);
}

export const CONNECTION_ROUTES: HttpRoute[] = [
  route({
    method: 'post',
    path: '/v1/connections',
    id: 'openConnection',
    right: 'user',
    summary: 'Opens a connection, on which USE, temporary names and a transaction outlast a request',
    query: NO_QUERY,
    answer: CONNECTION.extend({ id: z.string() }),
    handle: async ({ lake, options }) => Response.json(await lake.connections.create(options)),
  }),
  route({
    method: 'get',
    path: '/v1/connections/{id}',
    id: 'getConnection',
    right: 'user',
    summary: "A connection's schema, and the status of its transaction",
    query: NO_QUERY,
    answer: CONNECTION,
    handle: async ({ lake, options, context }) =>
      Response.json(await lake.connections.get(context.req.param('id') ?? '', options)),
  }),
  route({
    method: 'post',
    path: '/v1/connections/{id}/cancel',
    id: 'cancelStatement',
    right: 'user',
    summary: 'Stops the request that is running on a connection',
    query: NO_QUERY,
    answer: z.object({}),
    async handle({ lake, options, context }) {
      await lake.connections.cancel(context.req.param('id') ?? '', options);
      return Response.json({});
    },
  }),
  route({
    method: 'post',
    path: '/v1/connections/{id}/close',
    id: 'closeConnection',
    right: 'user',
    summary: 'Rolls back any open transaction, and drops the temporary names',
    query: NO_QUERY,
    answer: z.object({}),
    async handle({ lake, options, context }) {
      await lake.connections.close(context.req.param('id') ?? '', options);
      return Response.json({});
    },
  }),
];
