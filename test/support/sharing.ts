import { parquetReadObjects } from 'hyparquet';
import { createApp } from '../../lib/api/app.ts';
import { localGuard } from '../../lib/api/local-guard.ts';
import type { SharingAccess } from '../../lib/api/sharing/app.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { MemoryStore } from './memory-store.ts';
import { testLake } from './lake.ts';

export const OWNER_TOKEN = 'a-token-of-the-owner';
export const tablePath = (table = 't') => `/shares/s/schemas/main/tables/${table}`;

/** A lake's server, as the holder of `token.value` reaches it. */
export function recipientOf(lake: Lake, value: string, maxResponseBytes?: number) {
  const token = { value };
  const accesses: SharingAccess[] = [];
  const errors: unknown[] = [];
  const app = createApp(lake, {
    guard: localGuard(OWNER_TOKEN),
    sharing: { maxResponseBytes, onAccess: (access) => accesses.push(access) },
    onError: (error) => errors.push(error),
  });
  const send = async (path: string, body?: object, headers: Record<string, string> = {}) =>
    app.request(`/delta-sharing${path}`, {
      method: body ? 'POST' : 'GET',
      body: body && JSON.stringify(body),
      headers: { authorization: `Bearer ${token.value}`, ...headers },
    });
  const lines = async (...request: Parameters<typeof send>): Promise<any[]> => {
    const response = await send(...request);
    const text = await response.text();
    if (!response.ok) throw new Error(`${response.status} ${text}`, { cause: errors.at(-1) });
    return text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  };
  const rowsAt = async (url: string) =>
    parquetReadObjects({ file: await (await app.request(url)).arrayBuffer() });
  const files = async (body: object = {}, table?: string) =>
    (await lines(`${tablePath(table)}/query`, body)).slice(2).map(({ file }) => file);
  return {
    app,
    token,
    accesses,
    errors,
    send,
    lines,
    files,
    rowsAt,
    status: async (...request: Parameters<typeof send>) => (await send(...request)).status,
    /** All that the files of a query hold. */
    read: async (body?: object, table?: string) =>
      (await Promise.all((await files(body, table)).map(({ url }) => rowsAt(url)))).flat(),
  };
}

/** A lake in which the table `t`, which `setup` makes, is shared with a recipient. */
export async function shared(setup: string, how = '', isRemote = false) {
  const clock = { aheadMs: 0 };
  const runtime = { ...systemRuntime, now: () => Date.now() + clock.aheadMs };
  const t = testLake({ runtime, ...(isRemote && { store: new MemoryStore(runtime) }) });
  const [profile] = await t.rows(`${setup}; CREATE SHARE s; ALTER SHARE s ADD TABLE t ${how};
    CREATE RECIPIENT r; GRANT SELECT ON SHARE s TO RECIPIENT r`);
  return { ...t, ...recipientOf(t.lake, profile.bearerToken), profile, clock };
}
