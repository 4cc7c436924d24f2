// Where an axis has its ticks, and how they read. An axis is never finer than its values.
const MOST_TICKS = 8;
const DAY_MS = 86_400_000;

interface Unit {
  /** So many characters at the end of an ISO 8601 time are finer than this unit. */
  cut: number;
  steps: number[];
  /** Counts whole units since a fixed moment. */
  count(ms: number): number;
  startOf(count: number): number;
}

function fixed(lengthMs: number, cut: number, steps: number[]): Unit {
  return { cut, steps, count: (ms) => Math.floor(ms / lengthMs), startOf: (count) => count * lengthMs };
}

function months(length: number, cut: number, steps: number[]): Unit {
  return {
    cut,
    steps,
    count: (ms) => Math.floor((new Date(ms).getUTCFullYear() * 12 + new Date(ms).getUTCMonth()) / length),
    startOf: (count) => new Date(0).setUTCFullYear(0, count * length),
  };
}

const MILLISECONDS = fixed(1, 1, [1, 10, 50, 200]);
const UNITS = [
  MILLISECONDS,
  fixed(1000, 5, [1, 5, 15, 30]),
  fixed(60_000, 8, [1, 5, 15, 30]),
  fixed(3_600_000, 8, [1, 3, 6, 12]),
  fixed(DAY_MS, 14, [1, 2, 7, 14]),
  months(1, 17, [1, 2, 3, 6]),
  months(12, 20, [1, 2, 5, 10, 20, 50, 100, 200, 500, 2000, 100_000]),
];

function timeText(ms: number, { cut }: Unit): string {
  return new Date(ms).toISOString().slice(0, -cut).replace('T', ' ');
}

/** The longest unit that each of the times is the start of. */
function grainOf(times: number[]): Unit {
  return UNITS.findLast((unit) => times.every((ms) => unit.startOf(unit.count(ms)) === ms)) ?? MILLISECONDS;
}

/** Ticks at the starts of years, months, days or less, with their labels. */
export function timeTicks(times: number[]): Map<number, string> {
  const [from, to] = [Math.min(...times), Math.max(...times)];
  for (const unit of UNITS.slice(UNITS.indexOf(grainOf(times)))) {
    const [first, last] = [unit.count(from), unit.count(to)];
    const step = unit.steps.find((one) => (last - first) / one < MOST_TICKS);
    if (step === undefined) continue;
    const ticks = Array.from({ length: MOST_TICKS + 1 }, (_, at) =>
      unit.startOf((Math.ceil(first / step) + at) * step),
    );
    return new Map(ticks.filter((ms) => ms >= from && ms <= to).map((ms) => [ms, timeText(ms, unit)]));
  }
  return new Map();
}

/** Whole numbers get whole ticks, and those that could be years have no comma. */
export function numberTicks(values: number[]): { precision?: number; format: Intl.NumberFormatOptions } {
  const isWhole = values.every(Number.isInteger);
  const isShort = values.every((value) => Math.abs(value) < 10_000);
  return { precision: isWhole ? 0 : undefined, format: { useGrouping: !isShort } };
}
