// Reads Delta's files by the protocol alone. Like the rest of the checker, it shares no code with lib/.
import { parquetReadObjects } from 'hyparquet';
import roaring from 'roaring-wasm';

/** Every simulated table has numbers only. A row has no key for a column in which it is null. */
export type Row = Record<string, number>;

export interface FileAction {
  path: string;
  partitionValues?: Record<string, string>;
  deletionVector?: {
    storageType: string;
    pathOrInlineDv: string;
    offset: number;
    sizeInBytes: number;
  } | null;
}

export interface Action {
  commitInfo?: {
    operation: string;
    timestamp: number;
    userName?: string;
    operationParameters?: Record<string, string>;
    siltLoads?: { file: string }[];
  };
  metaData?: { schemaString: string; configuration: Record<string, string> };
  txn?: { appId: string; version: number };
  add?: FileAction;
  remove?: FileAction;
  cdc?: FileAction;
}

const Z85 = '0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#';
/** A vector's size, magic number, count of buckets and first bucket's key. */
const VECTOR_HEADER_BYTES = 20;

export function parseEntry(bytes: Buffer): Action[] {
  return bytes
    .toString()
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

export function parquetRows(bytes: Buffer): Promise<Record<string, any>[]> {
  return parquetReadObjects({ file: new Uint8Array(bytes).buffer });
}

/** What tells a file from the same file with another vector. */
export function fileId({ path, deletionVector: vector }: FileAction): string {
  return vector ? `${path} ${vector.pathOrInlineDv}@${vector.offset}` : path;
}

/** The keys of its data and, if it has one, of its vector. */
export function keysOf({ path, deletionVector: vector }: FileAction): string[] {
  if (!vector) return [decodeURIComponent(path)];
  if (vector.storageType === 'p') return [path, vector.pathOrInlineDv].map(decodeURIComponent);
  const hex = (vector.pathOrInlineDv.match(/.{5}/g) ?? [])
    .map((group) => group.split('').reduce((value, digit) => value * 85 + Z85.indexOf(digit), 0))
    .map((value) => value.toString(16).padStart(8, '0'))
    .join('');
  const uuid = hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  return [decodeURIComponent(path), `deletion_vector_${uuid}.bin`];
}

/** `columns` pairs each name with the one in the files, and the contents are those of `keysOf`. */
export async function rowsOf(
  file: FileAction,
  columns: [string, string][],
  [data, vectors]: Buffer[],
): Promise<Row[]> {
  const { deletionVector: vector, partitionValues } = file;
  const bitmap =
    vector && vectors?.subarray(vector.offset + VECTOR_HEADER_BYTES, vector.offset + 4 + vector.sizeInBytes);
  const deleted = bitmap ? roaring.RoaringBitmap32.deserialize(bitmap, 'portable').toArray() : [];
  return (await parquetRows(data!))
    .filter((_, index) => !deleted.includes(index))
    .map((row) =>
      Object.fromEntries(
        columns.flatMap(([name, physical]) => {
          const value = partitionValues?.[physical] ?? row[physical] ?? null;
          return value === null ? [] : [[name, Number(value)]];
        }),
      ),
    );
}

/** The same text for the same rows in any order. */
export function textOf(rows: readonly Record<string, unknown>[]): string {
  return rows
    .map((row) =>
      Object.entries(row)
        .flatMap(([name, value]) => (value === null ? [] : `${name}=${Number(value)}`))
        .toSorted()
        .join(),
    )
    .toSorted()
    .join(' ');
}
