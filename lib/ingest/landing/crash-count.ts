import { SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Landed, LandingObject } from './landing.ts';

/** One death may be chance. */
const MAX_STRIKES = 2;

/** One try at a file. `survived` are the earlier ones that the process outlived. */
export interface Attempt {
  id: string;
  survived: readonly string[];
}

/**
 * A dead process leaves no word of why. So a strike is written before the file is tried alone,
 * and counts unless the try is known to have ended in a passing fault, which may keep us from the store too.
 */
export async function landAlone(
  quarantine: ObjectStore,
  object: LandingObject,
  { id, survived }: Attempt,
  land: (object: LandingObject) => Promise<Landed>,
): Promise<Landed> {
  const key = `.strikes/${sha256(`${object.key}\n${object.versionId ?? object.etag}`)}`;
  const written = (await quarantine.get(key))?.bytes.toString().split('\n') ?? [];
  const strikes = written.filter((strike) => !survived.includes(strike));
  const refusal = new SiltError(
    'limit_exceeded',
    `Loading it alone ran the function out of memory or time ${strikes.length} times. Split the file, or load it from a larger machine with silt retry.`,
  );
  await quarantine.put(key, Buffer.from([...strikes, id].join('\n')));
  const landed = await land(strikes.length >= MAX_STRIKES ? { ...object, refusal } : object);
  if (landed.failures.length === 0) await quarantine.delete([key]);
  return landed;
}
