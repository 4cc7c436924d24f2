import * as z from 'zod';
import { VERSION } from '../base/version.ts';
import { MEDIA_TYPES } from '../formats/output/media-types.ts';
import type { HttpRoute } from './route.ts';

const ROWS = z.object({
  columns: z.array(z.object({ name: z.string(), type: z.string() })),
  rows: z.array(z.record(z.string(), z.unknown())),
});

const PROBLEM = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string(),
  detail: z.string(),
});

function schemaOf(type: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...schema } = z.toJSONSchema(type, { io: 'input' });
  return schema;
}

function anyFormat(json: object): Record<string, object> {
  return {
    ...Object.fromEntries(Object.values(MEDIA_TYPES).map(([type]) => [type, {}])),
    'application/json': json,
  };
}

function operation({ path, id, summary, query, body, answer, accepted, isKeyed }: HttpRoute): object {
  const text = { type: 'string' };
  const parameters = [
    ...(path.includes('{table}')
      ? [{ name: 'table', in: 'path', required: true, description: 'table or schema.table', schema: text }]
      : []),
    ...(path.includes('{id}') ? [{ name: 'id', in: 'path', required: true, schema: text }] : []),
    ...Object.entries(schemaOf(query).properties ?? {}).map(([name, schema]) => ({
      name,
      in: 'query',
      required: schemaOf(query).required?.includes(name),
      schema,
    })),
    ...(isKeyed
      ? [{ name: 'Idempotency-Key', in: 'header', description: 'A repeat changes nothing.', schema: text }]
      : []),
  ];
  const json = (type: z.ZodType): Record<string, object> => ({
    'application/json': { schema: schemaOf(type) },
  });
  return {
    operationId: id,
    summary,
    parameters,
    requestBody: body && { required: true, content: body === 'file' ? anyFormat({}) : json(body) },
    responses: {
      200: {
        description: summary,
        content: answer === 'rows' ? anyFormat({ schema: schemaOf(ROWS) }) : json(answer),
      },
      ...(accepted && { 202: { description: 'It goes on as the job at Location', content: json(accepted) } }),
      ...(answer === 'rows' && {
        303: { description: 'The result is too large for the gateway, and lies at Location' },
      }),
      default: {
        description: 'An error',
        content: { 'application/problem+json': { schema: schemaOf(PROBLEM) } },
      },
    },
  };
}

export function openApiDocument(routes: readonly HttpRoute[]): object {
  const paths: Record<string, object> = {};
  for (const route of routes) paths[route.path] = { ...paths[route.path], [route.method]: operation(route) };
  return { openapi: '3.1.0', info: { title: 'Siltlake', version: VERSION }, paths };
}
