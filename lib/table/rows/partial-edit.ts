// The part of an edit that one set of files gave. It holds for as long as the files that it matched are live.
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add, Cdc } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { field, struct, type StructType } from '../../protocol/schema/schema.ts';
import type { Table } from '../table.ts';
import { discardFiles, storeFiles } from '../write/uploads.ts';
import { type StagedFile, writeFiles } from '../write/write.ts';
import type { RowEdit } from './edit.ts';

export interface Counts {
  deleted: number;
  updated: number;
  inserted: number;
  copied: number;
}

export interface PartialEdit extends Counts {
  /** The identities of the files that were looked at, and of those with a row that mattered. */
  read: string[];
  matched: string[];
  /** In base64, a bit for each source row that matched here. */
  sourceMask?: string;
  adds: Add[];
  removes: Add[];
  changeFiles: Cdc[];
  /** All that it stored. */
  stored: { path: string }[];
}

/** What the steps of an edit work with. */
export interface Editing {
  session: Session;
  table: Table;
  base: Snapshot;
  edit: RowEdit;
}

/** A logical file is its path and its deletion vector together. */
export function logicalFileId({ path, deletionVector: vector }: Add): string {
  return vector ? `${path} ${vector.pathOrInlineDv}@${vector.offset}` : path;
}

/** Has `fill` make a partial edit, and deletes what it stored if it fails. */
export async function makePartialEdit(
  { session, table }: Editing,
  fill: (partial: PartialEdit) => Promise<void>,
): Promise<PartialEdit> {
  const counts = { deleted: 0, updated: 0, inserted: 0, copied: 0 };
  const partial: PartialEdit = {
    ...counts,
    read: [],
    matched: [],
    adds: [],
    removes: [],
    changeFiles: [],
    stored: [],
  };
  try {
    await session.step(() => fill(partial));
    return partial;
  } catch (error) {
    await discardFiles(table, partial.stored);
    throw error;
  }
}

export async function addFiles(
  { table }: Editing,
  partial: PartialEdit,
  files: readonly StagedFile[],
): Promise<void> {
  const adds = await storeFiles(table, files);
  partial.adds.push(...adds);
  partial.stored.push(...adds);
}

export function writesChanges({ definition, rewrite }: RowEdit): boolean {
  // The feed cannot cross a rewrite, so nobody would read them.
  return !rewrite && isEnabled(definition.metadata.configuration, 'delta.enableChangeDataFeed');
}

/** Stores change files. Each query gives the table's columns, in order, and then the type of the change. */
export async function storeChanges(
  session: Session,
  table: Table,
  definition: Definition,
  queries: string[],
  bytes: number,
): Promise<Cdc[]> {
  const schema = struct([...definition.schema.fields, field('_change_type', 'string')]);
  const rows = `FROM (${unionOf(queries)}) AS changes(${numberedColumns(schema)})`;
  const files = await writeFiles(session, { ...definition, schema }, rows, bytes);
  const stored = await storeFiles(table, files, '_change_data/');
  return stored.map(({ path, partitionValues, size, tags }) => ({
    path,
    partitionValues,
    size,
    tags,
    dataChange: false,
  }));
}

export async function addChanges(
  { session, table, edit }: Editing,
  partial: PartialEdit,
  queries: string[],
  bytes: number,
): Promise<void> {
  for (const file of await storeChanges(session, table, edit.definition, queries, bytes)) {
    partial.changeFiles.push(file);
    partial.stored.push({ path: file.path });
  }
}

export function unionOf(queries: readonly string[]): string {
  return queries.map((query) => `(${query})`).join(' UNION ALL ');
}

export function numberedColumns({ fields }: StructType): string {
  return fields.map((_, index) => `c${index}`).join(', ');
}
