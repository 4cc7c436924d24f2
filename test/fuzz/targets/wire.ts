// A client's whole visit to the wire server, on a loopback port: its greeting, framing, statements and values.
import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { localSignIn } from '../../../cli/pg/backends/local.ts';
import { PgError } from '../../../cli/pg/errors.ts';
import { statementsIn } from '../../../cli/pg/lexer.ts';
import { HEADER_BYTES, int16, int32, message, messagesIn } from '../../../cli/pg/messages.ts';
import { listenForPg } from '../../../cli/pg/server.ts';
import { parsePgStatement } from '../../../cli/pg/statements.ts';
import { binaryWriter } from '../../../cli/pg/values/binary.ts';
import { forLake } from '../../../cli/pg/values/parameters.ts';
import { bind, execute, parse, PASSWORD, startup, SYNC } from '../../pg/messages.ts';
import type { Random } from '../../simulation/random.ts';
import { lakeWith } from '../lake.ts';
import { mutateBytes, mutateValue, oddText, spliced } from '../mutate.ts';
import { LEAVES_LAKE, mutateSql, TABLE, wordsOf } from '../statements.ts';
import type { Input, Target } from '../target.ts';

const HOST = '127.0.0.1';
const VISIT_SHARE = 0.2;

/** The server parses these itself. */
const SCRIPTS =
  String.raw`BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY; SAVEPOINT a; ROLLBACK TO a; RELEASE a; COMMIT
SET statement_timeout TO '90s'; SHOW statement_timeout; RESET ALL
SET idle_in_transaction_session_timeout = 90000; BEGIN; SET LOCAL application_name = 'a'; SHOW ALL; END
SET TIME ZONE 'UTC'; SET NAMES 'UTF8'; SET extra_float_digits = 3; SET my.own = 'a'; SHOW my.own; DISCARD ALL
SET search_path TO main, public; SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE; DEALLOCATE ALL
BEGIN; DECLARE c BINARY NO SCROLL CURSOR WITH HOLD FOR SELECT 1.5, 'a'; MOVE 0 IN c; FETCH FORWARD 2 FROM c; CLOSE c; COMMIT
COPY t (id, v) TO STDOUT WITH (FORMAT csv, HEADER true, DELIMITER ';', NULL 'x')
COPY (SELECT 1, 'a') TO STDOUT (FORMAT binary)
SELECT '\x00ff'::bytea, '1.50'::numeric, $a$ b $a$ /* c */ FROM lake.main.t
SELECT DATE '2026-01-02', TIMESTAMP '2026-01-02 03:04:05', INTERVAL '1 day', 1.5::DOUBLE, [1, 2], {'a': 1}`
    .split('\n')
    .map((sql) => wordsOf(sql));

/** A type's oid, and a value of it. */
const VALUES: [number, string][] = [
  [0, '2026-01-02 03:04:05+01'],
  [16, 't'],
  [17, '\\x00ff'],
  [20, '12'],
  [21, '12'],
  [25, 'é'],
  [700, '1.5'],
  [701, '1.5e10'],
  [1082, '2026-01-02'],
  [1083, '03:04:05.678'],
  [1114, '2026-01-02 03:04:05.678'],
  [1184, '2026-01-02 03:04:05+00'],
  [1186, '1 day 02:03:04'],
  [1700, '-12345.678'],
  [2950, '00000000-0000-4000-8000-000000000000'],
  [3802, '{"a": 1}'],
  [1007, '{1,NULL,3}'],
  [1009, '{"a b",c}'],
  [1231, '{1.5,2}'],
  [1182, '{2026-01-02}'],
];
const PREPARED = [
  'SELECT $1',
  'SELECT $1',
  'SELECT $1::text',
  'SELECT 1 WHERE 1 = ANY($1)',
  'SELECT 1 LIMIT $1',
];

function boundValue(random: Random) {
  const [oid, text] = random.pick(VALUES);
  const isBinary = oid !== 0 && random.chance(0.5);
  const good = isBinary ? binaryWriter(oid)(Buffer.from(text)) : Buffer.from(text);
  const bytes = random.pick([
    () => good,
    () => mutateBytes(random, good),
    // The length stays, so that a binary value passes its first check.
    () =>
      isBinary
        ? Buffer.from(good.map((byte) => (random.chance(0.3) ? random.pick([0, 0x7f, 0x80, 0xff]) : byte)))
        : Buffer.from(mutateValue(random, text)),
  ])();
  return { oid, isBinary, bytes };
}

/** What the server does with a statement and a value before it asks the lake. That is far cheaper than a visit. */
function decoding(random: Random): Input {
  const value = boundValue(random);
  const sql = random.chance(0.5) ? random.pick(PREPARED) : mutateSql(random, random.pick(SCRIPTS), SCRIPTS);
  return {
    shown: `${sql} with ${value.oid} ${value.bytes.toString('hex')}${value.isBinary ? ' in binary' : ''}`,
    async run() {
      try {
        for (const text of statementsIn(sql)) {
          parsePgStatement(text);
          forLake(text, [value], () => undefined);
        }
        return true;
      } catch (error) {
        if (error instanceof PgError) return false;
        throw error;
      }
    },
  };
}

function extendedQuery(random: Random) {
  const { oid, isBinary, bytes } = boundValue(random);
  const sql = random.pick(PREPARED);
  return [
    parse('s', random.chance(0.1) ? mutateSql(random, wordsOf(sql), SCRIPTS) : sql, oid),
    ...(random.chance(0.3) ? [message('D', Buffer.from('S'), 's')] : []),
    bind('p', 's', [bytes], Number(isBinary)),
    message('D', Buffer.from('P'), 'p'),
    execute('p', random.pick([0, 1, -1])),
    message('C', Buffer.from(random.pick(['S', 'P'])), random.pick(['s', 'p'])),
    SYNC,
  ];
}

function exchange(random: Random) {
  if (random.chance(0.5)) return extendedQuery(random);
  const words = random.pick(SCRIPTS);
  return [message('Q', random.chance(0.8) ? mutateSql(random, words, SCRIPTS) : words.join(' '))];
}

function greeting(random: Random) {
  const settings = [
    'user',
    'x',
    'options',
    '-c statement_timeout=90s --search-path=main',
    'application_name',
    'a',
  ];
  const at = random.below(settings.length);
  const odd = settings.with(at, random.chance(0.5) ? oddText(random) : mutateValue(random, settings[at]!));
  return message('-', int16(3), int16(random.pick([0, 0, 2])), ...odd, '').subarray(1);
}

/** Whether the bytes end between two messages, so that the server will read a goodbye as one. */
function isWhole(bytes: Buffer) {
  let at = 0;
  while (at + HEADER_BYTES <= bytes.length) at += 1 + Math.max(4, bytes.readUInt32BE(at + 1));
  return at === bytes.length;
}

function visitOf(random: Random): { bytes: Buffer; hangsUp: boolean } {
  let messages = exchange(random);
  if (random.chance(0.2))
    messages = spliced(random, messages, () => [random.pick(exchange(random))]).slice(0, 200);
  if (random.chance(0.2) && messages.length > 0) {
    const at = random.below(messages.length);
    const type = random.chance(0.8)
      ? messages[at]!.toString('latin1', 0, 1)
      : random.pick('QPBDECHSdcfFp'.split(''));
    messages[at] = message(type, mutateBytes(random, messages[at]!.subarray(HEADER_BYTES)));
  }
  const body = random.chance(0.1) ? mutateBytes(random, Buffer.concat(messages)) : Buffer.concat(messages);
  const signIn = Buffer.concat([random.chance(0.1) ? greeting(random) : startup(), message('p', PASSWORD)]);
  const isDamaged = random.chance(0.08);
  const request = Buffer.concat([int32(8), int32(80_877_102 + random.below(3))]);
  const opening = isDamaged
    ? mutateBytes(random, random.chance(0.5) ? signIn : Buffer.concat([request, signIn]))
    : signIn;
  const hangsUp = isDamaged || !isWhole(body);
  const bytes = Buffer.concat([opening, body, ...(hangsUp ? [] : [SYNC, message('X')])]);
  return LEAVES_LAKE.test(bytes.toString('latin1')) ? visitOf(random) : { bytes, hangsUp };
}

function answerTo(port: number, bytes: Buffer, hangsUp: boolean) {
  return new Promise<Buffer>((resolve) => {
    const chunks: Buffer[] = [];
    const socket = connect(port, HOST)
      .on('data', (chunk: Buffer) => chunks.push(chunk))
      // A server that closes with bytes unread resets the connection.
      .on('error', () => undefined)
      .on('close', () => resolve(Buffer.concat(chunks)));
    if (hangsUp) socket.end(bytes);
    else socket.write(bytes);
  });
}

export const target: Target = {
  inputsPerRound: 5000,
  async open(folder) {
    const { lake } = await lakeWith(folder, TABLE);
    const errors: unknown[] = [];
    const server = await listenForPg(localSignIn(lake, PASSWORD), {
      host: HOST,
      port: 0,
      maxConnections: 100,
      stallMs: 600_000,
      catalogTimeoutMs: 60_000,
      onError: (error) => errors.push(error),
    });
    return {
      next(random) {
        if (!random.chance(VISIT_SHARE)) return decoding(random);
        const { bytes, hangsUp } = visitOf(random);
        return {
          shown: JSON.stringify(bytes.toString('latin1')).replaceAll('\\u00', '\\x'),
          async run() {
            const answer = await answerTo(server.port, bytes, hangsUp);
            if (errors.length > 0) throw errors.splice(0)[0];
            // A request for encryption is refused with a bare N.
            const messages = [
              ...messagesIn(answer.subarray(answer.findIndex((byte) => byte !== 0x4e) >>> 0)),
            ];
            const refusals = messages.filter(({ type }) => type === 'E').map(({ body }) => body.toString());
            for (const text of refusals)
              assert(/\0C(?!XX)[0-9A-Z]{5}\0M[^\0]/.test(text) && !text.includes('INTERNAL Error'), text);
            assert(
              hangsUp || refusals.length > 0 || messages.at(-1)?.type === 'Z',
              'The server hung up with no error.',
            );
            return refusals.length === 0 && messages.some(({ type }) => 'Cs'.includes(type));
          },
        };
      },
      async close() {
        await server.close();
        await lake.close();
        if (errors.length > 0) throw errors[0];
      },
    };
  },
};
