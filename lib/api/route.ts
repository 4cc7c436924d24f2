// A route is declared once; the server and the OpenAPI document are both made from it.
import { isUtf8 } from 'node:buffer';
import type { Context } from 'hono';
import { isLosslessNumber, parse } from 'lossless-json';
import * as z from 'zod';
import { messageOf, SiltError } from '../base/errors.ts';
import { formatBytes, limitExceeded } from '../base/limits.ts';
import type { Lake } from '../lake/lake.ts';
import type { FormattedResult } from '../lake/results.ts';
import type { HttpFormat } from '../formats/output/media-types.ts';
import { acceptedFormat, contentTypeOf } from './media-types.ts';
import { ownerOnly } from '../catalog/rights/rights.ts';

const MAX_KEY_LENGTH = 255;

export interface Call<Query, Body> {
  lake: Lake;
  context: Context;
  /** The table in the path. */
  table: string;
  query: Query;
  body: Body;
  options: { signal?: AbortSignal; idempotencyKey?: string; userName?: string };
  /** Answers with rows, in the format that the caller accepts. */
  rows(result: (format: HttpFormat) => Promise<FormattedResult>): Promise<Response>;
  send(result: FormattedResult, format: HttpFormat): Promise<Response>;
}

export interface HttpRoute<Query = unknown, Body = unknown> {
  method: 'get' | 'post' | 'put';
  /** With `{table}` or `{id}` where it names one. */
  path: string;
  id: string;
  /** A route that is open to users gets the caller's own lake, which checks each table. */
  right: 'owner' | 'user';
  summary: string;
  query: z.ZodType<Query>;
  /** `file` is a body in any landing format, which the handler streams. */
  body?: z.ZodType<Body> | 'file';
  answer: z.ZodType | 'rows';
  /** The body of a 202, where the work can outlast the request. */
  accepted?: z.ZodType;
  writes?: boolean;
  /** It honours `Idempotency-Key`. */
  isKeyed?: boolean;
  handle(call: Call<Query, Body>): Promise<Response>;
}

export function route<Query, Body = undefined>(definition: HttpRoute<Query, Body>): HttpRoute {
  return definition;
}

function validated<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issues = result.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
  throw new SiltError('invalid_argument', `The ${what} is not valid. ${issues.join('; ')}.`);
}

async function jsonBody(request: Request, limitBytes: number): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (request.body ?? []) as AsyncIterable<Uint8Array>) {
    if ((size += chunk.length) > limitBytes)
      throw limitExceeded(
        'The body',
        formatBytes(limitBytes),
        'POST many rows to /v1/tables/{table}/rows instead.',
      );
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  if (!isUtf8(bytes))
    throw new SiltError('invalid_argument', 'The body is not UTF-8. Convert it, and send it again.');
  try {
    // JSON.parse would round a long parameter.
    const body = parse(bytes.toString());
    return isLosslessNumber(body) ? null : body;
  } catch (cause) {
    throw new SiltError(
      'invalid_argument',
      `The body must be JSON such as {"sql": "SELECT 1"}: ${messageOf(cause)}.`,
      { cause },
    );
  }
}

function streamed(result: FormattedResult, format: HttpFormat, isHead: boolean): Response {
  const chunks = result.read();
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    async cancel() {
      await chunks.return(undefined);
      await result.discard();
    },
  });
  if (isHead) void body.cancel();
  return new Response(isHead ? null : body, {
    headers: { 'content-type': contentTypeOf(format), vary: 'Accept' },
  });
}

/** What differs between a local server and a gateway. */
export interface Hosting {
  /** A larger result is a redirect to a signed URL. */
  maxResponseBytes?: number;
  /** Who is calling, for the history. */
  callerOf?: (context: Context) => string | undefined;
  /** Gives the IAM identity of a caller who has only the rights that SQL grants it. */
  principalOf?: (context: Context) => string | undefined;
}

export async function serve(
  lake: Lake,
  { method, path, right, query, body, writes, handle }: HttpRoute,
  context: Context,
  hosting: Hosting,
): Promise<Response> {
  if (lake.user && right !== 'user') {
    const action = `${method.toUpperCase()} ${path}`;
    lake.audit.recordRefusal(action);
    throw ownerOnly(action);
  }
  const request = context.req;
  const idempotencyKey = request.header('idempotency-key');
  if (idempotencyKey !== undefined && (idempotencyKey === '' || idempotencyKey.length > MAX_KEY_LENGTH)) {
    throw new SiltError('invalid_argument', `Idempotency-Key must have 1 to ${MAX_KEY_LENGTH} characters.`);
  }
  const send = async (file: FormattedResult, format: HttpFormat): Promise<Response> => {
    const response =
      file.size <= (hosting.maxResponseBytes ?? file.size)
        ? streamed(file, format, request.method === 'HEAD')
        : context.redirect(
            await lake.transfers.resultUrl(file, `result.${format}`, contentTypeOf(format)),
            303,
          );
    const { bytesScanned } = file.stats;
    if (bytesScanned !== undefined) response.headers.set('silt-bytes-scanned', String(bytesScanned));
    return response;
  };
  return handle({
    lake,
    context,
    table: request.param('table') ?? '',
    query: validated(query, request.query(), 'query string'),
    body:
      typeof body === 'object'
        ? validated(body, await jsonBody(request.raw, 4 * lake.limits.statementBytes), 'body')
        : undefined,
    // A write goes on when its caller hangs up, so that a repeat with the key finds it done.
    options: {
      idempotencyKey,
      userName: lake.user?.name ?? hosting.callerOf?.(context),
      signal: writes ? undefined : request.raw.signal,
    },
    send,
    async rows(result) {
      const format = acceptedFormat(context);
      return send(await result(format), format);
    },
  });
}
