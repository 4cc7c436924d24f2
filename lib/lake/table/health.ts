// Tells how a table's rows are spread over its files, and what maintenance last did about it.
import { MIB } from '../../base/limits.ts';
import { literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { TableName } from '../../catalog/names.ts';
import { liveFiles } from '../../log/file-list.ts';
import { recordedSteps, type MaintenanceStep } from '../../maintenance/record.ts';
import { maintenanceSettingsOf } from '../../maintenance/settings.ts';
import { visibleNotes } from '../../catalog/rights/namesakes.ts';

/** Each band of file sizes starts at one of these. */
const BANDS = [0, MIB / 16, MIB, 8 * MIB, 32 * MIB, 128 * MIB, 512 * MIB];

export interface SizeBand {
  /** The band ends where the next starts. */
  fromBytes: number;
  numFiles: number;
  sizeInBytes: number;
}

export interface TableHealth {
  version: number;
  targetFileBytes: number;
  fileSizes: SizeBand[];
  /** This counts the rows that deletion vectors hide, and that the files still hold. */
  numDeletedRows: number;
  /** The newest step comes first. */
  maintenance: MaintenanceStep[];
}

export async function healthOf(resolver: Resolver, name: TableName): Promise<TableHealth> {
  const { table, latest: snapshot } = await resolver.readTable(name);
  const found = (await table.engine.withSession(undefined, async (session) =>
    session.rows(`
      SELECT list_max(list_filter(${literal(BANDS)}, lambda start: start <= size))::DOUBLE AS fromBytes,
        count(*)::DOUBLE AS numFiles, sum(size)::DOUBLE AS sizeInBytes,
        coalesce(sum(deletionVector.cardinality), 0)::DOUBLE AS numDeletedRows
      FROM ${await liveFiles(session, snapshot)} GROUP BY 1`),
  )) as Record<keyof SizeBand | 'numDeletedRows', number>[];
  return {
    version: snapshot.version,
    targetFileBytes: maintenanceSettingsOf(table, snapshot.metadata.configuration).targetFileBytes,
    fileSizes: BANDS.map((fromBytes) => {
      const { numFiles = 0, sizeInBytes = 0 } = found.find((band) => band.fromBytes === fromBytes) ?? {};
      return { fromBytes, numFiles, sizeInBytes };
    }),
    numDeletedRows: found.reduce((sum, band) => sum + band.numDeletedRows, 0),
    maintenance: await visibleNotes(resolver.user, table, await recordedSteps(table.home)),
  };
}
