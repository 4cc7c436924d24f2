// How a derived table follows from others. It is kept, as JSON, in one of the table's properties.
import { SiltError } from '../base/errors.ts';
import { damaged, type Snapshot } from '../log/snapshot.ts';
import type { Configuration } from '../protocol/actions.ts';
import { DERIVATION } from '../protocol/properties/properties.ts';
import { live } from '../table/table.ts';
import type { User } from '../catalog/rights/users.ts';

const FORMAT = 1;

/** A target keeps the rows that are deleted from its source. */
export const KEEPS_ROWS = 'silt.stream.keepDeletedRows';

/** The column in which a change's query says that it is a delete. */
export const DELETES = 'silt deletes';

export interface Expectation {
  name: string;
  /** SQL over the query's columns. */
  condition: string;
  action: 'count' | 'drop' | 'fail';
}

/** A list of columns, or with `isExcept` all the others. */
export interface ColumnChoice {
  names: string[];
  isExcept: boolean;
}

export interface ChangeRules {
  keys: string[];
  sequenceBy: string[];
  keepsHistory: boolean;
  /** IGNORE NULL UPDATES: a null in a change leaves the column as it was. */
  ignoresNulls?: boolean;
  /** TRACK HISTORY ON: only a change to these columns starts a new row. */
  tracked?: ColumnChoice;
}

export interface Derivation {
  kind: 'streaming table' | 'materialized view';
  sql: string;
  /** This is a view's query as it was before a source was renamed. Its partials are still stored under that. */
  builtAs?: string;
  expectations: Expectation[];
  /** Set where the query's rows are changes to apply. */
  changes?: ChangeRules;
  /** It is refreshed with this user's present rights, or with none the lake's owner's. */
  creator?: User;
}

export function derivationProperty(derivation: Derivation): Configuration {
  return { [DERIVATION]: JSON.stringify({ format: FORMAT, ...derivation }) };
}

export function derivationOf(snapshot: Snapshot | undefined): Derivation | undefined {
  const text = live(snapshot)?.metadata.configuration[DERIVATION];
  if (!snapshot || text === undefined) return undefined;
  let stored: Derivation & { format: number };
  try {
    stored = JSON.parse(text);
  } catch (error) {
    throw damaged(
      snapshot.name,
      `its property ${DERIVATION} cannot be read. Define it again with CREATE OR REPLACE.`,
      error,
    );
  }
  if (stored.format === FORMAT) return stored;
  throw new SiltError('unsupported', `${snapshot.name} was defined by a newer Siltlake. Upgrade.`);
}
