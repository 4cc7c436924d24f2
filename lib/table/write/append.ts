import type { Definition } from '../../protocol/features.ts';
import type { Change } from '../commit/change.ts';
import type { StagedFile } from './write.ts';

export type WriteMode = 'append' | 'overwrite';

/** Adds `files` to the table's rows, or puts them in their place. */
export function writeChange(definition: Definition, files: StagedFile[], mode: WriteMode): Change {
  return {
    operation: 'WRITE',
    parameters: {
      mode: mode === 'append' ? 'Append' : 'Overwrite',
      partitionBy: JSON.stringify(definition.metadata.partitionColumns),
    },
    definition,
    files,
    removesAll: mode === 'overwrite',
  };
}
