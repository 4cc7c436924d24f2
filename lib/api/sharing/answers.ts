// Delta Sharing's answers and errors over HTTP.
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { HonoRequest } from 'hono';
import { hasCode, SiltError } from '../../base/errors.ts';
import { formatBytes } from '../../base/limits.ts';
import { Refusal } from '../../sharing/grants.ts';
import type { TableAnswer } from '../../sharing/table-answers.ts';

const ERROR_CODES = {
  400: 'INVALID_PARAMETER_VALUE',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'RESOURCE_DOES_NOT_EXIST',
  500: 'INTERNAL_ERROR',
  503: 'TEMPORARILY_UNAVAILABLE',
};

/**
 * What a recipient is told of an error. Most messages are withheld, since they may name the lake's paths or
 * quote its values.
 */
function toldOf(error: unknown): [status: keyof typeof ERROR_CODES, message: string] {
  if (error instanceof Refusal) return [error.status, error.message];
  if (hasCode(error, 'version_not_found')) return [400, error.message];
  if (hasCode(error, 'link_expired')) return [403, error.message];
  if (hasCode(error, 'not_ready')) return [503, error.message];
  return error instanceof SiltError && error.kind === 'transient'
    ? [503, 'The server cannot answer just now. Try again.']
    : [500, "The server could not answer. Its owner's log has the cause."];
}

/** `renamed` puts the recipient's name for a table in place of the lake's. */
export function failure(error: unknown, renamed: (message: string) => string): Response {
  const [status, message] = toldOf(error);
  const headers = {
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    ...(status === 503 && { 'retry-after': '1' }),
  };
  return Response.json({ errorCode: ERROR_CODES[status], message: renamed(message) }, { status, headers });
}

/** A file has the same id under both schemes. */
function fileIdHeader(request: HonoRequest): Record<string, string> {
  const fileidhash = request.header('fileidhash')?.toLowerCase();
  if (fileidhash === undefined) return {};
  if (fileidhash === 'parquet' || fileidhash === 'delta') return { fileidhash };
  throw new Refusal(400, 'fileidhash must be parquet or delta.');
}

/** The whole answer must fit in one response, since a redirect would lose its headers. Signed URLs compress well. */
export async function linesResponse(
  request: HonoRequest,
  { version, format, lines }: TableAnswer,
  maxBytes = Number.POSITIVE_INFINITY,
): Promise<Response> {
  // Python's client ends a line at these too.
  const text = lines
    .map((line) => `${JSON.stringify(line)}\n`)
    .join('')
    .replace(/[\u0085\u2028\u2029]/g, (end) => `\\u${end.charCodeAt(0).toString(16).padStart(4, '0')}`);
  const plain = Buffer.from(text);
  const packs =
    plain.length > maxBytes && /\bgzip\b(?!;q=0(?![.\d]))/.test(request.header('accept-encoding') ?? '');
  const body = packs ? await promisify(gzip)(plain) : plain;
  if (body.length > maxBytes)
    throw new Refusal(
      400,
      `The list of files is over ${formatBytes(maxBytes)}. Narrow it with hints or a shorter range, or ask the table's owner to OPTIMIZE it.`,
    );
  const headers = {
    'content-type': 'application/x-ndjson; charset=utf-8',
    'delta-table-version': String(version),
    'delta-sharing-capabilities': `responseformat=${format}`,
    ...(packs && { 'content-encoding': 'gzip' }),
    ...fileIdHeader(request),
  };
  return new Response(body, { headers });
}
