// MySQL and MariaDB.
import { connect as openSocket, type Socket } from 'node:net';
import { promisify } from 'node:util';
import mysql from 'mysql2';
import { hasErrno } from '../../base/errors.ts';
import { isNumeric } from '../../protocol/schema/schema.ts';
import type { Address } from './address.ts';
import {
  type Connect,
  decimalType,
  type Remote,
  type RemoteColumn,
  type RemoteType,
  tlsFailure,
} from './remote.ts';

const CONNECT_TIMEOUT_MS = 30_000;
const CHUNK_LENGTH = 256 * 1024;
const BINARY_CHARSET = 63;
const Flag = { primaryKey: 2, unsigned: 32, enum: 256, set: 2048 };
const { Types } = mysql;

const SETTINGS = `SET SESSION time_zone = '+00:00', sql_select_limit = 18446744073709551615, net_write_timeout = 3600`;

const INTEGERS: Record<number, [signed: RemoteType, unsigned: RemoteType]> = {
  [Types.TINY]: ['byte', 'short'],
  [Types.SHORT]: ['short', 'integer'],
  [Types.INT24]: ['integer', 'integer'],
  [Types.LONG]: ['integer', 'long'],
  [Types.LONGLONG]: ['long', 'decimal(20,0)'],
  [Types.YEAR]: ['short', 'short'],
};
const OTHERS: Record<number, RemoteType> = {
  [Types.FLOAT]: 'float',
  [Types.DOUBLE]: 'double',
  [Types.DATE]: 'date',
  [Types.NEWDATE]: 'date',
  [Types.DATETIME]: 'timestamp_ntz',
  [Types.TIMESTAMP]: 'timestamp',
  [Types.TIME]: 'string',
  [Types.JSON]: 'string',
  [Types.NULL]: 'string',
};
const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };

type Cells = (Buffer | null)[];

function quoted(name: string): string {
  return `\`${name.replaceAll('`', '``')}\``;
}

function typeOf(field: mysql.FieldPacket): RemoteType {
  const { columnType = -1, columnLength: length = 0, decimals, characterSet, flags } = field;
  const isUnsigned = (Number(flags) & Flag.unsigned) !== 0;
  if (columnType === Types.BIT) return length === 1 ? 'boolean' : length < 64 ? 'long' : 'decimal(20,0)';
  // The length counts the point and the sign.
  if (columnType === Types.NEWDECIMAL)
    return decimalType(length - Number(decimals > 0) - Number(!isUnsigned), decimals);
  const known = INTEGERS[columnType]?.[Number(isUnsigned)] ?? OTHERS[columnType];
  return known ?? (characterSet === BINARY_CHARSET ? 'binary' : 'string');
}

function columnOf(field: mysql.FieldPacket): RemoteColumn {
  const { name, columnType } = field;
  const [type, flags] = [typeOf(field), Number(field.flags)];
  const isFloating = type === 'float' || type === 'double';
  const isBits = columnType === Types.BIT;
  const plain = isBits ? `CAST(${quoted(name)} AS UNSIGNED)` : quoted(name);
  // The server prints a FLOAT with six digits, and a DOUBLE(m, d) with d places.
  const select = isFloating ? `${plain} + 0e0` : plain;
  return {
    name,
    type,
    select,
    selectText: select,
    isPrimaryKey: (flags & Flag.primaryKey) !== 0,
    canBeCursor: !(
      isFloating ||
      isBits ||
      type === 'binary' ||
      columnType === Types.JSON ||
      flags & (Flag.enum | Flag.set)
    ),
  };
}

/** In latin1, so that each byte of the server's UTF-8 passes as it is. */
function cellText(cell: Buffer | null, isBinary: boolean | undefined): string {
  if (cell === null) return '\\N';
  if (isBinary) return `\\\\x${cell.toString('hex')}`;
  return cell.toString('latin1').replace(/[\\\t\n\r]/g, (character) => ESCAPES[character] ?? character);
}

class Mysql implements Remote {
  readonly name = quoted;
  readonly #connection: mysql.Connection;
  readonly #socket: Socket;

  constructor(connection: mysql.Connection, socket: Socket) {
    this.#connection = connection;
    this.#socket = socket;
  }

  /** A number in quotes would be compared as a double. Hex means the same under every `sql_mode`. */
  constant(text: string, { type }: RemoteColumn): string {
    const isNumber = (type === 'number' || isNumeric(type)) && /^-?[\d.]+$/.test(text);
    if (isNumber) return text;
    return /^[\w :.-]*$/.test(text) ? `'${text}'` : `_utf8mb4 X'${Buffer.from(text).toString('hex')}'`;
  }

  async table(name: string): Promise<string> {
    const parts = name.match(/`(?:[^`]|``)+`|[^.]+/g) ?? [];
    return parts.map((part) => (/^`(?:[^`]|``)+`$/.test(part) ? part : quoted(part))).join('.');
  }

  async begin(from: string): Promise<RemoteColumn[]> {
    await this.#start('REPEATABLE READ');
    const [, fields] = await this.#connection.promise().query(`SELECT * FROM ${from} LIMIT 0`);
    return fields.map(columnOf);
  }

  /** A dirty read sees rows that are not committed yet. It takes no lock, and needs no privilege. */
  async watchWriters(from: string, range: string): Promise<() => Promise<boolean>> {
    const count = async (isolation: string): Promise<number> => {
      await this.#start(isolation);
      return Number((await this.rows(`SELECT count(*) FROM ${from} WHERE ${range}`))[0]?.[0]);
    };
    return async () => (await count('READ UNCOMMITTED')) <= (await count('REPEATABLE READ'));
  }

  async rows(sql: string): Promise<(string | null)[][]> {
    const [rows] = await this.#connection.promise().query({ sql, rowsAsArray: true, typeCast: false });
    return (rows as Cells[]).map((row) => row.map((cell) => cell?.toString() ?? null));
  }

  async *copy(sql: string): AsyncGenerator<Buffer> {
    let isBinary: boolean[] = [];
    const query = this.#connection.query({ sql, rowsAsArray: true, typeCast: false });
    query.on('fields', (fields: mysql.FieldPacket[]) => {
      isBinary = fields.map((field) => typeOf(field) === 'binary');
    });
    const rows = query.stream();
    // The driver tells the stream nothing of a lost connection.
    this.#socket.once('close', () => rows.destroy(new Error('the connection was closed')));
    let chunk = '';
    for await (const row of rows as AsyncIterable<Cells>) {
      chunk += `${row.map((cell, index) => cellText(cell, isBinary[index])).join('\t')}\n`;
      if (chunk.length < CHUNK_LENGTH) continue;
      yield Buffer.from(chunk, 'latin1');
      chunk = '';
    }
    yield Buffer.from(chunk, 'latin1');
  }

  /** The driver would go on reading a result that nobody wants. */
  close(): void {
    this.#connection.end(() => undefined);
    setImmediate(() => this.#socket.destroy());
  }

  async #start(isolation: string): Promise<void> {
    const statements = [
      'ROLLBACK',
      SETTINGS,
      `SET SESSION TRANSACTION ISOLATION LEVEL ${isolation}`,
      'START TRANSACTION READ ONLY',
    ];
    for (const statement of statements) await this.#connection.promise().query(statement);
  }
}

export const connectToMysql: Connect = async (address: Address, onLost) => {
  const { host, port, database, user, password, tls, mayBePlain } = address;
  const socket = host.startsWith('/') ? openSocket(host) : openSocket({ host, port, keepAlive: true });
  // The driver gives TLS no name for an IP address. Node then checks the certificate against this field, or else `localhost`.
  Object.assign(socket, { _host: host });
  const connection = mysql.createConnection({
    stream: socket,
    host,
    port,
    database,
    user,
    password,
    ssl: tls && { ...tls, verifyIdentity: tls.checksHost },
    flags: ['-LOCAL_FILES'],
    connectTimeout: CONNECT_TIMEOUT_MS,
  });
  try {
    await promisify(connection.connect.bind(connection))();
  } catch (error) {
    connection.on('error', () => undefined);
    socket.destroy();
    const offersNoTls = hasErrno(error, 'HANDSHAKE_NO_SSL_SUPPORT');
    if (tls && offersNoTls && mayBePlain) return connectToMysql({ ...address, tls: undefined }, onLost);
    throw offersNoTls || hasErrno(error, 'HANDSHAKE_SSL_ERROR') ? tlsFailure(error) : error;
  }
  return new Mysql(connection.on('error', onLost), socket);
};
