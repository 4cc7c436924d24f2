import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { Landed, LandingObject } from './landing.ts';

/** One death may be chance. */
const MAX_STRIKES = 2;

/**
 * A dead process leaves no word of why. So a strike is written before the file is tried alone,
 * and taken back when the try ends in any way but by death or by running out of time.
 */
export async function landAlone(
  quarantine: ObjectStore,
  object: LandingObject,
  land: (object: LandingObject) => Promise<Landed>,
): Promise<Landed> {
  const key = `.strikes/${sha256(`${object.key}\n${object.versionId ?? object.etag}`)}`;
  const strikes = Number((await quarantine.get(key))?.bytes.toString() ?? 0);
  const refusal = new SiltError(
    'limit_exceeded',
    `Loading it alone ran the function out of memory or time ${strikes} times. Split the file, or load it from a larger machine with silt retry.`,
  );
  await quarantine.put(key, Buffer.from(String(strikes + 1)));
  const landed = await land(strikes >= MAX_STRIKES ? { ...object, refusal } : object);
  if (landed.failures.length > 0 && strikes > 0) await quarantine.put(key, Buffer.from(String(strikes)));
  else await quarantine.delete([key]);
  return landed;
}
