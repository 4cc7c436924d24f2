import { SiltError } from '../../base/errors.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { assertMayRemove, type Change } from '../commit/change.ts';
import { afterDropped } from './definition.ts';
import { assertNoView, live, type Table } from '../table.ts';
import type { Written } from '../commit/transact.ts';
import type { StagedFile } from '../write/write.ts';

/** What a CREATE does where its name is taken. */
export interface IfPresent {
  replaces: boolean;
  ifNotExists: boolean;
}

export function tableExists({ name }: Table): SiltError {
  return new SiltError(
    'table_exists',
    `The table ${name} already exists. Use IF NOT EXISTS or OR REPLACE, or DROP it first.`,
  );
}

/** The answer of a CREATE that has nothing to do. Undefined lets it go on. */
export function keptAsItIs(
  table: Table,
  base: Snapshot | undefined,
  { replaces, ifNotExists }: IfPresent,
): Written | undefined {
  assertNoView(table);
  const existing = live(base);
  if (existing && replaces) assertMayRemove(table.name, existing);
  if (!existing || replaces) return undefined;
  if (ifNotExists) return { version: existing.version, rows: 0 };
  throw tableExists(table);
}

export function creation(base: Snapshot | undefined, definition: Definition, files?: StagedFile[]): Change {
  const { partitionColumns, configuration } = definition.metadata;
  return {
    operation: `CREATE ${live(base) ? 'OR REPLACE ' : ''}TABLE${files ? ' AS SELECT' : ''}`,
    parameters: { partitionBy: JSON.stringify(partitionColumns), properties: JSON.stringify(configuration) },
    definition,
    files,
    ...afterDropped(base),
  };
}
