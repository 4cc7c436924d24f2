// A connection's prepared statements and portals, by name. A portal is a statement with its values; a cursor is one too.
import { shown } from '../../lib/base/errors.ts';
import { formatBytes, MIB } from '../../lib/base/limits.ts';
import { PgError } from './errors.ts';
import type { PgStatement } from './statements.ts';
import type { CopyFormat } from './values/copy.ts';
import type { BoundValue } from './values/parameters.ts';
import type { Rows } from './values/rows.ts';
import type { PgColumn } from './values/types.ts';

const MAX_PORTALS = 64;
const MAX_PREPARED_BYTES = 8 * MIB;
/** Even an empty statement counts for this much. */
const PREPARED_OVERHEAD_BYTES = 1024;

export interface Prepared {
  statement: PgStatement;
  oids: number[];
  bytes: number;
  /** The client was last told of these columns, or with null that there are none. It reads later rows by them. */
  described?: readonly PgColumn[] | null;
}

export interface Outcome {
  tag: string;
  /** The tag ends with the number of rows sent. */
  isCounted?: boolean;
  rows?: Rows;
  /** The rows are a cursor's, of which this many are yet to be sent. */
  fetch?: { left: number; formats: readonly number[] };
  copy?: CopyFormat;
  warning?: PgError;
}

export interface Portal {
  statement: PgStatement;
  values: readonly BoundValue[];
  formats: readonly number[];
  prepared?: Prepared;
  /** It outlasts its transaction. */
  isHeld?: boolean;
  outcome?: Outcome;
  /** Its rights were last checked at this time. */
  checkedMs?: number;
  /** It was run to be described, in the same exchange as the Execute that follows. */
  isFresh?: boolean;
}

export async function release({ outcome }: Portal): Promise<void> {
  if (!outcome?.fetch) await outcome?.rows?.close();
}

export class Portals {
  readonly #byName = new Map<string, Portal>();

  get(name: string): Portal {
    const portal = this.#byName.get(name);
    if (!portal) throw new PgError('34000', `There is no cursor ${shown(name)}.`);
    return portal;
  }

  /** The portal with no name gives way to the next one. */
  async add(name: string, portal: Portal): Promise<void> {
    if (name === '') await this.close(name);
    if (this.#byName.has(name)) throw new PgError('42P03', `The cursor ${shown(name)} exists already.`);
    if (name !== '' && this.#byName.size >= MAX_PORTALS)
      throw new PgError('54000', `A connection can have at most ${MAX_PORTALS} cursors. Close one.`);
    this.#byName.set(name, portal);
  }

  async close(name: string): Promise<void> {
    const portal = this.#byName.get(name);
    this.#byName.delete(name);
    if (portal) await release(portal);
  }

  async closeUnheld(): Promise<void> {
    for (const [name, { isHeld }] of this.#byName) if (!isHeld) await this.close(name);
  }

  async closeAll(): Promise<void> {
    for (const name of this.#byName.keys()) await this.close(name);
  }

  endExchange(): void {
    for (const portal of this.#byName.values()) portal.isFresh = false;
  }
}

export class PreparedStatements {
  readonly #byName = new Map<string, Prepared>();

  get(name: string): Prepared {
    const prepared = this.#byName.get(name);
    if (!prepared) throw new PgError('26000', `There is no prepared statement ${shown(name)}.`);
    return prepared;
  }

  /** The statement with no name gives way to the next one. */
  add(name: string, prepared: Prepared): void {
    if (name !== '') {
      if (this.#byName.has(name))
        throw new PgError('42P05', `The prepared statement ${shown(name)} exists already.`);
      const held = [...this.#byName.values(), prepared].reduce(
        (sum, { bytes }) => sum + bytes + PREPARED_OVERHEAD_BYTES,
        0,
      );
      if (held > MAX_PREPARED_BYTES)
        throw new PgError(
          '54000',
          `A connection's prepared statements can take at most ${formatBytes(MAX_PREPARED_BYTES)}. Close some.`,
        );
    }
    this.#byName.set(name, prepared);
  }

  /** With no name, it closes all. */
  close(name: string | undefined): void {
    if (name === undefined) this.#byName.clear();
    else this.#byName.delete(name);
  }
}
