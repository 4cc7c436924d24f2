// The three DESCRIBEs, under Spark's column names.
import type { Listing } from '../formats/output/result.ts';
import { liveFiles } from '../log/file-list.ts';
import { history } from '../log/history.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { writerFeatures } from '../protocol/features.ts';
import { arrayOf, mapOf, typeName } from '../protocol/schema/schema.ts';
import { isKept } from './versions/kept-versions.ts';
import { clusteringOf } from './schema/order-columns.ts';
import type { Table, View } from './table.ts';

const TEXT_MAP = mapOf('string', 'string');

export interface ColumnInfo {
  name: string;
  type: string;
  nullable: boolean;
  comment: string | null;
}

export interface HistoryEntry {
  version: number;
  timestamp: string;
  userName: string | null;
  operation: string | null;
  operationParameters: Record<string, string>;
  readVersion: number | null;
  isolationLevel: string | null;
  isBlindAppend: boolean | null;
  operationMetrics: Record<string, string>;
  userMetadata: string | null;
  engineInfo: string | null;
  /** The files, or the versions of other tables, that its rows came from. */
  sources: string[];
  /** False once vacuum has let the version go. */
  readable: boolean;
}

export interface TableDetail {
  format: 'delta' | 'view';
  id: string;
  name: string;
  description: string | null;
  location: string;
  createdAt: string | null;
  lastModified: string | null;
  partitionColumns: string[];
  clusteringColumns: string[];
  numFiles: number;
  sizeInBytes: number;
  properties: Record<string, string>;
  minReaderVersion: number;
  minWriterVersion: number;
  tableFeatures: string[];
  version: number;
  /** Null where a file has no statistics. */
  numRecords: number | null;
  /** A view's query. */
  viewText?: string;
}

function isoTime(timestampMs: number | undefined): string | null {
  return timestampMs === undefined ? null : new Date(timestampMs).toISOString();
}

/** Other engines put any JSON in these. */
function asTexts(values: Record<string, unknown> | undefined): Record<string, string> {
  return Object.fromEntries(
    Object.entries(values ?? {}).map(([key, value]) => [
      key,
      typeof value === 'string' ? value : JSON.stringify(value),
    ]),
  );
}

export function columnsOf({ schema }: Snapshot): ColumnInfo[] {
  return schema.fields.map(({ name, type, nullable, metadata }) => ({
    name,
    type: typeName(type),
    nullable,
    comment: typeof metadata.comment === 'string' ? metadata.comment : null,
  }));
}

export function describeColumns(columns: ColumnInfo[]): Listing {
  return {
    columns: { col_name: 'string', data_type: 'string', nullable: 'boolean', comment: 'string' },
    rows: columns.map(({ name, type, ...rest }) => ({
      col_name: name,
      data_type: type,
      ...rest,
    })),
  };
}

export async function describeHistory(
  table: Table,
  latest: Snapshot,
  limit?: number,
): Promise<Listing<HistoryEntry>> {
  const commits = await history(table.log, latest, limit);
  return {
    columns: {
      version: 'long',
      timestamp: 'timestamp',
      userName: 'string',
      operation: 'string',
      operationParameters: TEXT_MAP,
      readVersion: 'long',
      isolationLevel: 'string',
      isBlindAppend: 'boolean',
      operationMetrics: TEXT_MAP,
      userMetadata: 'string',
      engineInfo: 'string',
      sources: arrayOf('string'),
      readable: 'boolean',
    },
    rows: commits.map(({ version, timestampMs, commitInfo: info = {} }) => ({
      version,
      timestamp: new Date(timestampMs).toISOString(),
      userName: info.userName ?? null,
      operation: info.operation ?? null,
      operationParameters: asTexts(info.operationParameters),
      readVersion: info.readVersion ?? null,
      isolationLevel: info.isolationLevel ?? null,
      isBlindAppend: info.isBlindAppend ?? null,
      operationMetrics: asTexts(info.operationMetrics),
      userMetadata: info.userMetadata ?? null,
      engineInfo: info.engineInfo ?? null,
      sources: [
        ...(info.siltLoads ?? []).map(({ file }) => file).filter((file) => !file.startsWith('/')),
        ...(info.siltSources ?? []),
      ],
      readable: isKept(latest, version),
    })),
  };
}

const DETAIL_COLUMNS: Listing<TableDetail>['columns'] = {
  format: 'string',
  id: 'string',
  name: 'string',
  description: 'string',
  location: 'string',
  createdAt: 'timestamp',
  lastModified: 'timestamp',
  partitionColumns: arrayOf('string'),
  clusteringColumns: arrayOf('string'),
  numFiles: 'long',
  sizeInBytes: 'long',
  properties: TEXT_MAP,
  minReaderVersion: 'integer',
  minWriterVersion: 'integer',
  tableFeatures: arrayOf('string'),
  version: 'long',
  numRecords: 'long',
};

export async function describeDetail(table: Table, snapshot: Snapshot): Promise<Listing<TableDetail>> {
  const { metadata, protocol, version } = snapshot;
  const sizes = await table.engine.withSession(undefined, async (session) =>
    session.row<Pick<TableDetail, 'numFiles' | 'sizeInBytes' | 'numRecords'>>(`
      SELECT count(*)::DOUBLE AS numFiles, coalesce(sum(size), 0)::DOUBLE AS sizeInBytes,
        CASE WHEN count(records) = count(*) THEN coalesce(sum(records), 0)::DOUBLE END AS numRecords
      FROM (SELECT size, try((stats ->> 'numRecords')::BIGINT) - coalesce(deletionVector.cardinality, 0) AS records
        FROM ${await liveFiles(session, snapshot)})`),
  );
  const detail: TableDetail = {
    format: 'delta',
    id: metadata.id,
    name: table.name,
    description: metadata.description ?? null,
    location: snapshot.store.url('').replace(/[\\/]$/, ''),
    createdAt: isoTime(metadata.createdTime),
    lastModified: isoTime((await table.log.readCommit(version))?.timestampMs),
    partitionColumns: metadata.partitionColumns,
    clusteringColumns: clusteringOf(snapshot).map((path) => path.join('.')),
    properties: metadata.configuration,
    minReaderVersion: protocol.minReaderVersion,
    minWriterVersion: protocol.minWriterVersion,
    tableFeatures: writerFeatures(protocol),
    version,
    ...sizes,
  };
  return { columns: DETAIL_COLUMNS, rows: [detail] };
}

export function describeView({ name, log }: Table, view: View): Listing<TableDetail> {
  const detail: TableDetail = {
    format: 'view',
    id: view.id,
    name,
    description: view.comment ?? null,
    location: log.store.url('').replace(/[\\/]$/, ''),
    createdAt: null,
    lastModified: isoTime(view.modifiedMs),
    partitionColumns: [],
    clusteringColumns: [],
    numFiles: 0,
    sizeInBytes: 0,
    properties: {},
    minReaderVersion: 0,
    minWriterVersion: 0,
    tableFeatures: [],
    version: view.version,
    numRecords: null,
    viewText: view.sql,
  };
  return { columns: { ...DETAIL_COLUMNS, viewText: 'string' }, rows: [detail] };
}
