// What a conversion of one column needs to know besides its type.
import { type DecimalMark, Kind, type Observed } from '../observe/observed.ts';
import type { DurationLeaf } from './durations.ts';

export type DateOrder = 'DMY' | 'MDY' | 'YMD';

/** How a column's text is to be understood. Where a part is unset, a value with two readings is a misfit. */
export interface Reading {
  /** `plain` is the number syntax of JSON and SQL: a point, and no grouping. */
  mark?: DecimalMark | 'plain';
  /** The format says that the text is a number, so it cannot be a code. */
  isNumber?: boolean;
  order?: DateOrder;
  /** Two-digit years and `20261231` are dates only where a setting says so. */
  hasDateFormat?: boolean;
  /** Where the column's text stands for durations, which a column of numbers takes as counts. */
  durations?: DurationLeaf[];
  /** The sign that the column's amounts bear. Where every value seen had it, one without calls for a closer look. */
  currency?: { sign: string; isRequired: boolean };
  /** Digits below a microsecond are dropped, where they would be a misfit. */
  cutsNanoseconds?: boolean;
  /** For timestamps with no offset. */
  timeZone: string;
}

/** Where a conversion is, for its error and for the names of its lambda parameters. */
export interface Place {
  path: string[];
  reading: Reading;
  /** How a struct's field was spelled as a JSON key, for when the struct becomes a map. */
  keyOf?: (path: string[]) => string | undefined;
  /** Takes only the usual spelling of each value, which is far quicker to bind. Any other is then a misfit. */
  isHasty?: boolean;
  /** SQL for the row's number. */
  row: string;
}

export const PLAIN_READING: Reading = { mark: 'plain', timeZone: 'UTC' };

export function inside(place: Place, step: string): Place {
  return { ...place, path: [...place.path, step] };
}

/** Turns `isHasty` off for a column that has shown an unusual spelling, which the quick conversion would refuse. */
export function hastyFor(place: Place, observed: Observed | undefined): Place {
  return { ...place, isHasty: place.isHasty && !((observed?.kinds ?? 0) & Kind.unusual) };
}
