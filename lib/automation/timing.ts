// Works out when a schedule is due.
import { Cron } from 'croner';
import { messageOf, shown, SiltError } from '../base/errors.ts';
import { DAY_MS } from '../base/limits.ts';
import { literal } from '../base/quote.ts';
import { parseIntervalMs } from '../protocol/properties/property-types.ts';

export type Timing = { every: string } | { cron: string; timeZone?: string };

const SECOND_MS = 1000;
const LONGEST_INTERVAL_MS = 366 * DAY_MS;

function intervalMs(every: string): number {
  const ms = parseIntervalMs(every) ?? 0;
  if (ms >= SECOND_MS && ms <= LONGEST_INTERVAL_MS && ms % SECOND_MS === 0) return ms;
  throw new SiltError(
    'invalid_argument',
    `EVERY takes whole seconds, minutes, hours, days or weeks, up to 366 days, such as '15 minutes', and not ${shown(every)}. For months, use CRON.`,
  );
}

function cronOf({ cron, timeZone = 'UTC' }: Extract<Timing, { cron: string }>): Cron {
  // With this rule, `30 2,14 * * *` keeps both its runs on the days that the clocks change, as in Unix's cron.
  return new Cron(cron, { timezone: timeZone, mode: '5-part', fixedTimeRule: 'no-wildcard' });
}

/** Gives the first due time after `afterMs`. Intervals are counted from `anchorMs`. */
export function dueAfter(timing: Timing, anchorMs: number, afterMs: number): number | undefined {
  if ('cron' in timing) return cronOf(timing).nextRun(new Date(afterMs))?.getTime();
  const stepMs = intervalMs(timing.every);
  return anchorMs + (Math.floor((afterMs - anchorMs) / stepMs) + 1) * stepMs;
}

/** Gives the last due time up to `nowMs`, where `firstMs` is known to be one. */
export function newestDue(timing: Timing, anchorMs: number, firstMs: number, nowMs: number): number {
  // A binary search needs few steps after a long outage, and cannot disagree with `dueAfter`.
  let [dueMs, limitMs] = [firstMs, nowMs];
  while (dueMs < limitMs) {
    const middleMs = Math.floor((dueMs + limitMs) / 2);
    const nextMs = dueAfter(timing, anchorMs, middleMs) ?? Number.POSITIVE_INFINITY;
    if (nextMs <= limitMs) dueMs = nextMs;
    else limitMs = middleMs;
  }
  return dueMs;
}

function checkTimeZone(timeZone: string): void {
  try {
    Intl.DateTimeFormat('en', { timeZone });
  } catch (cause) {
    const message = `${shown(timeZone)} is not a time zone. Give a name such as 'Europe/Berlin'.`;
    throw new SiltError('invalid_argument', message, { cause });
  }
}

export function checkTiming(timing: Timing, nowMs: number): void {
  if ('every' in timing) return void intervalMs(timing.every);
  if (timing.timeZone !== undefined) checkTimeZone(timing.timeZone);
  const refusal = (fault: string): SiltError =>
    new SiltError(
      'invalid_argument',
      `CRON ${shown(timing.cron)} ${fault} Give the minute, hour, day, month and weekday, such as '0 6 * * *'.`,
    );
  // The library would take a text with a colon for a single date.
  if (timing.cron.includes(':')) throw refusal('is not a cron pattern.');
  let firstMs: number | undefined;
  try {
    firstMs = dueAfter(timing, nowMs, nowMs);
  } catch (error) {
    throw refusal(`cannot be read (${messageOf(error)}).`);
  }
  if (firstMs === undefined) throw refusal('is never due.');
}

/** Gives the clause as CREATE SCHEDULE takes it. */
export function timingSql(timing: Timing): string {
  if ('every' in timing) return `EVERY ${literal(timing.every)}`;
  const zone = timing.timeZone === undefined ? '' : ` AT TIME ZONE ${literal(timing.timeZone)}`;
  return `CRON ${literal(timing.cron)}${zone}`;
}

/** Tells whether two clauses differ in spelling at most, as '1 hour' and '60 minutes' do. */
export function isSameTiming(a: Timing, b: Timing): boolean {
  const meaning = (timing: Timing): string =>
    'every' in timing
      ? String(parseIntervalMs(timing.every))
      : [...timing.cron.trim().split(/\s+/), timing.timeZone ?? 'UTC'].join(' ').toLowerCase();
  return meaning(a) === meaning(b);
}
