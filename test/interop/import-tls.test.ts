// Every server here is on loopback. Names under .test stand for other machines, and resolve to it.
import { execFileSync } from 'node:child_process';
import dns from 'node:dns';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, isIP } from 'node:net';
import { join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { temporaryFolder, testLake } from '../support/lake.ts';
import { type Database, type Identity, startMariadb, startPostgres, useDatabase } from './databases.ts';

function selfSigned(names: string): Identity {
  const subject = ['-subj', '/CN=test', '-addext', `subjectAltName=${names}`];
  const request = ['req', '-x509', '-nodes', '-newkey', 'rsa:2048', '-keyout', '-', ...subject];
  const pem = execFileSync('openssl', request, { encoding: 'utf8', stdio: 'pipe' });
  const [key = '', cert = ''] = pem.split(/(?=-----BEGIN CERTIFICATE)/);
  return { key, cert };
}

const identity = selfSigned('DNS:db.test,DNS:localhost,IP:127.0.0.1');

beforeEach(() => {
  const { lookup } = dns;
  const resolver = vi
    .spyOn(dns, 'lookup')
    .mockImplementation(((name: string, ...rest: [any, any]) =>
      lookup(isIP(name) ? name : '127.0.0.1', ...rest)) as any);
  return () => resolver.mockRestore();
});

/** Imports through a relay that keeps what the client sends. */
async function setUp(database: Database, relayHost = '127.0.0.1') {
  const sent: Buffer[] = [];
  const relay = createServer((client) => {
    const server = connect(database.port, database.host).on('error', () => client.destroy());
    client.on('data', (bytes) => sent.push(bytes)).on('error', () => server.destroy());
    client.pipe(server).pipe(client);
  });
  await once(relay.listen(0, relayHost), 'listening');
  onTestFinished(() => void relay.close());
  const root = join(temporaryFolder(), 'root.pem');
  writeFileSync(root, identity.cert);
  const { lake } = testLake();
  const { port } = relay.address() as AddressInfo;
  const run = (host: string, parameters = '') =>
    lake.import(database.url.replace(/@[^/]*/, `@${host}:${port}`) + parameters, {
      from: 'SELECT 1 AS n',
      into: 't',
      mode: 'append',
    });
  return { run, root, sent: () => Buffer.concat(sent).toString('latin1') };
}

const REMEDY = /no password was sent.*sslrootcert=.*sslmode=/s;

describe.each([
  ['PostgreSQL', startPostgres],
  ['MariaDB', startMariadb],
])('%s', (_, start) => {
  const plain = useDatabase(() => start());
  const secured = useDatabase(() => start(identity));

  test('on another machine with no TLS gets no login, unless that is asked for', async () => {
    const { run, sent } = await setUp(plain);
    await expect(run('db.test')).rejects.toThrow(REMEDY);
    // A login starts with the user's name.
    expect(sent()).not.toContain(plain.user);
    expect(await run('db.test', '?sslmode=disable')).toMatchObject({ rows: 1 });
    expect(sent()).toContain(plain.user);
    expect(await run('localhost')).toMatchObject({ rows: 1 });
  });

  test('on another machine must have a trusted certificate for its name', async () => {
    const { run, root, sent } = await setUp(secured);
    await expect(run('db.test')).rejects.toThrow(REMEDY);
    await expect(run('other.test', `?sslrootcert=${root}`)).rejects.toThrow(REMEDY);
    expect(await run('db.test', `?sslrootcert=${root}`)).toMatchObject({ rows: 1 });
    expect(await run('other.test', `?sslrootcert=${root}&sslmode=verify-ca`)).toMatchObject({ rows: 1 });
    expect(await run('other.test', '?sslmode=require')).toMatchObject({ rows: 1 });
    expect(sent()).not.toContain(secured.user);
  });

  test('at an IP address must have a certificate for that address', async () => {
    const named = await setUp(secured);
    expect(await named.run('127.0.0.1', `?sslrootcert=${named.root}`)).toMatchObject({ rows: 1 });
    const { run, root } = await setUp(secured, '::1');
    await expect(run('[::1]', `?sslrootcert=${root}`)).rejects.toThrow(/does not match/);
  });

  test('that refuses a password is not taken for one that failed its check', async () => {
    const { run, root } = await setUp(secured);
    for (const parameters of [`sslrootcert=${root}`, 'sslmode=require'])
      await expect(run('db.test', `?${parameters}&password=wrong`)).rejects.toThrow(
        /shop: (password authentication failed|Access denied)/,
      );
  });
});
