// The Delta Sharing protocol. A recipient's token is the only credential here, and opens nothing else.
import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { present } from '../../base/collections.ts';
import { hasCode } from '../../base/errors.ts';
import { formatBytes, MIB } from '../../base/limits.ts';
import type { Lake } from '../../lake/lake.ts';
import { isSameSharedName, notShared, Refusal, shareNamed } from '../../sharing/grants.ts';
import type { Share, SharedTable } from '../../sharing/registry.ts';
import {
  type VersionRange,
  type SharedAsOf,
  type TableAnswer,
  type SharedTableQuery,
  changesAnswer,
  metadataAnswer,
  queryAnswer,
  versionAnswer,
} from '../../sharing/table-answers.ts';
import { FILE_GONE, fileResponse } from '../file-response.ts';
import { bearerHash } from '../local-guard.ts';
import { failure, linesResponse } from './answers.ts';
import { pageOf, parsed, QUERY, RANGE, TRAVEL, VERSION_REQUEST } from './requests.ts';
import { type SharedViewQuery, viewAnswer } from '../../sharing/view-answers.ts';

export const SHARING_PATH = '/delta-sharing';
const TABLE = '/shares/:share/schemas/:schema/tables/:table';

/** One request, granted or not. It holds no token and no link. */
export interface SharingAccess {
  recipient?: string;
  method: string;
  path: string;
  status: number;
  /** The lake's name for it. */
  table?: string;
  version?: number;
  files?: number;
}

export interface SharingOptions {
  /** Where recipients reach this server, if that is not where their requests arrive. */
  url?: string;
  maxResponseBytes?: number;
  onAccess(access: SharingAccess): void;
  onError(error: unknown): void;
}

interface Env {
  Variables: { access: Partial<SharingAccess>; tokenHash: string; shares: Share[]; shared?: SharedTable };
}

export function sharingApp(
  lake: Lake,
  { url, maxResponseBytes, onAccess, onError }: SharingOptions,
): Hono<Env> {
  const { sharing } = lake;
  const app = new Hono<Env>({ strict: false }).basePath(SHARING_PATH);

  const admit = async (context: Context<Env>, tokenHash: string): Promise<void> => {
    const { recipient, shares } = await sharing.caller(tokenHash);
    context.var.access.recipient = recipient;
    if (!shares) throw new Refusal(401, 'The bearer token is missing, wrong, expired or revoked.');
    context.set('tokenHash', tokenHash);
    context.set('shares', shares);
  };
  const shareOf = ({ req, var: { shares } }: Context<Env>): Share =>
    shareNamed(shares, req.param('share') ?? '');
  const open = async (context: Context<Env>): Promise<SharedTableQuery | SharedViewQuery> => {
    const { req } = context;
    const asking = await sharing.open({
      tokenHash: context.var.tokenHash,
      recipient: present(context.var.access.recipient),
      share: shareOf(context),
      schema: req.param('schema') ?? '',
      table: req.param('table') ?? '',
      filesUrl: `${url ?? new URL(SHARING_PATH, req.url).href}/files`,
      capabilities: req.header('delta-sharing-capabilities'),
      signal: req.raw.signal,
    });
    context.set('shared', asking.shared);
    return asking;
  };
  const send = ({ req, var: { access } }: Context<Env>, answer: TableAnswer): Promise<Response> => {
    Object.assign(access, { version: answer.version, files: answer.lines.length - 2 });
    return linesResponse(req, answer, maxResponseBytes);
  };
  const listTables = async (context: Context<Env>, schema?: string): Promise<Response> => {
    const share = shareOf(context);
    const tables = share.tables.filter(
      (table) => schema === undefined || isSameSharedName(table.schema, schema),
    );
    if (schema !== undefined && tables.length === 0) throw notShared();
    const page = await pageOf(tables, context.req.query(), (table) => sharing.isThere(table));
    const items = page.items.map((table) => ({
      name: table.name,
      schema: table.schema,
      share: share.name,
      shareId: share.id,
      accessModes: ['url'],
    }));
    return context.json({ ...page, items });
  };

  app.use(async (context, next) => {
    const access: Partial<SharingAccess> = {};
    context.set('access', access);
    await next();
    const { req, res } = context;
    res.headers.set('cache-control', 'no-store');
    const path = req.path.slice(SHARING_PATH.length).replace(/^\/files\/.*/s, '/files');
    onAccess({ method: req.method, path, status: res.status, table: context.var.shared?.source, ...access });
    const { recipient, version } = access;
    const isRefused = [401, 403, 404].includes(res.status);
    // Anyone can call, so a token that nobody has had must cause no write.
    if (
      recipient !== undefined &&
      (isRefused || (res.ok && /\/(query|changes)\/?$/.test(path) && access.files !== undefined))
    )
      sharing.audit(recipient, {
        outcome: isRefused ? 'refused' : 'allowed',
        table: context.var.shared?.source,
        version,
      });
  });

  app.get('/files/:seal/:name', async (context) => {
    const { holder, ...file } = lake.transfers.links.open(context.req.param('seal'), true);
    const held = present(holder);
    await admit(context, held.tokenHash);
    context.set('shared', await sharing.confirm(shareNamed(context.var.shares, held.share), held));
    return fileResponse(context.req, file).catch((error: unknown) => {
      throw hasCode(error, 'not_found') ? new Refusal(404, FILE_GONE) : error;
    });
  });

  app.use(async (context, next) => {
    await admit(context, bearerHash(context.req));
    await next();
  });

  app.get('/shares', async (context) =>
    context.json(await pageOf(context.var.shares.map(listed), context.req.query())),
  );
  app.get('/shares/:share', (context) => context.json({ share: listed(shareOf(context)) }));
  app.get('/shares/:share/schemas', async (context) => {
    const { name: share, tables } = shareOf(context);
    const schemas = [...new Set(tables.map(({ schema }) => schema))].map((name) => ({ name, share }));
    return context.json(await pageOf(schemas, context.req.query()));
  });
  app.get('/shares/:share/schemas/:schema/tables', (context) =>
    listTables(context, context.req.param('schema')),
  );
  app.get('/shares/:share/all-tables', (context) => listTables(context));

  // Old clients send a HEAD to the table itself.
  app.on('GET', [`${TABLE}/version`, TABLE], async (context) => {
    const asking = await open(context);
    const { startingTimestamp } = parsed(VERSION_REQUEST, context.req.query());
    const version =
      'view' in asking
        ? newest(asking, { startingTimestamp }).view.version
        : await versionAnswer(asking, startingTimestamp);
    context.var.access.version = version;
    return context.body(null, 200, { 'delta-table-version': String(version) });
  });
  app.get(`${TABLE}/metadata`, async (context) => {
    const [asking, travel] = [await open(context), parsed(TRAVEL, context.req.query())];
    return send(
      context,
      await ('view' in asking ? viewAnswer(newest(asking, travel), false) : metadataAnswer(asking, travel)),
    );
  });
  app.get(`${TABLE}/changes`, async (context) => {
    const [asking, range] = [await open(context), parsed(RANGE, context.req.query())];
    if ('view' in asking) throw noHistory();
    return send(context, await changesAnswer(asking, range));
  });
  app.post(`${TABLE}/query`, bodyLimit({ maxSize: MIB, onError: refuseLongBody }), async (context) => {
    const [asking, query] = [await open(context), parsed(QUERY, jsonOf(await context.req.text()))];
    return send(
      context,
      await ('view' in asking ? viewAnswer(newest(asking, query), true) : queryAnswer(asking, query)),
    );
  });
  app.all('/*', () => {
    throw new Refusal(404, 'This server has no such route.');
  });

  app.onError((error, { var: { shared } }) => {
    const response = failure(error, (message) =>
      shared ? message.replaceAll(shared.source, `${shared.schema}.${shared.name}`) : message,
    );
    if (response.status >= 500 && !hasCode(error, 'not_ready', 'cancelled')) onError(error);
    return response;
  });
  return app;
}

function noHistory(): Refusal {
  return new Refusal(403, 'This is a view, which has no history: only its present rows can be read.');
}

/** Refuses a request that asks for a view's past. */
function newest(asking: SharedViewQuery, asked: SharedAsOf & VersionRange): SharedViewQuery {
  if ((asked.version ?? asked.timestamp ?? asked.startingVersion ?? asked.startingTimestamp) === undefined)
    return asking;
  throw noHistory();
}

function listed({ name, id, comment }: Share): Pick<Share, 'name' | 'id' | 'comment'> {
  return { name, id, comment };
}

function refuseLongBody(): never {
  throw new Refusal(400, `The body is over ${formatBytes(MIB)}. Send fewer hints.`);
}

function jsonOf(body: string): unknown {
  try {
    return JSON.parse(body.trim() || '{}');
  } catch {
    throw new Refusal(400, 'The body must be a JSON object, such as {}.');
  }
}
