// Damages an HTTP request, and sends it to an app in this process.
import assert from 'node:assert/strict';
import { createApp } from '../../lib/api/app.ts';
import { localGuard } from '../../lib/api/local-guard.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import type { Random } from '../simulation/random.ts';
import { mutateBytes, mutateJson, mutateText, mutateValue, oddText, spliced } from './mutate.ts';
import type { Input } from './target.ts';

export const OWNER_TOKEN = 'a-token-of-the-owner';

export interface Sample {
  path: string;
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: object;
}

interface Protocol {
  root: string;
  /** Throws unless this is the protocol's own body for an error. */
  checkError(body: any, status: number): void;
}

const changed = (random: Random, text: string) =>
  random.pick([mutateValue, mutateText, oddText])(random, text);
const escaped = (text: string) => encodeURIComponent(Buffer.from(text).toString());

function requestOf(random: Random, root: string, sample: Sample) {
  let method = sample.body ? 'POST' : 'GET';
  let segments = sample.path.split('/').slice(1);
  let query = Object.entries(sample.query ?? {});
  let body: Buffer | undefined = sample.body && Buffer.from(JSON.stringify(sample.body));
  const headers = { ...sample.headers };
  const edits = {
    method: () => (method = random.pick(['GET', 'HEAD', 'POST', 'PUT', 'DELETE', 'OPTIONS'])),
    path: () => (segments = spliced(random, segments, () => [escaped(oddText(random))])),
    segment() {
      const at = random.below(segments.length);
      const text = random.chance(0.2)
        ? (segments[at] ?? '').toUpperCase()
        : changed(random, segments[at] ?? '');
      segments[at] = random.chance(0.7) ? escaped(text) : text;
    },
    query() {
      const at = random.below(query.length);
      if (query[at] && random.chance(0.8)) query[at] = [query[at][0], changed(random, query[at][1])];
      else query = spliced(random, query, () => [[oddText(random), oddText(random)]]);
    },
    header() {
      const name = random.pick(Object.keys(headers));
      // No HTTP server lets other characters through.
      headers[name] = changed(random, headers[name]!).replace(/[^\t -~\x80-\xff]/g, '');
    },
    json: () => (body = Buffer.from(mutateJson(random, sample.body))),
    bytes: () => (body = mutateBytes(random, body!)),
  };
  const choices = [
    edits.method,
    edits.path,
    edits.segment,
    edits.segment,
    edits.header,
    edits.header,
    edits.query,
    ...(sample.query ? Array<() => void>(5).fill(edits.query) : []),
    ...(sample.body ? [edits.bytes, ...Array<() => void>(10).fill(edits.json)] : []),
  ];
  do random.pick(choices)();
  while (random.chance(0.25));
  const url = new URL(`http://127.0.0.1${root}/${segments.join('/')}?${String(new URLSearchParams(query))}`);
  // Dots can lead out of the protocol's routes.
  if (!url.pathname.startsWith(`${root}/`)) return requestOf(random, root, sample);
  return { url, method, headers, body: /GET|HEAD/.test(method) ? undefined : body };
}

export function serverOf(lake: Lake, { root, checkError }: Protocol) {
  const errors: unknown[] = [];
  const app = createApp(lake, {
    guard: localGuard(OWNER_TOKEN),
    sharing: { onAccess: () => undefined },
    onError: (error) => errors.push(error),
  });
  const inputFrom = (random: Random, sample: Sample): Input => {
    const { url, ...init } = requestOf(random, root, sample);
    return {
      shown: `${init.method} ${url.href} ${JSON.stringify(init.headers)} ${init.body?.toString() ?? ''}`,
      async run() {
        const response = await app.request(url, init);
        const [text, { ok, status, headers }] = [await response.text(), response];
        if (errors.length > 0) throw errors.splice(0)[0];
        assert(status < 500, `${status} ${text}`);
        // A range past a file's end is answered as a bucket would, with no body.
        if (init.method === 'HEAD' || status === 416) return ok;
        if (!ok) checkError(JSON.parse(text), status);
        else if (headers.get('content-type')?.includes('json'))
          for (const line of text.trim().split('\n')) JSON.parse(line);
        return ok;
      },
    };
  };
  return { app, inputFrom };
}
