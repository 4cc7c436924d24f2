// Durations and intervals as text, spelled as DuckDB spells an interval but with all nine digits of a fraction.
import { bound } from '../../base/quote.ts';

/** In the order of Arrow's `TimeUnit`. */
export const DURATION_UNITS = ['s', 'ms', 'us', 'ns'] as const;

export type DurationUnit = (typeof DURATION_UNITS)[number];

const SECOND = 1_000_000_000;

function nanosecondsIn(unit: DurationUnit): number {
  return SECOND / 1000 ** DURATION_UNITS.indexOf(unit);
}

/** A duration in a column, which is read as text. `path` leads from the column to it, in lower case. */
export interface DurationLeaf {
  path: string[];
  unit: DurationUnit;
}

/** `36:00:00`, or `-00:01:30.25`. */
export function durationText(count: string, unit: DurationUnit): string {
  const perSecond = SECOND / nanosecondsIn(unit);
  const size = `abs(${count}::HUGEINT)`;
  const seconds = `(${size} // ${perSecond})::UBIGINT`;
  const fraction = `((${size} % ${perSecond}) * ${nanosecondsIn(unit)})::BIGINT`;
  return `(if(${count} < 0, '-', '') || printf('%02d:%02d:%02d', ${seconds} // 3600, ${seconds} // 60 % 60, ${seconds} % 60)
    || rtrim(rtrim(printf('.%09d', ${fraction}), '0'), '.'))`;
}

/** The count that `durationText` was given. */
export function durationCount(text: string, unit: DurationUnit): string {
  return bound('clock', `string_split(replace(ltrim(${text}, '-'), '.', ':') || ':0', ':')`, (parts) => {
    const seconds = `${parts}[1]::HUGEINT * 3600 + ${parts}[2]::INTEGER * 60 + ${parts}[3]::INTEGER`;
    const nanoseconds = `(${seconds}) * ${SECOND} + rpad(${parts}[4], 9, '0')::INTEGER`;
    return `(if(starts_with(${text}, '-'), -1, 1) * ((${nanoseconds}) // ${nanosecondsIn(unit)}))::BIGINT`;
  });
}

/** `1 year 2 months 3 days 00:01:30`, from months, days and nanoseconds with spaces between. */
export function intervalText(parts: string): string {
  const part = (index: number, type: string): string => `split_part(${parts}, ' ', ${index})::${type}`;
  const calendar = `(to_months(${part(1, 'INTEGER')}) + to_days(${part(2, 'INTEGER')}))::VARCHAR`;
  const clock = durationText(part(3, 'BIGINT'), 'ns');
  return `CASE WHEN starts_with(${parts}, '0 0 ') THEN ${clock} WHEN ends_with(${parts}, ' 0') THEN ${calendar}
    ELSE ${calendar} || ' ' || ${clock} END`;
}
