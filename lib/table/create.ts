import { SiltError } from '../base/errors.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Definition } from '../protocol/features.ts';
import type { Change } from './change.ts';
import { afterDropped } from './definition.ts';
import type { Table } from './table.ts';
import type { StagedFile } from './write.ts';

export function tableExists({ name }: Table): SiltError {
  return new SiltError(
    'table_exists',
    `The table ${name} already exists. Use IF NOT EXISTS, or DROP it first.`,
  );
}

export function creation(base: Snapshot | undefined, definition: Definition, files?: StagedFile[]): Change {
  const { partitionColumns, configuration } = definition.metadata;
  return {
    operation: files ? 'CREATE TABLE AS SELECT' : 'CREATE TABLE',
    parameters: { partitionBy: JSON.stringify(partitionColumns), properties: JSON.stringify(configuration) },
    definition,
    files,
    ...afterDropped(base),
  };
}
