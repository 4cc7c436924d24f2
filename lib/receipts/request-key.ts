import { sha256 } from '../base/hash.ts';
import type { ObjectStore } from '../storage/object-store.ts';

/**
 * Ties a key to its first request, across all tables: a script may write to any of them.
 * False means that the key already stands for another request.
 */
export async function claimRequestKey(
  tables: ObjectStore,
  request: { key: string; sha256: string },
): Promise<boolean> {
  const key = `.silt/requests/${sha256(request.key)}`;
  const claim = (await tables.create(key, Buffer.from(request.sha256))) ?? (await tables.get(key));
  return claim?.bytes.toString() === request.sha256;
}

/** Runs work that makes no commit, and so has no receipt, unless it has already ended under this key. Its answer is JSON. */
export async function onceForKey<T>(
  tables: ObjectStore,
  request: { key: string } | undefined,
  work: () => Promise<T>,
): Promise<T> {
  if (!request) return work();
  const key = `.silt/requests/${sha256(request.key)}.answer`;
  const earlier = await tables.get(key);
  if (earlier) return JSON.parse(earlier.bytes.toString()) as T;
  const answer = await work();
  await tables.put(key, Buffer.from(JSON.stringify(answer)));
  return answer;
}
