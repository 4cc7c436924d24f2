import type { Catalog } from '../catalog/catalog.ts';
import type { Listing } from '../formats/result.ts';
import { is, type Token } from '../query/tokens.ts';
import type { WriteOptions, Written } from '../table/transact.ts';
import type { Cursor } from './cursor.ts';
import { queryUnder } from './leading-with.ts';

export interface Command {
  writes: boolean;
  /** Its rows are shown once, and must be stored nowhere. */
  isSecret?: boolean;
  run(catalog: Catalog, options: WriteOptions): Promise<Listing<object>>;
}

export type Statement = Command | { writes: false; query: Token[] };

/** A family of statements: for each one's first words, in upper case, what parses the rest. */
export type Grammar = Record<string, (cursor: Cursor) => Statement>;

export const QUERY_STARTS = [
  'SELECT',
  'WITH',
  'FROM',
  'VALUES',
  '(',
  'TABLE',
  'SUMMARIZE',
  'PIVOT',
  'UNPIVOT',
  'PIVOT_WIDER',
  'PIVOT_LONGER',
];

export function takeQuery(cursor: Cursor): Token[] {
  if (!is(cursor.peek(), ...QUERY_STARTS)) throw cursor.unexpected('a query');
  return queryUnder(cursor.head, cursor.rest());
}

export function parseQuery(cursor: Cursor): Token[] {
  return cursor.asQuery(takeQuery(cursor));
}

export function isSecret(statement: Statement): boolean {
  return 'run' in statement && statement.isSecret === true;
}

export function reading(run: Command['run']): Command {
  return { writes: false, run };
}

/** A statement that makes at most one commit. Its one row has the version, and the counts that `countsOf` names. */
export function committing(
  write: (catalog: Catalog, options: WriteOptions) => Promise<Written>,
  countsOf: (written: Written) => Record<string, number> = () => ({}),
): Command {
  return {
    writes: true,
    async run(catalog, options) {
      const written = await write(catalog, options);
      const row = { version: written.version < 0 ? null : written.version, ...countsOf(written) };
      return { columns: Object.fromEntries(Object.keys(row).map((name) => [name, 'long'])), rows: [row] };
    },
  };
}

export function insertedCounts({ rows }: Written): Record<string, number> {
  return { num_affected_rows: rows, num_inserted_rows: rows };
}
