// A job's record as callers see it.
import { createReadStream } from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import { parse } from 'lossless-json';
import { SiltError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import type { Scratch } from '../../engine/scratch.ts';
import type { ResultFormat } from '../../formats/output/result-file.ts';
import type { JobRecord, JobRecords } from '../../jobs/records.ts';
import type { JobAnswer } from './job-requests.ts';
import type { FormattedResult } from '../results.ts';

const INLINE_RESULT_BYTES = MIB;

export interface JobState extends Pick<
  JobRecord,
  'id' | 'summary' | 'status' | 'userName' | 'error' | 'isCancelling' | 'isDismissed' | 'committed'
> {
  /** This names the schedule that it is a run of. */
  schedule?: string;
  createdAt: string;
  updatedAt: string;
  /** The tasks of the plan that is under way, if one is. */
  progress?: { done: number; total: number };
  /** A script's last rows, if they are JSON of up to 1 MiB; otherwise `rowsOf` has them. */
  result?: unknown;
}

export function stateOf(record: JobRecord): JobState {
  const { id, summary, status, userName, error, isCancelling, isDismissed, createdMs, updatedMs } = record;
  const [createdAt, updatedAt] = [new Date(createdMs).toISOString(), new Date(updatedMs).toISOString()];
  const committed = status === 'cancelled' ? record.committed : undefined;
  const schedule = record.schedule?.name;
  return {
    id,
    summary,
    schedule,
    status,
    isCancelling,
    isDismissed,
    createdAt,
    updatedAt,
    userName,
    committed,
    error,
  };
}

export async function storedRows(
  records: JobRecords,
  record: JobRecord,
  scratch: Scratch,
): Promise<FormattedResult & { format: ResultFormat }> {
  const answer = record.result as JobAnswer | undefined;
  const path = scratch.newPath();
  if (!answer || !('rows' in answer) || !(await records.output(record).download(answer.rows.key, path)))
    throw new SiltError(
      'not_found',
      `The job ${record.id} has no rows. Only SQL that has succeeded has any.`,
    );
  const discard = (): Promise<void> => rm(path, { force: true });
  // The size of JSON rows counts a comma that is not written.
  if ((await stat(path)).size < answer.rows.size - Number(answer.rows.format === 'json')) {
    await discard();
    throw new SiltError('job_failed', `The job ${record.id} succeeded, but its stored rows are damaged.`);
  }
  async function* read(): AsyncGenerator<Uint8Array> {
    try {
      yield* createReadStream(path);
    } finally {
      await discard();
    }
  }
  const { bytesScanned } = answer.rows;
  return {
    ...answer.rows,
    read,
    discard,
    stats: { filesRead: 0, filesSkipped: 0, bytesFetched: 0, bytesScanned },
  };
}

export async function inlineResult(records: JobRecords, record: JobRecord): Promise<unknown> {
  const answer = record.result as JobAnswer | undefined;
  if (!answer || 'value' in answer) return answer?.value;
  const { key, format, size } = answer.rows;
  const stored =
    format === 'json' && size <= INLINE_RESULT_BYTES ? await records.output(record).get(key) : undefined;
  try {
    // JSON.parse would round a long.
    return stored && parse(stored.bytes.toString());
  } catch {
    // The job can still be shown, and `storedRows` says what is wrong with its rows.
    return undefined;
  }
}
