import type { Unpacked } from '../../formats/decode.ts';
import type { Observed } from '../../formats/observe/observed.ts';
import type { Source } from '../../formats/source.ts';
import type { FolderColumn } from '../landing/landing-path.ts';

/** How much of a file has been looked at. A conversion planned on less than all checks its own assumptions. */
export type Depth = 'none' | 'sample' | 'all';

/** One of a file's columns, with what its values showed. */
export interface InputColumn {
  header: string;
  /** Set where records spell a key in several cases, and none has it twice. `header` is the first. */
  spellings?: string[];
  origin: 'cell' | 'key' | 'folder';
  /** Its place among the source's columns, or among the folder columns. */
  index: number;
  observed: Observed;
}

/** A file on its way into a table. */
export interface Input {
  /** What `_source_file` will say. */
  file: string;
  source: Source;
  /** Set where the file is compressed. */
  unpacked?: Pick<Unpacked, 'sha256' | 'size'>;
  folderColumns: FolderColumn[];
  depth?: Depth;
  columns: InputColumn[];
}
