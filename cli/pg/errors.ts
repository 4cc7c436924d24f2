// Gives each failure the SQLSTATE that PostgreSQL would.
import { type ErrorCode, type ErrorKind, SiltError } from '../../lib/base/errors.ts';

export class PgError extends Error {
  readonly state: string;
  /** Some drivers tell by this name of a routine in PostgreSQL whether to prepare a statement again. */
  readonly routine: string | undefined;

  constructor(state: string, message: string, routine?: string) {
    super(message);
    this.state = state;
    this.routine = routine;
  }
}

export function protocolViolation(message: string): PgError {
  return new PgError('08P01', message);
}

export function notSupported(message: string): PgError {
  return new PgError('0A000', message);
}

const BY_KIND: Record<ErrorKind, string> = {
  invalid: '22023',
  denied: '42501',
  missing: '42704',
  conflict: '55000',
  rejected: '22000',
  limit: '54000',
  transient: '58000',
  damaged: 'XX001',
};

const BY_CODE: Partial<Record<ErrorCode, string>> = {
  invalid_sql: '42601',
  invalid_name: '42602',
  invalid_schema: '42P16',
  forbidden_sql: '42501',
  query_failed: '22000',
  unsupported: '0A000',
  unsupported_feature: '0A000',
  unauthorized: '28000',
  connection_not_found: '08003',
  table_not_found: '42P01',
  table_exists: '42P07',
  serialization_failure: '40001',
  transaction_failed: '25P02',
  column_mismatch: '42703',
  type_mismatch: '42804',
  constraint_violated: '23514',
  ambiguous_match: '21000',
  query_too_large: '53200',
  cancelled: '57014',
  commit_timeout: '40001',
  commit_unknown: '40003',
  storage_failed: '58030',
  disk_full: '53100',
  engine_busy: '53000',
};

/** Where one code of the lake covers several states, the message tells them apart. */
const BY_MESSAGE: [ErrorCode, RegExp, string][] = [
  ['query_failed', /^Binder Error: (Referenced column|.* does not have a column named)/, '42703'],
  ['query_failed', /^Binder Error: Ambiguous reference/, '42702'],
  ['query_failed', /^Binder Error: .*GROUP BY/, '42803'],
  ['query_failed', /^(Binder Error: No function matches|Catalog Error: .*Function with name)/, '42883'],
  ['query_failed', /^(Binder|Catalog) Error/, '42000'],
  ['query_failed', /^Parser Error/, '42601'],
  ['query_failed', /^[\w ]+ Error: Division by zero/i, '22012'],
  ['query_failed', /^(Out of Range Error|Conversion Error: .*out of range)/, '22003'],
  ['query_failed', /^Conversion Error/, '22P02'],
  ['constraint_violated', /NOT NULL/, '23502'],
  ['forbidden_sql', /READ ONLY transaction/, '25006'],
  ['unsupported', /does not start a statement/, '42601'],
  ['unsupported', /cannot be part of a transaction/, '25001'],
  ['not_found', /^The schema /, '3F000'],
];

/** Nothing of an unforeseen error is shown to the client. It goes to `report`. */
export function toPgError(error: unknown, report: (error: unknown) => void): PgError {
  if (error instanceof PgError) return error;
  if (!(error instanceof SiltError)) {
    report(error);
    return new PgError('XX000', "Something unforeseen went wrong. The server's log has the cause.");
  }
  const { code, kind, message } = error;
  const narrow = BY_MESSAGE.find(([own, pattern]) => own === code && pattern.test(message))?.[2];
  return new PgError(narrow ?? BY_CODE[code] ?? BY_KIND[kind], message);
}
