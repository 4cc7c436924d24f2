// Parses the statements on shares, recipients and grants, which are spelled as in Databricks.
import { shown, SiltError } from '../../base/errors.ts';
import { DAY_MS } from '../../base/limits.ts';
import { qualified, tableName } from '../../catalog/names.ts';
import { is } from '../../query/parse/tokens.ts';
import type { Cursor, Grammar } from './cursor.ts';

export interface ShareTable {
  kind: 'shareTable';
  share: string;
  table: string;
  /** This is true for ADD TABLE, and false for ALTER TABLE. */
  isNew: boolean;
  /** Recipients see this name, which may come with its schema. */
  alias?: string[];
  hasHistory?: boolean;
  comment?: string;
}

export type ShareStatement =
  | ShareTable
  | { kind: 'unshareTable'; share: string; table: string }
  | { kind: 'createShare'; share: string; ifNotExists: boolean; comment?: string }
  | { kind: 'renameShare'; share: string; from: string }
  | { kind: 'dropShare'; share: string; ifExists: boolean }
  | { kind: 'setGrant'; share: string; recipient: string; isGranted: boolean }
  | {
      kind: 'createRecipient';
      recipient: string;
      ifNotExists: boolean;
      lifetimeMs?: number;
      comment?: string;
    }
  | { kind: 'rotateToken'; recipient: string; lifetimeMs?: number; graceMs: number }
  | { kind: 'revokeTokens'; recipient: string }
  | { kind: 'dropRecipient'; recipient: string; ifExists: boolean };

export type SharingListing =
  | { kind: 'showShares'; share?: string }
  | { kind: 'showRecipients'; recipient?: string }
  | { kind: 'showGrants'; share?: string; recipient?: string }
  | { kind: 'showSharedTables'; share: string };

const UNIT_MS = { SECOND: 1000, MINUTE: 60_000, HOUR: 3_600_000, DAY: DAY_MS };
const MAX_DAYS = 36_500;

function parseDuration(cursor: Cursor): number {
  const count = cursor.integer('a whole number');
  const [, unitMs] =
    Object.entries(UNIT_MS).find(([unit]) => cursor.take(unit) || cursor.take(`${unit}S`)) ?? [];
  if (unitMs === undefined) throw cursor.unexpected('SECONDS, MINUTES, HOURS or DAYS');
  if (count * unitMs <= MAX_DAYS * DAY_MS) return count * unitMs;
  throw new SiltError('invalid_argument', `A token lasts ${MAX_DAYS} days at most.`);
}

function parseLifetime(cursor: Cursor): number | undefined {
  return cursor.take('EXPIRES', 'IN') ? parseDuration(cursor) : undefined;
}

/** Clients put a name in a URL as it is, and join names with dots. */
function sharedName(text: string): string {
  const name = text.normalize('NFC').toLowerCase();
  if (/^[\p{L}\p{M}\p{N}_-]{1,255}$/u.test(name)) return name;
  throw new SiltError(
    'invalid_name',
    `${shown(text)} cannot be a name in sharing. Use up to 255 letters, digits, _ and -.`,
  );
}

export function parseName(cursor: Cursor, kind: 'share' | 'recipient'): string {
  return sharedName(cursor.name(`the name of a ${kind}`));
}

/** `WITH CHANGE DATA FEED` is an older spelling of `WITH HISTORY`. */
function parseHistory(cursor: Cursor): boolean | undefined {
  if (cursor.take('WITH', 'HISTORY') || cursor.take('WITH', 'CHANGE', 'DATA', 'FEED')) return true;
  return cursor.take('WITHOUT', 'HISTORY') ? false : undefined;
}

function parseTable(cursor: Cursor): string {
  const isKind = cursor.peek(1) !== undefined && !is(cursor.peek(1), '.');
  if (isKind && is(cursor.peek(), 'SCHEMA'))
    throw new SiltError('unsupported', 'A share takes tables and views, one by one.');
  if (!cursor.take('MATERIALIZED', 'VIEW') && isKind && !cursor.take('VIEW')) cursor.take('TABLE');
  return qualified(cursor.tableName());
}

function parseTableChange(cursor: Cursor, share: string, isNew: boolean): ShareTable {
  const [table, earlyComment] = [parseTable(cursor), cursor.comment()];
  const alias = cursor.take('AS') ? cursor.dottedName('a name for recipients').map(sharedName) : undefined;
  if (alias) tableName(alias);
  const [hasHistory, comment] = [parseHistory(cursor), earlyComment ?? cursor.comment()];
  return { kind: 'shareTable', share, table, isNew, alias, hasHistory, comment };
}

function parseGrant(cursor: Cursor, isGranted: boolean): ShareStatement {
  const share = parseName(cursor, 'share');
  cursor.expect(isGranted ? 'TO' : 'FROM', 'RECIPIENT');
  return { kind: 'setGrant', share, recipient: parseName(cursor, 'recipient'), isGranted };
}

export const SHARING: Grammar<ShareStatement | SharingListing> = {
  'CREATE SHARE'(cursor) {
    const ifNotExists = cursor.take('IF', 'NOT', 'EXISTS');
    return { kind: 'createShare', ifNotExists, share: parseName(cursor, 'share'), comment: cursor.comment() };
  },
  'ALTER SHARE'(cursor) {
    const share = parseName(cursor, 'share');
    if (cursor.take('ADD')) return parseTableChange(cursor, share, true);
    if (cursor.take('ALTER')) return parseTableChange(cursor, share, false);
    if (cursor.take('REMOVE')) return { kind: 'unshareTable', share, table: parseTable(cursor) };
    if (cursor.take('RENAME', 'TO'))
      return { kind: 'renameShare', share: parseName(cursor, 'share'), from: share };
    throw cursor.unexpected('ADD TABLE, ALTER TABLE, REMOVE TABLE or RENAME TO');
  },
  'DROP SHARE'(cursor) {
    return { kind: 'dropShare', ifExists: cursor.ifExists(), share: parseName(cursor, 'share') };
  },
  'GRANT SELECT ON SHARE': (cursor) => parseGrant(cursor, true),
  'REVOKE SELECT ON SHARE': (cursor) => parseGrant(cursor, false),
  'CREATE RECIPIENT'(cursor) {
    const [ifNotExists, recipient] = [cursor.take('IF', 'NOT', 'EXISTS'), parseName(cursor, 'recipient')];
    const [earlyComment, lifetimeMs] = [cursor.comment(), parseLifetime(cursor)];
    const comment = earlyComment ?? cursor.comment();
    return { kind: 'createRecipient', recipient, ifNotExists, lifetimeMs, comment };
  },
  'ALTER RECIPIENT'(cursor) {
    const recipient = parseName(cursor, 'recipient');
    if (cursor.take('REVOKE', 'TOKEN') || cursor.take('REVOKE', 'TOKENS'))
      return { kind: 'revokeTokens', recipient };
    if (!cursor.take('ROTATE', 'TOKEN')) throw cursor.unexpected('ROTATE TOKEN or REVOKE TOKEN');
    const lifetimeMs = parseLifetime(cursor);
    const graceMs = cursor.take('GRACE', 'PERIOD') || cursor.take('GRACE') ? parseDuration(cursor) : 0;
    return { kind: 'rotateToken', recipient, graceMs, lifetimeMs: lifetimeMs ?? parseLifetime(cursor) };
  },
  'DROP RECIPIENT'(cursor) {
    return { kind: 'dropRecipient', ifExists: cursor.ifExists(), recipient: parseName(cursor, 'recipient') };
  },
  'SHOW SHARES': () => ({ kind: 'showShares' }),
  'SHOW RECIPIENTS': () => ({ kind: 'showRecipients' }),
  'SHOW ALL IN SHARE': (cursor) => ({ kind: 'showSharedTables', share: parseName(cursor, 'share') }),
  'SHOW GRANTS ON SHARE': (cursor) => ({
    kind: 'showGrants',
    share: parseName(cursor, 'share'),
    recipient: cursor.take('TO', 'RECIPIENT') ? parseName(cursor, 'recipient') : undefined,
  }),
  'SHOW GRANTS TO RECIPIENT': (cursor) => ({ kind: 'showGrants', recipient: parseName(cursor, 'recipient') }),
};
