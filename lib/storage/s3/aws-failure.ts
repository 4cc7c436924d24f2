import { messageOf, SiltError } from '../../base/errors.ts';
import { requestFailure } from '../refusal.ts';

export function httpStatusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

export function hasErrorName(error: unknown, ...names: string[]): boolean {
  return error instanceof Error && names.includes(error.name);
}

export function awsFailure(subject: string, cause: unknown): SiltError {
  if (cause instanceof SiltError) return cause;
  if (hasErrorName(cause, 'CredentialsProviderError'))
    return new SiltError(
      'storage_failed',
      `No AWS credentials were found. Set AWS_PROFILE, or run aws configure. (${messageOf(cause)})`,
      { cause },
    );
  if (messageOf(cause) === 'Region is missing')
    return new SiltError('storage_failed', 'No AWS region is set. Set AWS_REGION.', { cause });
  const name = cause instanceof Error ? cause.name : 'Error';
  const isRefused = hasErrorName(cause, 'AccessDenied', 'NoSuchBucket');
  return requestFailure(subject, `${name}: ${messageOf(cause)}`, cause, isRefused);
}
