// Serves the reading half of Iceberg's REST catalog. A schema is a namespace while the caller sees a published table in it.
import type { Context, Hono } from 'hono';
import { SiltError } from '../base/errors.ts';
import { DEFAULT_SCHEMA, parseTableName, qualified, type TableName, tableName } from '../catalog/names.ts';
import type { Lake } from '../lake/lake.ts';

const ROOT = '/iceberg';

/** DuckDB shows no namespace called `main`. No schema can have this name, so it stands for that one. */
const MAIN_IN_DUCKDB = 'lake.main';

/** With no HEAD among them, clients use GET, which is all that a deployed lake's gateway lets through. */
const ENDPOINTS = [
  'GET /v1/{prefix}/namespaces',
  'GET /v1/{prefix}/namespaces/{namespace}',
  'GET /v1/{prefix}/namespaces/{namespace}/tables',
  'GET /v1/{prefix}/namespaces/{namespace}/tables/{table}',
];

/** Clients tell errors apart by these names. */
const ERROR_TYPES: Record<string, string | undefined> = {
  400: 'BadRequestException',
  401: 'NotAuthorizedException',
  403: 'ForbiddenException',
  404: 'NoSuchTableException',
  503: 'ServiceUnavailableException',
};

export function isCatalogPath(path: string): boolean {
  // The router drops a trailing slash.
  return path === ROOT || path.startsWith(`${ROOT}/`);
}

function failure(code: number, type: string, message: string, headers?: Headers): Response {
  headers?.delete('content-type');
  return Response.json({ error: { message, type, code } }, { status: code, headers });
}

/** Words one of our answers to an error as the catalog's clients expect it. */
export async function asCatalogError(problem: Response): Promise<Response> {
  const { detail } = (await problem.json()) as { detail: string };
  const type = ERROR_TYPES[problem.status] ?? 'InternalServerError';
  return failure(problem.status, type, detail, new Headers(problem.headers));
}

function schemaOf({ req }: Context): string {
  // A client may send a dotted name as its parts.
  const namespace = (req.param('namespace') ?? '').replaceAll('\x1f', '.');
  return namespace === MAIN_IN_DUCKDB ? DEFAULT_SCHEMA : namespace.toLowerCase();
}

function nameOf(context: Context): string {
  try {
    return qualified(tableName([schemaOf(context), context.req.param('table') ?? '']));
  } catch (cause) {
    // Clients ask for a table's metadata tables, such as `main.t.snapshots`, as tables first.
    throw new SiltError('table_not_found', 'No table can have this name.', { cause });
  }
}

/** Adds the catalog's routes. `lakeOf` gives the lake as the caller has it. */
export function serveIcebergCatalog(app: Hono, lakeOf: (context: Context) => Lake): void {
  const published = async (context: Context): Promise<TableName[]> =>
    (await lakeOf(context).iceberg.tables()).map(parseTableName);
  /** Answers with what `answer` makes of the names of the tables in the path's namespace. */
  const inNamespace = async (
    context: Context,
    answer: (tables: string[], namespace: string[]) => object,
  ): Promise<Response> => {
    const [schema, namespace] = [schemaOf(context), context.req.param('namespace') ?? ''];
    const tables = (await published(context))
      .filter((name) => name.schema === schema)
      .map(({ table }) => table);
    return tables.length > 0 || schema === DEFAULT_SCHEMA
      ? Response.json(answer(tables, [namespace]))
      : failure(
          404,
          'NoSuchNamespaceException',
          `The schema ${namespace} has no table that is published as Iceberg.`,
        );
  };

  app.get(`${ROOT}/v1/config`, () => Response.json({ defaults: {}, overrides: {}, endpoints: ENDPOINTS }));
  app.get(`${ROOT}/v1/namespaces`, async (context) => {
    const { req } = context;
    const main = /duckdb/i.test(req.header('user-agent') ?? '') ? MAIN_IN_DUCKDB : DEFAULT_SCHEMA;
    // No namespace lies inside another.
    const schemas = req.query('parent')
      ? []
      : [DEFAULT_SCHEMA, ...(await published(context)).map(({ schema }) => schema)];
    return Response.json({
      namespaces: [...new Set(schemas)].map((schema) => [schema === DEFAULT_SCHEMA ? main : schema]),
    });
  });
  app.get(`${ROOT}/v1/namespaces/:namespace`, (context) =>
    inNamespace(context, (_, namespace) => ({ namespace, properties: {} })),
  );
  app.get(`${ROOT}/v1/namespaces/:namespace/tables`, (context) =>
    inNamespace(context, (tables, namespace) => ({
      identifiers: tables.map((name) => ({ namespace, name })),
    })),
  );
  app.get(`${ROOT}/v1/namespaces/:namespace/tables/:table`, async (context) => {
    const { location, metadata } = await lakeOf(context).iceberg.load(nameOf(context));
    const body = `{"metadata-location":${JSON.stringify(location)},"metadata":${metadata},"config":{}}`;
    return new Response(body, { headers: { 'content-type': 'application/json' } });
  });
  app.all(`${ROOT}/*`, ({ req }) =>
    req.method === 'GET'
      ? failure(404, 'NotFoundException', `There is no route GET ${req.path}.`)
      : failure(
          406,
          'UnsupportedOperationException',
          'This catalog is read-only. Write to the table as a Delta table.',
        ),
  );
}
