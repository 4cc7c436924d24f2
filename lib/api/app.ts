// Builds the HTTP API from its routes, for both a local server and Lambda.
import type { Context, Hono, MiddlewareHandler } from 'hono';
import * as z from 'zod';
import { SiltError } from '../base/errors.ts';
import type { Lake } from '../lake/lake.ts';
import { bareApp } from './bare-app.ts';
import { DATASET_FILES, DATASET_ROUTES } from './dataset-routes.ts';
import { fileResponse } from './file-response.ts';
import { asCatalogError, isCatalogPath, serveIcebergCatalog } from './iceberg-catalog.ts';
import { openApiDocument } from './openapi.ts';
import { problem } from './problem.ts';
import { type Hosting, type HttpRoute, route, serve } from './route.ts';
import { LOCAL_UPLOAD, ROUTES } from './routes.ts';
import { sharingApp, type SharingOptions } from './sharing/app.ts';
import { isUserToken } from '../catalog/rights/users.ts';
import { bearerToken } from './local-guard.ts';

export interface AppOptions extends Hosting {
  /** Decides who may call as the lake's owner. It throws to refuse. Behind a gateway, the gateway decides. */
  guard?: MiddlewareHandler;
  /** Serves Delta Sharing too. Those routes check their own tokens, and `guard` does not apply to them. */
  sharing?: Omit<SharingOptions, 'onError'>;
  /** Hears of each error that is not the caller's. */
  onError(error: unknown): void;
}

export function createApp(lake: Lake, { guard, sharing, onError, ...hosting }: AppOptions): Hono {
  const routes: HttpRoute[] = [
    ...ROUTES,
    ...DATASET_ROUTES,
    ...(lake.transfers.signsUrls ? [] : [LOCAL_UPLOAD]),
    route({
      method: 'get',
      path: '/v1/openapi.json',
      id: 'describeApi',
      right: 'user',
      summary: 'This document',
      query: z.object({}),
      answer: z.looseObject({}),
      handle: async () => Response.json(openApiDocument(routes)),
    }),
  ];
  const app = bareApp();
  // The URL is the credential. One that a recipient was given opens nothing here.
  app.get(`${DATASET_FILES}/:seal/:name`, ({ req }) =>
    fileResponse(req, lake.transfers.links.open(req.param('seal'), false)),
  );
  if (sharing) app.route('/', sharingApp(lake, { ...sharing, onError }));
  const userLakes = new WeakMap<Context, Lake>();
  app.use(async (context, next) => {
    const [token, arn] = [bearerToken(context.req), hosting.principalOf?.(context)];
    if (arn !== undefined) userLakes.set(context, await lake.asPrincipal(arn));
    else if (token !== undefined && isUserToken(token))
      userLakes.set(context, await lake.authenticate(token));
    else if (guard) return guard(context, next);
    return next();
  });
  app.get('/', (context) =>
    context.json({ name: 'Siltlake', tables: '/v1/tables', api: '/v1/openapi.json' }),
  );
  for (const one of routes)
    app.on(one.method, one.path.replace(/\{(\w+)\}/, ':$1'), (context) =>
      serve(userLakes.get(context) ?? lake, one, context, hosting),
    );
  serveIcebergCatalog(app, (context) => userLakes.get(context) ?? lake);
  app.onError((error, { req }) => {
    const response = problem(error, req.raw);
    if (response.status >= 500 || (error instanceof SiltError && error.kind === 'transient')) onError(error);
    return isCatalogPath(req.path) ? asCatalogError(response) : response;
  });
  return app;
}
