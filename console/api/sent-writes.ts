// What this browser remembers of the statements that it sent, so that a reload forgets neither their keys nor their outcomes.
import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import { callerKey } from './caller.ts';

const STORAGE_KEY = 'silt.writes';
const MAX_WRITES = 500;

export interface SentWrite {
  idempotencyKey: string;
  sentAt: string;
  /** `unknown` until an answer says whether it was applied. A script that was `stopped` may be applied in part. */
  outcome: 'unknown' | 'stopped' | 'done' | 'failed';
}

/** The text is not kept, since a PURGE names what is to be forgotten. */
function hashOf(sql: string): string {
  return bytesToHex(sha256(utf8ToBytes(JSON.stringify([callerKey(), sql.trim()]))));
}

function sentWrites(): [hash: string, write: SentWrite][] {
  return JSON.parse(localStorage.getItem(STORAGE_KEY) ?? '[]') as [string, SentWrite][];
}

export function lastWriteOf(sql: string): SentWrite | undefined {
  return new Map(sentWrites()).get(hashOf(sql));
}

export function rememberWrite(sql: string, write: SentWrite): void {
  const hash = hashOf(sql);
  const others = sentWrites().filter(([other]) => other !== hash);
  localStorage.setItem(STORAGE_KEY, JSON.stringify([...others, [hash, write]].slice(-MAX_WRITES)));
}
