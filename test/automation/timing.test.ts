import { expect, test } from 'vitest';
import { checkTiming, dueAfter, isSameTiming, newestDue, type Timing } from '../../lib/automation/timing.ts';

function dueTimes(timing: Timing, from: string, count: number) {
  let ms = Date.parse(from);
  return Array.from({ length: count }, () =>
    new Date((ms = dueAfter(timing, Date.parse(from), ms)!)).toISOString().slice(5, 16),
  );
}

const inBerlin = (cron: string) => ({ cron, timeZone: 'Europe/Berlin' });

test.each<[string, Timing, string, string[]]>([
  [
    'a pattern with no zone is in UTC',
    { cron: '0 6 * * *' },
    '2027-01-01T07:00Z',
    ['01-02T06:00', '01-03T06:00'],
  ],
  [
    'an interval counts from its anchor',
    { every: '90 minutes' },
    '2027-01-01T07:10Z',
    ['01-01T08:40', '01-01T10:10'],
  ],
  [
    'a time that the clocks skip runs when they have changed',
    inBerlin('30 2,14 * * *'),
    '2027-03-27T14:00Z',
    ['03-28T01:00', '03-28T12:30', '03-29T00:30'],
  ],
  [
    'a time that comes twice runs the first time',
    inBerlin('30 2,14 * * *'),
    '2027-10-30T14:00Z',
    ['10-31T00:30', '10-31T13:30', '11-01T01:30'],
  ],
  [
    'an hourly pattern runs in both of the repeated hours',
    inBerlin('0 * * * *'),
    '2027-10-30T23:30Z',
    ['10-31T00:00', '10-31T01:00', '10-31T02:00'],
  ],
])('%s', (_, timing, from, expected) => {
  expect(dueTimes(timing, from, expected.length)).toEqual(expected);
});

test.each<[Timing, string]>([
  [{ cron: '*/5 * * * *' }, '2031-06-01T12:05:00.000Z'],
  [inBerlin('0 6 1 1 *'), '2031-01-01T05:00:00.000Z'],
  [{ every: '1 second' }, '2031-06-01T12:07:30.000Z'],
])('after years of downtime, the newest due time of %j is found', (timing, expected) => {
  const startMs = Date.parse('2027-01-01T00:00Z');
  const firstMs = dueAfter(timing, startMs, startMs)!;
  const dueMs = newestDue(timing, startMs, firstMs, Date.parse('2031-06-01T12:07:30Z'));
  expect(new Date(dueMs).toISOString()).toBe(expected);
});

test.each<[Timing, string]>([
  [{ every: '1 month' }, 'For months, use CRON'],
  [{ every: '0 seconds' }, 'EVERY takes'],
  [{ every: 'hourly' }, 'EVERY takes'],
  [{ cron: '* * * * * *' }, 'cannot be read'],
  [{ cron: '61 * * * *' }, 'cannot be read'],
  [{ cron: '' }, 'CRON ""'],
  [{ cron: '0 0 30 2 *' }, 'is never due'],
  [{ cron: '2099-01-01T00:00:00' }, 'is not a cron pattern'],
  [{ cron: '0 6 * * *', timeZone: 'Mars/Olympus' }, 'is not a time zone'],
])('%j is refused', (timing, message) => {
  expect(() => checkTiming(timing, Date.parse('2027-01-01T00:00Z'))).toThrow(message);
});

test('two spellings of one timing are the same, and another zone is not', () => {
  expect(isSameTiming({ every: '1 hour' }, { every: '60 MINUTES' })).toBe(true);
  expect(isSameTiming({ cron: '0  6 * * mon' }, { cron: '0 6 * * MON', timeZone: 'UTC' })).toBe(true);
  expect(isSameTiming({ cron: '0 6 * * *' }, inBerlin('0 6 * * *'))).toBe(false);
});
