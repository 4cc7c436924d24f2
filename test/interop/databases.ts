// Throwaway PostgreSQL and MariaDB servers, on loopback and free ports.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { beforeAll } from 'vitest';
import { freePort } from '../support/ports.ts';

const LOGIN = { host: '127.0.0.1', user: 'silt', password: 'dummy-s3cret', database: 'shop' };
const START_TIMEOUT_MS = 120_000;
const DEBIAN_POSTGRES = '/usr/lib/postgresql';

/** The user may do anything. */
export interface Database extends Readonly<typeof LOGIN> {
  port: number;
  /** With the user and the password. */
  url: string;
  /** Runs statements in the maker's own client. Rows come back a line each, with tabs between the cells. */
  sql(statements: string): string;
  stop(): Promise<void>;
}

interface Home {
  folder: string;
  port: number;
  /** For a server's processes: neither runs as root. */
  as: { cwd: string; uid?: number; gid?: number };
}

async function newHome(): Promise<Home> {
  const folder = mkdtempSync(join(tmpdir(), 'silt-db-'));
  const port = await freePort();
  if (process.getuid?.() !== 0) return { folder, port, as: { cwd: folder } };
  const [uid = 0, gid = 0] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
  chownSync(folder, uid, gid);
  return { folder, port, as: { cwd: folder, uid, gid } };
}

/** A server's certificate and its key, in PEM. */
export type Identity = Record<'cert' | 'key', string>;

/** Their paths, where only the server's user can read them. */
function identityFiles({ folder, as }: Home, identity: Identity): Identity {
  const write = (name: keyof Identity): string => {
    const path = join(folder, `${name}.pem`);
    writeFileSync(path, identity[name], { mode: 0o600 });
    chownSync(path, as.uid ?? -1, as.gid ?? -1);
    return path;
  };
  return { cert: write('cert'), key: write('key') };
}

function client(command: string, args: string[], env: NodeJS.ProcessEnv): Database['sql'] {
  return (input) =>
    execFileSync(command, args, {
      input,
      env: { PATH: process.env.PATH, ...env },
      encoding: 'utf8',
      stdio: 'pipe',
      maxBuffer: 2 ** 28,
    }).replace(/\n$/, '');
}

async function serve(
  { folder, port, as }: Home,
  scheme: string,
  [command = '', ...args]: string[],
  stopSignal: NodeJS.Signals,
  sql: Database['sql'],
): Promise<Database> {
  const server = spawn(command, args, { ...as, stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  server.stderr.on('data', (text: Buffer) => (log = (log + text.toString()).slice(-4000)));
  const ended = once(server, 'close');
  const kill = (): boolean => server.kill(stopSignal);
  process.once('exit', kill);
  const stop = async (): Promise<void> => {
    process.off('exit', kill);
    kill();
    await ended;
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  };
  const { host, user, password, database } = LOGIN;
  for (const deadline = Date.now() + START_TIMEOUT_MS; ; await setTimeout(100)) {
    try {
      sql('SELECT 1');
      return {
        ...LOGIN,
        port,
        url: `${scheme}://${user}:${password}@${host}:${port}/${database}`,
        sql,
        stop,
      };
    } catch (cause) {
      if (server.exitCode === null && Date.now() < deadline) continue;
      await stop();
      throw new Error(`${command} did not start:\n${log}`, { cause });
    }
  }
}

/** Debian keeps the server's programs off the PATH. */
function postgresProgram(name: string): string {
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES) : [];
  const paths = versions
    .toSorted((a, b) => Number(b) - Number(a))
    .map((version) => join(DEBIAN_POSTGRES, version, 'bin', name));
  return paths.find((path) => existsSync(path)) ?? name;
}

/** With `wal_level = logical`, for change data capture. */
export async function startPostgres(tls?: Identity): Promise<Database> {
  const home = await newHome();
  const files = tls && identityFiles(home, tls);
  const { host, user, password, database } = LOGIN;
  const [data, passwordFile] = [join(home.folder, 'data'), join(home.folder, 'password')];
  writeFileSync(passwordFile, password, { mode: 0o644 });
  const login = ['--username', user, '--pwfile', passwordFile, '--auth', 'scram-sha-256'];
  const init = ['-D', data, ...login, '--encoding', 'UTF8', '--no-locale', '--no-sync'];
  execFileSync(postgresProgram('initdb'), init, { ...home.as, stdio: 'pipe' });
  const settings = Object.entries({
    listen_addresses: host,
    port: home.port,
    unix_socket_directories: '',
    wal_level: 'logical',
    fsync: 'off',
    ...(files && { ssl: 'on', ssl_cert_file: files.cert, ssl_key_file: files.key }),
  }).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  const postgres = postgresProgram('postgres');
  execFileSync(postgres, ['--single', '-D', data, ...settings, 'postgres'], {
    ...home.as,
    input: `CREATE DATABASE ${database}\n`,
    stdio: 'pipe',
  });
  const psql = ['-XqAt', '-F', '\t', '-v', 'ON_ERROR_STOP=1', '-h', host, '-p', String(home.port)];
  const sql = client('psql', [...psql, database, user], { PGPASSWORD: password, PGCLIENTENCODING: 'UTF8' });
  return serve(home, 'postgres', [postgres, '-D', data, ...settings], 'SIGINT', sql);
}

export async function startMariadb(tls?: Identity): Promise<Database> {
  const home = await newHome();
  const files = tls && identityFiles(home, tls);
  const { host, user, password, database } = LOGIN;
  const common = ['--no-defaults', `--datadir=${join(home.folder, 'data')}`, '--innodb-log-file-size=16M'];
  execFileSync('mariadb-install-db', [...common, '--skip-test-db', '--skip-name-resolve'], {
    ...home.as,
    stdio: 'pipe',
  });
  const initFile = join(home.folder, 'init.sql');
  const statements = [
    `CREATE DATABASE ${database} CHARACTER SET utf8mb4;`,
    `CREATE USER '${user}'@'${host}' IDENTIFIED BY '${password}';`,
    `GRANT ALL ON *.* TO '${user}'@'${host}' WITH GRANT OPTION;`,
  ];
  writeFileSync(initFile, statements.join('\n'), { mode: 0o644 });
  const server = [
    existsSync('/usr/sbin/mariadbd') ? '/usr/sbin/mariadbd' : 'mariadbd',
    ...common,
    `--bind-address=${host}`,
    `--port=${home.port}`,
    `--socket=${join(home.folder, 'socket')}`,
    `--init-file=${initFile}`,
    '--skip-name-resolve',
    '--innodb-flush-log-at-trx-commit=0',
    ...(files ? [`--ssl-cert=${files.cert}`, `--ssl-key=${files.key}`] : []),
  ];
  const args = ['--no-defaults', '-BNr', '--default-character-set=utf8mb4', '-h', host, '-u', user];
  const sql = client('mariadb', [...args, '-P', String(home.port), database], { MYSQL_PWD: password });
  return serve(home, 'mysql', server, 'SIGTERM', sql);
}

/** One server for a test file. Its fields are there once the tests run. */
export function useDatabase(start: () => Promise<Database>): Database {
  const database = {} as Database;
  beforeAll(async () => {
    Object.assign(database, await start());
    return () => database.stop();
  });
  return database;
}
