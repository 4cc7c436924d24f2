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
  /**
   * The type was chosen without a look at every value, so only the usual spelling of each is taken. Any other might have
   * changed the choice, as `1.0` does among whole numbers, and so must be a misfit even if it could be converted.
   */
  isProvisional?: boolean;
  /** SQL for the row's number. */
  row: string;
}

export const PLAIN_READING: Reading = { mark: 'plain', timeZone: 'UTC' };

export function inside(place: Place, step: string): Place {
  return { ...place, path: [...place.path, step] };
}

/** A column whose sample had an unusual spelling takes all spellings, or it would be sure to fail. */
export function provisionalFor(place: Place, observed: Observed | undefined): Place {
  return { ...place, isProvisional: place.isProvisional && !((observed?.kinds ?? 0) & Kind.unusual) };
}
