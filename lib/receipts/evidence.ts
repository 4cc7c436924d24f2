/** What the text of a row must have, if the row is to meet a condition. */
export type Requirement =
  | { op: 'and'; parts: Requirement[] }
  | { op: 'or'; parts: Requirement[] }
  /** With `isPart`, the value may stand inside a longer word. */
  | { op: 'oneOf'; column: string; values: string[]; isNumber: boolean; isPart: boolean };

/** Every row meets the first, and none the second. */
export const NO_REQUIREMENT: Requirement = { op: 'and', parts: [] };
export const NEVER_MET: Requirement = { op: 'or', parts: [] };

/** What is known of the rows that a purge erases, by which to find the files that they came from. It is never stored. */
export interface Evidence {
  /** Their `_source_file`s. */
  sourceFiles: Set<string>;
  /** A file that has all the texts of one clue is taken to hold such a row. */
  clues: Map<string, string[]>;
  /** A file whose text does not meet this holds none. */
  requirement: Requirement;
  /** The table's columns that the condition reads. */
  columns: readonly string[];
  /** The nested fields that go with them, each as a note or a reason would quote it within a column's type. */
  quotedFields: string[];
  /** A purge was cut short, and may have taken the rows that would have named some files. */
  isResumed?: boolean;
  /** Whether the condition holds for any row of a Parquet file on the scratch disk that has the table's columns. */
  isMetIn(path: string): Promise<boolean>;
}

/** The files outside the table that hold them. */
export interface Holders {
  landing: string[];
  quarantined: string[];
}
