// Calls into DuckDB, which run on Node's pool threads. The pool is the process's, and so are these counts.
import { SiltError } from '../base/errors.ts';

const POLL_MS = 100;
/** DuckDB looks for an interrupt between chunks of rows, which takes far less than this. */
const STOP_WITHIN_MS = 5000;

let running = 0;
let abandoned = 0;

/** Calls that hold a thread. Node cannot exit while there is one. */
export function runningCalls(): number {
  return running;
}

/** Counts the calls that ignored an interrupt, and that nobody waits for any more. */
export function abandonedCalls(): number {
  return abandoned;
}

/** The call is still running, so its connection must not be used again. */
export class CallAbandoned extends SiltError {
  constructor(stopReason: Error) {
    super(
      'engine_failed',
      `${stopReason.message} The engine did not stop within ${STOP_WITHIN_MS / 1000} s, so its work was abandoned. If it keeps a core busy, restart the process.`,
      { cause: stopReason },
    );
  }
}

interface Supervision {
  stopReason(): Error | undefined;
  interrupt(): void;
  onPoll(): void;
}

/** Waits for a call, interrupts it once it must stop, and gives it up if it then goes on. */
export function supervised<T>(call: Promise<T>, supervision: Supervision): Promise<T> {
  return new Promise((resolve, reject) => {
    let interruptedMs = 0;
    let isAbandoned = false;
    const poll = setInterval(() => {
      const reason = supervision.stopReason();
      if (!reason) return supervision.onPoll();
      supervision.interrupt();
      if ((interruptedMs += POLL_MS) <= STOP_WITHIN_MS) return;
      clearInterval(poll);
      isAbandoned = true;
      abandoned++;
      reject(new CallAbandoned(reason));
    }, POLL_MS);
    running++;
    void call
      .finally(() => {
        clearInterval(poll);
        running--;
        if (isAbandoned) abandoned--;
      })
      .then(resolve, reject);
  });
}
