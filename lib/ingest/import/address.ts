// A database's URL. No message here repeats it, since it may hold a password.
import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { SiltError } from '../../base/errors.ts';
import { isLoopback } from '../../base/loopback.ts';

export type Dialect = 'postgres' | 'mysql';

export interface Tls {
  rejectUnauthorized: boolean;
  checksHost: boolean;
  ca?: Buffer;
  cert?: Buffer;
  key?: Buffer;
}

export interface Address {
  dialect: Dialect;
  /** A name, or the path of a socket. */
  host: string;
  port: number;
  database: string;
  user: string;
  password?: string;
  tls?: Tls;
  /** A server that offers no TLS is used without. */
  mayBePlain: boolean;
  /** PostgreSQL's start-up options. */
  options?: string;
  /** With no user and no password: what messages and the history show. */
  shown: string;
}

const DIALECTS: Record<string, Dialect> = {
  'postgres:': 'postgres',
  'postgresql:': 'postgres',
  'mysql:': 'mysql',
  'mariadb:': 'mysql',
};

/** Each parameter, and the variables that stand in for it. */
const PARAMETERS = {
  host: { postgres: 'PGHOST', mysql: 'MYSQL_HOST' },
  port: { postgres: 'PGPORT', mysql: 'MYSQL_TCP_PORT' },
  dbname: { postgres: 'PGDATABASE' },
  user: { postgres: 'PGUSER' },
  password: { postgres: 'PGPASSWORD', mysql: 'MYSQL_PWD' },
  sslmode: { postgres: 'PGSSLMODE' },
  sslrootcert: { postgres: 'PGSSLROOTCERT' },
  sslcert: { postgres: 'PGSSLCERT' },
  sslkey: { postgres: 'PGSSLKEY' },
  options: { postgres: 'PGOPTIONS' },
} satisfies Record<string, Partial<Record<Dialect, string>>>;

type Parameter = keyof typeof PARAMETERS;

const SSL_MODES = ['disable', 'prefer', 'require', 'verify-ca', 'verify-full'];

function invalid(problem: string): SiltError {
  return new SiltError('invalid_argument', `The database's URL ${problem}.`);
}

function partsOf(text: string): { dialect: Dialect; given: Partial<Record<string, string>> } {
  const malformed = invalid(
    'must look like postgres://user@host:5432/database or mysql://user@host:3306/database. ' +
      'Percent-encode any / ? # @ or % in a password, or give it in PGPASSWORD or MYSQL_PWD',
  );
  const url = URL.parse(text);
  const dialect = url && DIALECTS[url.protocol];
  // A bare / ? or # in a password would turn its two halves into the port and the path.
  if (!url || !dialect || url.hash !== '' || `${url.pathname}${url.search}`.includes('@')) throw malformed;
  const { hostname, port, pathname, username, password, search } = url;
  const host = hostname.replace(/^\[(.*)\]$/, '$1');
  const pairs = [
    ...Object.entries({ host, port, dbname: pathname.slice(1), user: username, password }),
    // Not searchParams, which would read a + as a space.
    ...[...search.matchAll(/[?&]([^&=]+)=?([^&]*)/g)].map(([, name = '', value = '']) => [name, value]),
  ];
  if (pairs.some(([name = '']) => !Object.hasOwn(PARAMETERS, name)))
    throw invalid(`has a parameter that is none of ${Object.keys(PARAMETERS).join(', ')}`);
  try {
    const decoded = pairs.map(([name, value = '']) => [name, decodeURIComponent(value)]);
    return { dialect, given: Object.fromEntries(decoded.filter(([, value]) => value !== '')) };
  } catch {
    throw malformed;
  }
}

/** A password that leaves the machine goes only to a server that has proved its name. */
function defaultSslMode(host: string, hasRoot: boolean): string {
  if (hasRoot) return 'verify-full';
  if (host.startsWith('/')) return 'disable';
  return isLoopback(host) ? 'prefer' : 'verify-full';
}

export function parseAddress(text: string, environment: NodeJS.ProcessEnv): Address {
  const { dialect, given } = partsOf(text);
  const get = (name: Parameter): string | undefined => {
    const variables: Partial<Record<Dialect, string>> = PARAMETERS[name];
    return given[name] ?? (environment[variables[dialect] ?? ''] || undefined);
  };
  const file = (name: Parameter): Buffer | undefined => {
    const path = get(name);
    try {
      return path === undefined || path === 'system' ? undefined : readFileSync(path);
    } catch {
      throw invalid(`has an ${name} that cannot be read: ${path}`);
    }
  };
  const host = get('host') ?? 'localhost';
  const port = Number(get('port') ?? (dialect === 'postgres' ? 5432 : 3306));
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw invalid('needs a port from 1 to 65535');
  const user = get('user') ?? userInfo().username;
  const database = get('dbname') ?? (dialect === 'postgres' ? user : '');
  const hasRoot = get('sslrootcert') !== undefined;
  const mode = get('sslmode') ?? defaultSslMode(host, hasRoot);
  if (!SSL_MODES.includes(mode)) throw invalid(`has an sslmode that is none of ${SSL_MODES.join(', ')}`);
  const tls = (): Tls => ({
    rejectUnauthorized: hasRoot || mode.startsWith('verify'),
    // Anyone can get a certificate for some host from the system's authorities.
    checksHost: mode === 'verify-full' || !file('sslrootcert'),
    ca: file('sslrootcert'),
    cert: file('sslcert'),
    key: file('sslkey'),
  });
  return {
    dialect,
    host,
    port,
    database,
    user,
    password: get('password'),
    tls: mode === 'disable' ? undefined : tls(),
    mayBePlain: mode === 'prefer',
    options: get('options'),
    shown: `${dialect}://${host}:${port}/${database}`,
  };
}
