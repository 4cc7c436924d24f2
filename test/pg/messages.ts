// What a client sends. The fuzzer uses this too, so nothing here imports vitest.
import { int16, int32, message, sized } from '../../cli/pg/messages.ts';

export const PASSWORD = 'dummy-password-0123';

export const startup = (database = 'lake') =>
  message('-', int32(3 << 16), 'user', 'x', 'database', database, '').subarray(1);
export const parse = (name: string, sql: string, ...oids: number[]) =>
  message('P', name, sql, int16(oids.length), ...oids.map(int32));
/** The values and the results are all in `format`. */
export const bind = (portal: string, name: string, values: Buffer[] = [], format = 0) =>
  message(
    'B',
    portal,
    name,
    int16(1),
    int16(format),
    int16(values.length),
    ...values.map(sized),
    int16(1),
    int16(format),
  );
export const execute = (portal: string, rows = 0) => message('E', portal, int32(rows));
export const SYNC = message('S');
