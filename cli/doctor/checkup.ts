// Runs checks one after another, and keeps what each one found.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../lib/base/errors.ts';

const POLL_MS = 500;
/** After Ctrl-C, work that the stack has begun gets this long to end, so that it writes nothing after the cleanup. */
export const GRACE_MS = 20_000;

export interface Finding {
  check: string;
  status: 'ok' | 'warning' | 'failed' | 'skipped';
  seconds: number;
  detail: string;
  remedy?: string;
}

export type Verdict = Pick<Finding, 'status' | 'detail' | 'remedy'>;

export interface Check {
  name: string;
  /** It is skipped if one of these checks failed or was skipped. */
  needs?: string[];
  /** What to do if `run` throws. */
  remedy: string;
  /** A text says what was found to work. `signal` is set off when the time is up. */
  run(signal: AbortSignal): Promise<string | Verdict>;
}

/** Asks until there is an answer. `late` says what had not happened when the time was up. */
export async function waitFor<T>(
  signal: AbortSignal,
  late: string,
  ask: () => Promise<T | undefined>,
): Promise<T> {
  for (; ; await sleep(POLL_MS)) {
    const answer = await ask();
    if (answer !== undefined) return answer;
    if (signal.aborted) throw new Error(late);
  }
}

function describe(error: unknown): string {
  const { name = 'Error', code = name } = (error ?? {}) as { name?: string; code?: unknown };
  return code === 'Error' ? messageOf(error) : `${messageOf(error)} [${String(code)}]`;
}

export class Checkup {
  readonly findings: Finding[] = [];
  readonly #timeoutMs: number;
  readonly #interrupt: AbortSignal;
  readonly #onFinding: (finding: Finding) => void;

  constructor(timeoutMs: number, interrupt: AbortSignal, onFinding: (finding: Finding) => void) {
    this.#timeoutMs = timeoutMs;
    this.#interrupt = interrupt;
    this.#onFinding = onFinding;
  }

  passed(name: string): boolean {
    return this.findings.some(({ check, status }) => check === name && ['ok', 'warning'].includes(status));
  }

  async run(checks: readonly Check[]): Promise<void> {
    for (const check of checks) {
      const unmet = this.findings.find(
        ({ check: name }) => check.needs?.includes(name) && !this.passed(name),
      );
      const reason = this.#interrupt.aborted ? 'Interrupted.' : unmet && `It needs the check ${unmet.check}.`;
      if (reason) this.#add({ check: check.name, status: 'skipped', seconds: 0, detail: reason });
      else await this.runAnyway(check);
    }
  }

  async runAnyway({ name, remedy, run }: Check): Promise<void> {
    const startMs = performance.now();
    const time = new AbortController();
    const timers = [setTimeout(() => time.abort('timeout'), this.#timeoutMs)];
    const hurry = (): void => void timers.push(setTimeout(() => time.abort('interrupt'), GRACE_MS));
    this.#interrupt.addEventListener('abort', hurry);
    const found = await run(time.signal).catch((error: unknown): Verdict => {
      if (time.signal.reason === 'interrupt') return { status: 'skipped', detail: 'Interrupted.' };
      const late = time.signal.aborted ? `Gave up after ${this.#timeoutMs / 1000} s. ` : '';
      return { status: 'failed', detail: late + describe(error), remedy };
    });
    this.#interrupt.removeEventListener('abort', hurry);
    for (const timer of timers) clearTimeout(timer);
    const verdict: Verdict = typeof found === 'string' ? { status: 'ok', detail: found } : found;
    this.#add({ check: name, seconds: Math.round((performance.now() - startMs) / 100) / 10, ...verdict });
  }

  #add(finding: Finding): void {
    this.findings.push(finding);
    this.#onFinding(finding);
  }
}
