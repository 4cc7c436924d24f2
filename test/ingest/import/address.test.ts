import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { parseAddress } from '../../../lib/ingest/import/address.ts';

test('the URL comes before the environment, and each dialect has its own variables', () => {
  const environment = { PGPASSWORD: 'pg', PGPORT: '6000', PGUSER: 'other', MYSQL_PWD: 'my' };
  expect(parseAddress('postgresql://ana@[::1]/my%20shop', environment)).toMatchObject({
    host: '::1',
    port: 6000,
    user: 'ana',
    password: 'pg',
    database: 'my shop',
  });
  expect(parseAddress('mariadb://ana@localhost/shop', environment)).toMatchObject({
    port: 3306,
    password: 'my',
  });
  expect(parseAddress('mysql://ana:a%2F@b@localhost/shop', environment).password).toBe('a/@b');
  expect(parseAddress('postgres:///shop?host=/run/pg&password=a+b', environment)).toMatchObject({
    host: '/run/pg',
    password: 'a+b',
    tls: undefined,
    shown: 'postgres:///run/pg:6000/shop',
  });
});

test.each(['postgres', 'mysql'])('%s is verified by default unless it is on this machine', (scheme) => {
  const at = (rest: string) => parseAddress(`${scheme}://ana@${rest}`, {});
  for (const host of [
    'db.test',
    '192.0.2.1',
    '[2001:db8::1]',
    '127.0.0.1.test',
    '127.0.0.999',
    'localhost/d?host=db.test',
  ])
    expect(at(host), host).toMatchObject({
      mayBePlain: false,
      tls: { rejectUnauthorized: true, checksHost: true },
    });
  for (const host of ['localhost', '127.0.0.2', '[::1]', 'db.test/d?sslmode=prefer'])
    expect(at(host), host).toMatchObject({ mayBePlain: true, tls: { rejectUnauthorized: false } });
});

test.each([
  'postgres://ana:12/s3cret@localhost/shop',
  'postgres://ana:12?s3cret@localhost/shop',
  'postgres://ana:12#s3cret@localhost/shop',
  'postgres://ana:s3cret/x@localhost/shop',
  'postgres://ana:s3cret%@localhost/shop',
  'postgres://localhost/shop?password=a&s3cret',
  'postgres://ana:s3cret@localhost/shop?sslmode=maybe',
  'oracle://ana:s3cret@localhost/shop',
  'host=localhost password=s3cret',
])('%s is refused, and not repeated', async (url) => {
  const error = await (async () => parseAddress(url, {}))().catch((failure) => failure);
  expect(error.code).toBe('invalid_argument');
  expect(inspect(error, { depth: null })).not.toContain('s3cret');
});
