import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { listen } from '../../../cli/server/listen.ts';
import { isFromOwnUser, peerUidIn } from '../../../cli/server/peer-user.ts';
import { createApp } from '../../../lib/api/app.ts';
import { localGuard } from '../../../lib/api/local-guard.ts';
import { testLake } from '../../support/lake.ts';

const IS_LINUX = process.platform === 'linux';
const IS_ROOT = process.geteuid?.() === 0;
const NOBODY = 65_534;
/** Other systems cannot tell users apart. */
const STRANGER = IS_LINUX ? 403 : 200;
const AS_OTHER = { cwd: '/', ...(IS_ROOT && { uid: NOBODY, gid: NOBODY }) };

/** Only root can start a process as another user. Anyone else has the server take itself for another. */
function becomeStranger() {
  if (IS_ROOT) return;
  const uid = vi.spyOn(process, 'geteuid').mockReturnValue(process.geteuid!() + 1);
  onTestFinished(() => uid.mockRestore());
}

/** Each request's status, and how many connections it opened. Bodies are left out. */
async function curl(args: string[], options = {}) {
  const flags = ['-qsg', '--noproxy', '*', '-w', '%{stderr}%{http_code} %{num_connects}\n'];
  const { stderr } = await promisify(execFile)('curl', [...flags, ...args], options);
  return stderr.trim().split('\n');
}

async function serve(host: string, token?: string) {
  const { lake, column } = testLake();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS n');
  const sharing = { onAccess: () => undefined };
  const api = createApp(lake, { guard: localGuard(token), sharing, onError: () => undefined });
  const answered = vi.spyOn(api, 'fetch');
  const server = await listen(api, 'lake', { host, port: 0, token });
  onTestFinished(() => server.close());
  return { lake, column, answered, url: server.url, port: new URL(server.url).port };
}

describe.each(['127.0.0.1', '::1'])('with no token on %s', (host) => {
  test('the user who started the server is served, and no other, for all of a connection', async () => {
    const { url, column } = await serve(host);
    const twice = ['-d', '{"sql": "INSERT INTO t VALUES (2)"}', `${url}/v1/sql`, `${url}/v1/sql`];
    expect(await curl(twice)).toEqual(['200 1', '200 0']);
    becomeStranger();
    expect(await curl(twice, AS_OTHER)).toEqual([`${STRANGER} 1`, `${STRANGER} 0`]);
    expect(await curl([`${url}/v1/tables/t/rows`], AS_OTHER)).toEqual([`${STRANGER} 1`]);
    expect(await curl([`${url}/assets/absent.js`], AS_OTHER)).toEqual([IS_LINUX ? '403 1' : '404 1']);
    expect(await column('FROM t')).toHaveLength(IS_LINUX ? 3 : 5);
  });

  test('the request of a peer that has already closed is refused', async () => {
    const { port, answered } = await serve(host);
    const script = `printf 'GET /v1/openapi.json HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n' > /dev/tcp/$0/$1`;
    // This blocks the server until the peer is gone.
    execFileSync('bash', ['--norc', '-c', script, host, port], AS_OTHER);
    await expect.poll(() => answered.mock.results, { timeout: 30_000 }).toHaveLength(1);
    expect((await answered.mock.results[0]!.value).status).toBe(STRANGER);
  });

  test('a closed peer is no user, though the system lists its socket as root', async () => {
    const server = createServer({ allowHalfOpen: true });
    await once(server.listen(0, host), 'listening');
    onTestFinished(() => void server.close());
    const { port } = server.address() as AddressInfo;
    // The sleep lets the system acknowledge the close, and forget the owner.
    execFileSync('bash', ['--norc', '-c', ': > /dev/tcp/$0/$1; sleep 0.3', host, String(port)], AS_OTHER);
    const [socket] = (await once(server, 'connection')) as [Socket];
    onTestFinished(() => void socket.destroy());
    const uid = vi.spyOn(process, 'geteuid').mockReturnValue(0);
    onTestFinished(() => uid.mockRestore());
    expect(await isFromOwnUser(socket)).toBe(!IS_LINUX);
  });
});

test('an IPv4 address that is reached through an IPv6 socket has the same rule', async () => {
  const { port } = await serve('127.0.0.1');
  const args = ['-H', 'Host: localhost', `http://[::ffff:127.0.0.1]:${port}/v1/tables`];
  expect(await curl(args)).toEqual(['200 1']);
  becomeStranger();
  expect(await curl(args, AS_OTHER)).toEqual([`${STRANGER} 1`]);
});

test("another user is served by a signed URL, a recipient's token or the server's token", async () => {
  const { url, lake } = await serve('127.0.0.1');
  const { files }: any = await (await fetch(`${url}/v1/tables/t/dataset`)).json();
  const { rows } = await lake.sql('CREATE RECIPIENT ana');
  const token = 'a-long-enough-secret';
  const guarded = await serve('127.0.0.1', token);
  const bearer = (secret: unknown) => ['-H', `Authorization: Bearer ${String(secret)}`];
  becomeStranger();
  for (const args of [
    [files[0].url],
    [...bearer(rows[0]!.bearerToken), `${url}/delta-sharing/shares`],
    [...bearer(token), `${guarded.url}/v1/tables`],
  ])
    expect(await curl(args, AS_OTHER)).toEqual(['200 1']);
});

test("only the row with both of the peer's ends, and an inode, gives its user", () => {
  const connection = {
    localAddress: '127.0.0.1',
    localPort: 4800,
    remoteAddress: '127.0.0.1',
    remotePort: 40_000,
  };
  const row = (from: string, to: string, uid: number, inode = 7) =>
    `   1: ${from} ${to} 01 00000000:00000000 00:00000000 00000000  ${uid}        0 ${inode} 1 0000000000000000\n`;
  const others = [
    row('0100007F:12C0', '0100007F:9C40', 1),
    row('0200007F:9C40', '0100007F:12C0', 2),
    row('0100007F:9C40', '0200007F:12C0', 3),
    row('0100007F:9C40', '0100007F:12C1', 4),
    row('0100007F:9C40', '0100007F:12C0', 0, 0),
  ].join('');
  expect(peerUidIn(others, connection)).toBeUndefined();
  expect(peerUidIn(others + row('0100007F:9C40', '0100007F:12C0', 1000), connection)).toBe(1000);
});
