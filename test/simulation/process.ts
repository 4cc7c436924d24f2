import { SiltError } from '../../lib/base/errors.ts';
import type { Runtime } from '../../lib/base/runtime.ts';
import type { Effect, Fault, Faults } from './faults.ts';
import { Random } from './random.ts';
import { DAY, HOUR, MINUTE, type Scheduler, SECOND } from './scheduler.ts';

export interface Network {
  scheduler: Scheduler;
  faults: Faults;
  throttledUntilMs: number;
  /** A process sleeps for hours or days, or in the middle of its writes. */
  onRiskyFreeze(durationMs: number): void;
}

export class Crash extends Error {}

/** Keeps what a crashed process was doing from being collected, since Node objects where that has a file open. */
const unanswered = new Set<Promise<unknown>>();

const failure = (fault: string) => new SiltError('storage_failed', `A request failed (${fault}).`);

/** One program on one machine. All that it hears from outside, the time included, comes through the scheduler. */
export class Process {
  readonly name: string;
  readonly runtime: Runtime;
  freezesLong = true;
  readonly #network: Network;
  readonly #random: Random;
  readonly #onCrash = new Set<() => void>();
  #isDead = false;
  #frozenUntilMs = 0;

  constructor(name: string, seed: number, network: Network, skewMs: number) {
    this.name = name;
    this.#network = network;
    this.#random = new Random(`${seed} network of ${name}`);
    const own = new Random(`${seed} ${name}`);
    const defer: Runtime['defer'] = (delayMs, work) => {
      let isCancelled = false;
      this.#after(delayMs, () => isCancelled || work());
      return () => (isCancelled = true);
    };
    this.runtime = {
      now: () => network.scheduler.nowMs + skewMs,
      // Node waits for a millisecond at least.
      sleep: (durationMs) => new Promise((resolve) => defer(Math.max(1, durationMs), resolve)),
      defer,
      random: () => own.fraction(),
      uuid: () => own.uuid(),
    };
  }

  get isResponsive(): boolean {
    return !this.#isDead && this.#frozenUntilMs < this.#network.scheduler.nowMs + MINUTE;
  }

  /** What a caller sees of `work`: its outcome, or a `Crash`. */
  run<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const onCrash = () => reject(new Crash(`${this.name} crashed`));
      this.#onCrash.add(onCrash);
      this.#after(0, () => {
        void work()
          .then(resolve, reject)
          .finally(() => this.#onCrash.delete(onCrash));
      });
    });
  }

  /** Sends a request. It is carried out when it arrives, if it does, and as often. */
  request<T>(what: string, effect: Effect, carryOut: () => Promise<T>): Promise<T> {
    const { scheduler } = this.#network;
    const random = this.#random;
    const latency = () => random.scale(2, 40);
    const arrive = (delayMs: number, then?: (outcome: Promise<T>) => void) =>
      scheduler.after(delayMs, async () => {
        scheduler.count('requests');
        scheduler.trace(`${this.name} ${what}`);
        const outcome = carryOut();
        await outcome.catch((error: unknown) => {
          if (!(error instanceof SiltError)) throw error;
        });
        then?.(outcome);
      });

    const reply = new Promise<T>((resolve, reject) => {
      const answer = (outcome: Promise<T>) => this.#after(latency(), () => resolve(outcome));
      const fail = (why: string) => this.#after(random.scale(10, 3 * SECOND), () => reject(failure(why)));
      const send = (fault: Fault | undefined): void => {
        switch (fault) {
          case 'lost request':
          case '409':
          case 'throttling':
            return fail(fault);
          case 'lost reply':
            return arrive(latency(), () => fail(fault));
          case 'repeated request':
            return arrive(latency(), () => arrive(random.scale(10, 3 * SECOND), answer));
          case 'late arrival':
            arrive(random.scale(SECOND, 5 * MINUTE));
            return fail(fault);
          case 'slow request':
            return arrive(random.scale(100, 20 * SECOND), answer);
          case 'crash':
          case 'freeze': {
            const strike = () => (fault === 'crash' ? this.#crash() : this.#freeze(effect));
            const isSent = random.chance(0.5);
            if (isSent) send(undefined);
            strike();
            return isSent ? undefined : this.#after(0, () => send(undefined));
          }
          default:
            return arrive(latency(), answer);
        }
      };
      if (this.#frozenUntilMs > scheduler.nowMs) this.#after(0, () => send(undefined));
      else if (!this.#isDead) send(this.#drawFault(what, effect));
    });
    const forget = () => unanswered.delete(reply);
    unanswered.add(reply);
    reply.then(forget, forget);
    return reply;
  }

  #drawFault(what: string, effect: Effect): Fault | undefined {
    const network = this.#network;
    const { scheduler } = network;
    let fault = network.faults.draw(effect);
    // A store that is overloaded turns down everyone's requests for a while.
    if (fault === 'throttling')
      network.throttledUntilMs = scheduler.nowMs + this.#random.scale(50, 3 * SECOND);
    else if (scheduler.nowMs < network.throttledUntilMs && this.#random.chance(0.3)) fault = 'throttling';
    if (fault) {
      scheduler.count(fault);
      scheduler.trace(`${this.name} FAULT ${fault}: ${what}`);
    }
    return fault;
  }

  #crash(): void {
    this.#isDead = true;
    for (const onCrash of this.#onCrash) onCrash();
  }

  #freeze(effect: Effect): void {
    const { scheduler, onRiskyFreeze } = this.#network;
    const random = this.#random;
    const isLong = this.freezesLong && random.chance(0.5);
    const durationMs = isLong ? 2 * HOUR + random.below(12 * DAY) : random.scale(SECOND, 10 * MINUTE);
    this.#frozenUntilMs = scheduler.nowMs + durationMs;
    if (isLong) scheduler.count('freeze of hours or days');
    if (isLong || effect !== 'read') onRiskyFreeze(durationMs);
  }

  /** A frozen process hears of it when it wakes, and a dead one never. */
  #after(delayMs: number, happen: () => void): void {
    const { scheduler } = this.#network;
    scheduler.after(delayMs, () => {
      const leftMs = this.#frozenUntilMs - scheduler.nowMs;
      if (this.#isDead) return;
      if (leftMs > 0) this.#after(leftMs, happen);
      else happen();
    });
  }
}
