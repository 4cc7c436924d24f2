import { messageOf, SiltError } from '../base/errors.ts';

export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

export function isNamed(error: unknown, ...names: string[]): boolean {
  return error instanceof Error && names.includes(error.name);
}

/** A request that failed after the SDK's own retries. It says nothing about any file's content. */
export function awsFailure(subject: string, cause: unknown): SiltError {
  if (cause instanceof SiltError) return cause;
  const name = cause instanceof Error ? cause.name : 'Error';
  return new SiltError('storage_failed', `A request for ${subject} failed (${name}: ${messageOf(cause)}).`, {
    cause,
  });
}
