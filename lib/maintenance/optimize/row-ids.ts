// Where a table tracks rows, a copied row takes its id and commit version along, in two hidden columns.
// A streaming table's row takes its origin along in the same way.
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { field, struct, type StructField } from '../../protocol/schema/schema.ts';
import { POSITION, scan } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import { hasOrigins, ORIGIN_FIELDS, withOrigins } from '../../table/write/origins.ts';

const DEFAULTS = ['silt base row id', 'silt default version'] as const;

function rowIdFields({ metadata: { configuration } }: Snapshot): StructField[] {
  const names = ['Id', 'CommitVersion'].flatMap(
    (kind) => configuration[`delta.rowTracking.materializedRow${kind}ColumnName`] ?? [],
  );
  return isEnabled(configuration, 'delta.enableRowTracking') && names.length === 2
    ? names.map((name) => field(name, 'long'))
    : [];
}

/** The hidden columns, or none. */
export function trackingFields(snapshot: Snapshot): StructField[] {
  return [...(hasOrigins(snapshot) ? ORIGIN_FIELDS : []), ...rowIdFields(snapshot)];
}

/** A query for the files' live rows, with the table's columns and then `trackingFields`. */
export async function trackedRows(session: Session, table: Snapshot, files: readonly Add[]): Promise<string> {
  const snapshot = hasOrigins(table) ? withOrigins(table) : table;
  const hidden = rowIdFields(snapshot);
  if (hidden.length === 0) return (await scan(session, snapshot, files)).sql;
  // What is the same throughout a file is read as a partition value is.
  const { schema, metadata } = snapshot;
  const widened = {
    ...snapshot,
    schema: struct([...schema.fields, ...hidden, ...DEFAULTS.map((name) => field(name, 'long'))]),
    metadata: { ...metadata, partitionColumns: [...metadata.partitionColumns, ...DEFAULTS] },
  };
  const described = files.map((file) => ({
    ...file,
    position: 0,
    partitionValues: {
      ...file.partitionValues,
      [DEFAULTS[0]]: file.baseRowId?.toString() ?? null,
      [DEFAULTS[1]]: file.defaultRowCommitVersion?.toString() ?? null,
    },
  }));
  const { sql } = await scan(session, widened, described, {
    filter: ANY_ROW,
    hasPositions: true,
  });
  const [[id, version], [firstId, firstVersion]] = [
    hidden.map(({ name }) => identifier(name)),
    DEFAULTS.map(identifier),
  ];
  return `SELECT * EXCLUDE (${firstId}, ${firstVersion}, ${POSITION})
    REPLACE (coalesce(${id}, ${firstId} + ${POSITION}) AS ${id}, coalesce(${version}, ${firstVersion}) AS ${version}) FROM (${sql})`;
}
