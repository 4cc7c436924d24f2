// Turns DuckDB's errors into SiltErrors.
import { diskFull, hasCode, messageOf, SiltError } from '../base/errors.ts';
import { formatBytes, type Limits } from '../base/limits.ts';

const UNREADABLE_FILE =
  /^IO Error|^[^\n]*(magic bytes|too small to be a Parquet|TProtocolException|Failed to read (Parquet )?file|[Ff]ooter length)/;
const NO_ROOM = /No space left on device|Disk quota exceeded|max_temp_directory_size/;
const DISK_FAULT = /Input\/output error|Too many open files|Could not write|Permission denied/;
/** DuckDB calls a bad value its own fault where it had listed the function as one that cannot fail. The reason follows. */
const UNDECLARED_FAILURE =
  /^INTERNAL Error: Scalar function .* the function must call SetFallible\(\)\. Error: /;

/** Whether a failed query failed on a Parquet file that is absent or broken, and not on its own account. */
export function isUnreadableFile(error: unknown): error is SiltError {
  return hasCode(error, 'query_failed') && UNREADABLE_FILE.test(error.message);
}

/** Sorts a DuckDB error by what the caller can do about it. */
export function engineFailure(
  cause: unknown,
  limits: Limits,
  isAlone: boolean,
  scratchFolder: string,
): SiltError {
  const message = messageOf(cause)
    .replace(/^Failed to extract statements: /, '')
    .replace(/\n+Stack Trace:.*/s, '')
    .replace(UNDECLARED_FAILURE, 'Invalid Input Error: ');
  if (/^(IO|Out of Memory) Error/.test(message) && NO_ROOM.test(message))
    return diskFull(scratchFolder, cause);
  if (message.startsWith('Out of Memory Error')) {
    const limit = formatBytes(limits.queryMemoryBytes);
    if (!isAlone)
      return new SiltError(
        'engine_busy',
        `With other work running, the memory limit of ${limit} was reached. Try again.`,
        { cause },
      );
    return new SiltError(
      'query_too_large',
      `The work needs more than the memory limit of ${limit}. Do it in smaller parts, or raise SILT_LIMIT_QUERY_MEMORY_BYTES.`,
      { cause },
    );
  }
  if (message.startsWith('IO Error') && DISK_FAULT.test(message)) {
    return new SiltError('storage_failed', message, { cause });
  }
  if (message.startsWith('FATAL Error')) return new SiltError('engine_failed', message, { cause });
  // The excerpt would show our wrapping of the statement, not what the user wrote.
  return new SiltError('query_failed', message.replace(/\n+LINE \d+:.*\n *\^+ *$/, ''), { cause });
}
