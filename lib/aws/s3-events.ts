import * as z from 'zod';
import type { LandingObject } from '../ingest/landing/landing.ts';
import { s3Identity } from '../storage/s3/s3-store.ts';

const EVENT = z.object({
  // An s3:TestEvent has no records.
  Records: z
    .array(
      z.object({
        eventName: z.string(),
        eventTime: z.string(),
        userIdentity: z.object({ principalId: z.string() }).optional(),
        s3: z.object({
          bucket: z.object({ name: z.string() }).optional(),
          object: z.object({
            key: z.string(),
            size: z.number().default(0),
            eTag: z.string().optional(),
            versionId: z.string().nullish(),
          }),
        }),
      }),
    )
    .default([]),
});

/** The objects that an S3 notification says were created. Throws where `message` is not one. */
export function createdObjects(message: unknown): (LandingObject & { bucket?: string })[] {
  return EVENT.parse(message)
    .Records.filter(({ eventName }) => eventName.includes('ObjectCreated'))
    .map(({ eventTime, userIdentity, s3: { bucket, object } }) => ({
      bucket: bucket?.name,
      // Keys are encoded as in a form, where `+` is a space.
      key: decodeURIComponent(object.key.replaceAll('+', ' ')),
      size: object.size,
      modifiedMs: Date.parse(eventTime),
      ...s3Identity(object.eTag, object.versionId ?? undefined),
      uploader: userIdentity?.principalId,
    }));
}
