import { messageOf, SiltError } from '../base/errors.ts';
import { formatBytes, type Limits } from '../base/limits.ts';

const DISK_FAULT =
  /No space left|Disk quota|Input\/output error|Too many open files|Could not write|Permission denied/;

/** Sorts a DuckDB error by what the caller can do about it. */
export function engineFailure(cause: unknown, limits: Limits): SiltError {
  const message = messageOf(cause)
    .replace(/^Failed to extract statements: /, '')
    .replace(/\n+Stack Trace:.*/s, '');
  if (message.startsWith('Out of Memory Error')) {
    const limit = formatBytes(limits.queryMemoryBytes);
    return new SiltError(
      'query_too_large',
      `The work needs more than the memory limit of ${limit}. Do it in smaller parts, or raise SILT_LIMIT_QUERY_MEMORY_BYTES.`,
      { cause },
    );
  }
  const missing = /^IO Error: (?:No files found that match the pattern|Cannot open file) "(.*)"/.exec(
    message,
  );
  if (missing && !DISK_FAULT.test(message))
    return new SiltError('not_found', `${missing[1]} does not exist.`, { cause });
  if (message.startsWith('IO Error') && DISK_FAULT.test(message)) {
    return new SiltError('storage_failed', message, { cause });
  }
  if (message.startsWith('FATAL Error')) return new SiltError('engine_failed', message, { cause });
  // The excerpt would show our wrapping of the statement, not what the user wrote.
  return new SiltError('query_failed', message.replace(/\n+LINE \d+:.*\n *\^+ *$/, ''), { cause });
}
