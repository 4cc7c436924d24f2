/** What is known of the rows that a purge erases, by which to find the files that they came from. It is never stored. */
export interface Evidence {
  /** Their `_source_file`s. */
  sourceFiles: Set<string>;
  /** A file that has all the texts of one clue is taken to hold such a row. */
  clues: Map<string, string[]>;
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
