// Cuts a version, or a range of changes, into parts. A part is some or all rows of one data file.
import { literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import type { Relation } from '../engine/types.ts';
import { FILE_IDENTITY } from '../log/file-list.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { CHECKSUM_TAG } from '../protocol/actions.ts';
import type { Changes } from '../table/feed/changes.ts';
import { assertCopiable } from '../table/write/copiable.ts';
import { fileUrl } from '../table/scan/file-urls.ts';
import { scan } from '../table/scan/scan.ts';
import { ANY_ROW } from '../table/scan/skipping.ts';

/** Some or all rows of one data file. */
export interface FilePart {
  /** As the log spells it. */
  path: string;
  url: string;
  /** Of the whole file. An old remove action has none. */
  size: number | null;
  checksum: string | null;
  /** Tells these rows from any others. */
  identity: string;
  isWhole: boolean;
  /** The number of rows is absent if the log has no count. */
  rows: number | null;
  /** Under their physical names. */
  partitionValues: Record<string, string | null>;
  stats: string | null;
  /** In the table's columns, and in the file's order. */
  read(): Promise<Relation>;
}

/** SQL for how many rows of a file are live. */
const LIVE_ROWS = `(try((stats ->> 'numRecords')::BIGINT) - coalesce(deletionVector.cardinality, 0))`;

/** SQL for the fields of a `Part`, from those of the file actions in `files`. */
async function partColumns(session: Session, snapshot: Snapshot, files: string): Promise<string> {
  return `path, ${await fileUrl(session, snapshot, files)} AS url, size::DOUBLE AS size, tags[${literal(CHECKSUM_TAG)}] AS checksum, ${FILE_IDENTITY} AS identity,
    deletionVector.storageType IS NULL AS isWhole, ${LIVE_ROWS}::DOUBLE AS rows, stats, coalesce(partitionValues, MAP {}) AS partitionValues`;
}

/** A part's `read`. Its file is looked over once, however many slices are cut from it. */
function checkedReader(
  session: Session,
  snapshot: Snapshot,
  { path, size, checksum, partitionValues }: Omit<FilePart, 'read'>,
  read: FilePart['read'],
): FilePart['read'] {
  let checking: Promise<void> | undefined;
  return async () => {
    const tags = checksum === null ? undefined : { [CHECKSUM_TAG]: checksum };
    const file = { path, size: size as number, tags, partitionValues, modificationTime: 0, dataChange: true };
    await (checking ??= assertCopiable(session, snapshot, [file]));
    return read();
  };
}

/** The live rows of `files`, a query over `liveFiles`. Their order is the same at each call. */
export async function liveParts(session: Session, snapshot: Snapshot, files: string): Promise<FilePart[]> {
  const table = await session.temporary(
    `SELECT *, row_number() OVER (ORDER BY modificationTime, path)::INTEGER AS place FROM (${files}) ORDER BY place`,
  );
  const parts = await session.rows<Omit<FilePart, 'read'> & { place: number }>(
    `SELECT place, ${await partColumns(session, snapshot, table)} FROM ${table} ORDER BY place`,
  );
  return parts.map(({ place, ...part }) => ({
    ...part,
    read: checkedReader(session, snapshot, part, () =>
      scan(session, snapshot, `(FROM ${table} WHERE place = ${literal(place)})`),
    ),
  }));
}

/** The rows that one commit added to a file or took from it, or, with no `change`, those of a change file. */
export interface ChangedPart extends FilePart {
  /** The commit's place in `commits`. */
  entry: number;
  change: 'insert' | 'delete' | null;
}

export async function changedParts(
  session: Session,
  { snapshot, files, scan: scanChanges }: Changes,
): Promise<ChangedPart[]> {
  if (!files) return [];
  const parts = await session.rows<Omit<ChangedPart, 'read'> & { place: number; only: string | null }>(
    `SELECT rowid::INTEGER AS place, entry::INTEGER AS entry, change, to_json(onlyVector) AS "only", ${await partColumns(session, snapshot, files)}
    FROM ${files} ORDER BY entry, change, path`,
  );
  return parts.map(({ place, only, ...part }) => ({
    ...part,
    ...(only && { identity: `${part.identity} only ${only}`, isWhole: false }),
    read: checkedReader(session, snapshot, part, () =>
      scanChanges({ filter: ANY_ROW }, `rowid = ${literal(place)}`),
    ),
  }));
}

/** The rows from `start` up to `end`, of a part that has `rows`. */
export function sliceOf(part: FilePart, rows: number, start: number, end: number): FilePart {
  if (start === 0 && end === rows) return { ...part, rows };
  // The last slice is open, so that a wrong count in the log can lose no row.
  const range = `${end < rows ? `LIMIT ${end - start}` : ''} OFFSET ${start}`;
  return {
    ...part,
    identity: `${part.identity} ${range}`,
    isWhole: false,
    rows: end - start,
    async read() {
      const { sql, columns } = await part.read();
      return { sql: `FROM (${sql}) ${range}`, columns };
    },
  };
}
