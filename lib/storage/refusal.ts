// Tells a cloud's lasting refusal of a request from a failure that may pass.
import { SiltError } from '../base/errors.ts';

/** A cloud turned a request down for good, for want of permission or of the bucket. */
export class Refusal extends SiltError {}

export function isRefusal(error: unknown): error is SiltError {
  return error instanceof Refusal;
}

/** A request that failed after its retries. It says nothing about any file's content. */
export function requestFailure(subject: string, why: string, cause: unknown, isRefused: boolean): SiltError {
  const message = `A request for ${subject} failed (${why}).`;
  return new (isRefused ? Refusal : SiltError)('storage_failed', message, { cause });
}
