import { useEffect, useRef, useState } from 'react';
import type { JobState } from '../../lib/lake/jobs/job-state.ts';
import { isCode } from '../api/client.ts';
import { refreshAll } from '../api/queries.ts';
import type { Result, Versions } from '../api/result.ts';
import { lastWriteOf, rememberWrite, type SentWrite } from '../api/sent-writes.ts';
import { isOutcomeKnown, newIdempotencyKey, runQuery, runStatement } from '../api/sql.ts';

const SHOWN_ROWS = 100_000;
/** A press this soon after a write's answer, or after another such press, is part of a double click. */
const DOUBLE_PRESS_MS = 3000;

export type Run =
  | { phase: 'idle' | 'reading' | 'stopped' }
  | { phase: 'held'; earlier?: SentWrite }
  | { phase: 'writing'; job?: JobState; isStopping?: boolean }
  | { phase: 'failed'; sql: string; error: Error; mayHaveWritten: boolean }
  | { phase: 'done'; sql: string; result: Result; hasWritten: boolean; isRepeat: boolean; seconds: number };

/** What starts a run: an address, which never writes; Run; or the wish to apply a write once more. */
type Trigger = 'link' | 'run' | 'again';

/** Everything is tried as a query first, so it is the server that says what writes. */
export function useRun(): {
  run: Run;
  start: (sql: string, trigger: Trigger, versions?: Versions) => Promise<void>;
  stop: () => void;
  /** Leaves whatever is running, and shows no outcome. */
  reset: (phase: 'idle' | 'stopped') => void;
} {
  const [run, setRun] = useState<Run>({ phase: 'idle' });
  const latest = useRef<AbortController>(null);
  const writing = useRef<AbortController>(null);
  const justWritten = useRef<{ sql: string; atMs: number }>(null);
  useEffect(() => () => latest.current?.abort(), []);

  /** A write that is left goes on, and Stop no longer means it. */
  function leave(): void {
    latest.current?.abort();
    writing.current = null;
  }

  async function write(sql: string, sent: SentWrite, onJob: (job: JobState) => void): Promise<Result> {
    const remember = (outcome: SentWrite['outcome']): void => rememberWrite(sql, { ...sent, outcome });
    let mayHaveStarted = lastWriteOf(sql)?.idempotencyKey === sent.idempotencyKey;
    remember('unknown');
    const { signal } = (writing.current = new AbortController());
    try {
      const result = await runStatement(sql, sent.idempotencyKey, {
        maxRows: SHOWN_ROWS,
        stop: signal,
        onJob(job) {
          mayHaveStarted = true;
          onJob(job);
        },
      });
      remember('done');
      return result;
    } catch (error) {
      if (isCode(error, 'cancelled')) remember('stopped');
      else if (isOutcomeKnown(error, mayHaveStarted)) remember('failed');
      throw error;
    } finally {
      justWritten.current = { sql, atMs: Date.now() };
      void refreshAll();
    }
  }

  async function start(sql: string, trigger: Trigger, versions?: Versions): Promise<void> {
    const previous = justWritten.current;
    const isDoublePress =
      trigger === 'run' && previous?.sql === sql && Date.now() - previous.atMs < DOUBLE_PRESS_MS;
    justWritten.current = isDoublePress ? { sql, atMs: Date.now() } : null;
    // The answer stays on the page, since a repeat would lack any token that it shows.
    if (isDoublePress && run.phase === 'done' && run.sql === sql) return setRun({ ...run, isRepeat: true });

    leave();
    const { signal } = (latest.current = new AbortController());
    const show = (next: Run): void => {
      if (!signal.aborted) setRun(next);
    };
    const startedMs = performance.now();
    const finish = (result: Result, hasWritten: boolean, isRepeat = false): void =>
      show({
        phase: 'done',
        sql,
        result,
        hasWritten,
        isRepeat,
        seconds: (performance.now() - startedMs) / 1000,
      });
    show({ phase: 'reading' });
    try {
      const read = await runQuery(sql, SHOWN_ROWS, { signal, versions }).catch((error: unknown) => {
        if (!isCode(error, 'forbidden_sql')) throw error;
      });
      if (read) return finish(read, false);
      const earlier = lastWriteOf(sql);
      if (trigger === 'link' || signal.aborted) return show({ phase: 'held', earlier });
      show({ phase: 'writing' });
      const isUnfinished = earlier?.outcome === 'unknown' || earlier?.outcome === 'stopped';
      const repeated = isDoublePress || isUnfinished ? earlier : undefined;
      const sent: SentWrite = repeated ?? {
        idempotencyKey: newIdempotencyKey(),
        sentAt: new Date().toISOString(),
        outcome: 'unknown',
      };
      const result = await write(sql, sent, (job) =>
        show({ phase: 'writing', job, isStopping: writing.current?.signal.aborted }),
      );
      finish(result, true, repeated !== undefined);
    } catch (error) {
      const earlier = lastWriteOf(sql);
      if (isCode(error, 'cancelled') && earlier?.outcome === 'stopped')
        return show({ phase: 'held', earlier });
      show({ phase: 'failed', sql, error: error as Error, mayHaveWritten: earlier?.outcome === 'unknown' });
    }
  }

  function reset(phase: 'idle' | 'stopped'): void {
    leave();
    setRun({ phase });
  }

  /** A write is followed to its end, since only the server can say whether it stopped in time. */
  function stop(): void {
    if (!writing.current) return reset('stopped');
    writing.current.abort();
    setRun((now) => (now.phase === 'writing' ? { ...now, isStopping: true } : now));
  }

  return { run, start, stop, reset };
}
