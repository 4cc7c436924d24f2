import { messageOf, SiltError } from '../base/errors.ts';

export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

export function isNamed(error: unknown, ...names: string[]): boolean {
  return error instanceof Error && names.includes(error.name);
}

/** Whether AWS turned a request down for good, for want of permission or of the bucket. */
export function isRefusal(error: unknown): error is SiltError {
  return error instanceof SiltError && isNamed(error.cause, 'AccessDenied', 'NoSuchBucket');
}

/** A request that failed after the SDK's own retries. It says nothing about any file's content. */
export function awsFailure(subject: string, cause: unknown): SiltError {
  if (cause instanceof SiltError) return cause;
  if (isNamed(cause, 'CredentialsProviderError'))
    return new SiltError(
      'storage_failed',
      `No AWS credentials were found. Set AWS_PROFILE, or run aws configure. (${messageOf(cause)})`,
      { cause },
    );
  if (messageOf(cause) === 'Region is missing')
    return new SiltError('storage_failed', 'No AWS region is set. Set AWS_REGION.', { cause });
  const name = cause instanceof Error ? cause.name : 'Error';
  return new SiltError('storage_failed', `A request for ${subject} failed (${name}: ${messageOf(cause)}).`, {
    cause,
  });
}
