// The console's own files, in front of an API. They hold nothing of the lake.
import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { Hono } from 'hono';
import { pageGuard } from '../../lib/api/local-guard.ts';
import { problem } from '../../lib/api/problem.ts';
import { hasErrno, SiltError } from '../../lib/base/errors.ts';

/** The build puts it beside the command. */
const FOLDER = new URL('console/', import.meta.url);
const PAGES = ['/', '/tables/*', '/sql', '/files', '/lineage', '/schedules', '/tests', '/users', '/activity'];
const TYPES: Record<string, string> = {
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** The editor adds a style sheet, which carries the nonce. */
function pagePolicy(nonce: string): string {
  return `default-src 'none'; script-src 'self'; style-src 'self' 'nonce-${nonce}'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`;
}

/**
 * A worker has the policy of its own file. The one that makes workbooks zips them in further workers, and Firefox
 * judges its imports by `worker-src` too.
 */
const ASSET_POLICY = "default-src 'none'; script-src 'self'; worker-src 'self' blob:; frame-ancestors 'none'";

function served(body: string | Uint8Array, type: string, policy: string, isFixed = false): Response {
  return new Response(body, {
    headers: {
      'content-type': type,
      'content-security-policy': policy,
      'cache-control': isFixed ? 'max-age=31536000, immutable' : 'no-store',
      'cross-origin-opener-policy': 'same-origin',
      'cross-origin-resource-policy': 'same-origin',
      'referrer-policy': 'same-origin',
      'x-content-type-options': 'nosniff',
    },
  });
}

function read(name: string): Promise<Buffer> {
  return readFile(new URL(name, FOLDER)).catch((cause: unknown) => {
    throw hasErrno(cause, 'ENOENT') ? new SiltError('not_found', `The console has no file ${name}.`) : cause;
  });
}

export function withConsole(api: Hono, lakeName: string, token: string | undefined): Hono {
  const app = new Hono({ strict: false });
  const guard = pageGuard(token);
  app.on('GET', PAGES, guard, async () => {
    const nonce = randomBytes(16).toString('base64');
    const page = (await read('index.html')).toString().replaceAll('{nonce}', nonce);
    return served(page, 'text/html; charset=utf-8', pagePolicy(nonce));
  });
  app.get('/assets/:name{[\\w-]+\\.(?:js|css|svg)}', guard, async ({ req }) => {
    const name = req.param('name');
    return served(await read(name), TYPES[extname(name)] ?? '', ASSET_POLICY, /-[A-Z0-9]{8}\./.test(name));
  });
  // The lake's name is told only to a caller whom the API lets in.
  app.get('/v1/me', async ({ req, env }) => {
    const answer = await api.fetch(req.raw, env);
    const named = new Response(answer.body, answer);
    if (answer.ok) named.headers.set('silt-lake', encodeURIComponent(lakeName));
    return named;
  });
  app.all('*', ({ req, env }) => api.fetch(req.raw, env));
  return app.onError((error) => problem(error));
}
