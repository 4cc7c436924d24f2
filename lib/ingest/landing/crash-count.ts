// Counts how often a file has killed the ingest function, so that such a file is rejected and not tried for ever.
import { SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Landed, LandingObject } from './landing.ts';

/** One death may be chance. */
const MAX_CRASHES = 2;

/** One attempt at a file. `survived` are the earlier ones that the process outlived. */
export interface Attempt {
  id: string;
  survived: readonly string[];
}

/**
 * A process that dies cannot record it. So a crash is recorded before the file is tried alone, and deleted on success.
 * A transient fault may keep us from deleting it, which is why the message lists the attempts that were survived.
 */
export async function landAlone(
  quarantine: ObjectStore,
  object: LandingObject,
  { id, survived }: Attempt,
  land: (object: LandingObject) => Promise<Landed>,
): Promise<Landed> {
  const key = `.strikes/${sha256(`${object.key}\n${object.versionId ?? object.etag}`)}`;
  const written = (await quarantine.get(key))?.bytes.toString().split('\n') ?? [];
  const crashes = written.filter((crash) => !survived.includes(crash));
  const refusal = new SiltError(
    'limit_exceeded',
    `Loading it alone ran the function out of memory or time ${crashes.length} times. Split the file, or load it from a larger machine with silt retry.`,
  );
  await quarantine.put(key, Buffer.from([...crashes, id].join('\n')));
  const landed = await land(crashes.length >= MAX_CRASHES ? { ...object, refusal } : object);
  if (landed.failures.length === 0) await quarantine.delete([key]);
  return landed;
}
