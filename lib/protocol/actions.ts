import type { DeletionVector } from './deletion-vectors.ts';

export interface Protocol {
  minReaderVersion: number;
  minWriterVersion: number;
  readerFeatures?: string[];
  writerFeatures?: string[];
}

export type Configuration = Record<string, string>;

export interface Metadata {
  id: string;
  name?: string;
  description?: string;
  format: { provider: string; options: Record<string, string> };
  schemaString: string;
  partitionColumns: string[];
  configuration: Configuration;
  createdTime?: number;
}

/** The tag that holds the CRC-32 of a file that we wrote. */
export const CHECKSUM_TAG = 'silt.crc32';

export interface Add {
  path: string;
  partitionValues: Record<string, string | null>;
  size: number;
  modificationTime: number;
  dataChange: boolean;
  stats?: string;
  tags?: Record<string, string>;
  baseRowId?: number;
  defaultRowCommitVersion?: number;
  deletionVector?: DeletionVector;
  clusteringProvider?: string;
}

export interface Remove extends Omit<Add, 'modificationTime' | 'stats' | 'tags' | 'clusteringProvider'> {
  deletionTimestamp: number;
  extendedFileMetadata: boolean;
}

/** A file of the change feed. */
export type Cdc = Pick<Add, 'path' | 'partitionValues' | 'size' | 'dataChange' | 'tags'>;

export interface Txn {
  appId: string;
  version: number;
  lastUpdated?: number;
}

export interface DomainMetadata {
  domain: string;
  configuration: string;
  removed: boolean;
}

/** A file that holds some of a v2 checkpoint's file actions. */
export interface Sidecar {
  path: string;
  sizeInBytes: number;
}

/** A file or keyed request whose rows a commit holds. Receipts are settled from these. */
export interface Load {
  file: string;
  sha256: string;
  size: number;
  rows: number;
  /** Of a compressed file's content, by which it is known when it is compressed again. */
  unpacked?: { sha256: string; size: number };
  /** The `metaData.id` of the table that took the rows. */
  tableId: string;
  notes?: string[];
  /** What a keyed statement answered, besides `rows`. */
  counts?: Record<string, number>;
  /** The version or ETag of the landing object. */
  upload?: string;
  /** Its place in the order of uploads. */
  uploadedUs?: number;
  /** What its rows have for `_ingested_at`. */
  ingestedMs?: number;
  /** The table did not then record which file a row came from. */
  isUntraced?: boolean;
  /** The physical names of the two columns that record it, where they are not their own. */
  tracedBy?: string;
  badRows?: number;
  /** The versions of the same path's loads whose place it takes. */
  replaces?: number[];
  /** It only takes those out. */
  isUnload?: boolean;
  /** The table has its columns from this file alone. */
  definesColumns?: boolean;
  /** Set where it added only the new rows of a file that had grown. `rows` and `badRows` are the whole file's. */
  growth?: {
    /** The first row that it read. */
    from: { rows: number; offset: number; line: number };
    /** How many of the file's rows have been read, bad ones included. */
    toRow: number;
    /** What the file's earlier rows have for `_ingested_at`. */
    earlierMs: TimeSpan[];
  };
  /** Under a key, the columns that its file lacks, which kept their values. */
  lacks?: string[];
  /** It only took out a last row that had been loaded unfinished. */
  isCutBack?: boolean;
  /** The versions in which shorter forms of the file changed the table's columns. */
  shapedAt?: number[];
  /** For a file that has been moved since: the path that its rows name, and the bytes that it had there. */
  loadedAs?: { file: string; sha256: string };
  /** For a moved file that has grown: the rows that it brought under its former paths. */
  formerly?: { file: string; ingestedMs: number; earlierMs?: TimeSpan[] }[];
  /** It equals these loaded files. If one of them goes by `untilMs`, it was moved from there. */
  copyOf?: { files: string[]; untilMs: number };
  /** Where `file` is a marker: the files of earlier exports that still lie in its folder, and are no part of it. */
  oldParts?: LoadPart[];
  /** Where `file` is a marker: the files of its folder. */
  parts?: LoadPart[];
  /** For a DynamoDB export: the ARN of its table, and a text that sorts that table's exports by their time. */
  exportOf?: { table: string; order: string };
}

/** Both ends are included. */
export type TimeSpan = [fromMs: number, toMs: number];

export type LoadPart = Pick<Load, 'file' | 'sha256' | 'upload' | 'notes' | 'badRows'> & {
  rows?: number;
  /** In a receipt, the upload that was loaded, once a touch or a copy has given the file another. */
  firstUpload?: Load['upload'];
};

/** Each DynamoDB export has a folder of its own, but replaces the one before. So their manifests count as one path. */
export function sharedLoadPath(file: string): string | undefined {
  const isSummary = /\/(AWSDynamoDB\/[^/]+|\d{14}-[0-9a-f]{8})\/manifest-summary\.json$/.test(file);
  return isSummary ? '//AWSDynamoDB' : undefined;
}

/** What loads of one file have in common. `Orders/a.csv` and `main.orders/a.csv` are one file to their table. */
export function loadPath(file: string): string {
  return sharedLoadPath(file) ?? file.replace(/^[^/]*(?=\/)/, '');
}

export interface CommitInfo {
  timestamp?: number;
  inCommitTimestamp?: number;
  userName?: string;
  userMetadata?: string;
  operation?: string;
  operationParameters?: Record<string, unknown>;
  operationMetrics?: Record<string, unknown>;
  readVersion?: number;
  isolationLevel?: string;
  isBlindAppend?: boolean;
  engineInfo?: string;
  txnId?: string;
  tags?: Record<string, string>;
  /** How many actions follow it. Nothing else would show that an entry was cut at the end of a line. */
  siltActions?: number;
  siltLoads?: Load[];
  /** The versions of tables that its rows came from: `main.t@5`, or `main.t@3..5` for what those added. */
  siltSources?: string[];
}

/** One line of a log entry. */
export interface Action {
  commitInfo?: CommitInfo;
  protocol?: Protocol;
  metaData?: Metadata;
  txn?: Txn;
  domainMetadata?: DomainMetadata;
  add?: Add;
  remove?: Remove;
  cdc?: Cdc;
  sidecar?: Sidecar;
  checkpointMetadata?: { version: number };
}

/** The actions that describe a table, as opposed to its files. */
export interface HeadActions {
  protocol?: Protocol;
  metaData?: Metadata;
  txns: Txn[];
  domains: DomainMetadata[];
  sidecars: Sidecar[];
}

/** A log entry, with its file actions reduced to what conflict checks need. */
export interface CommitSummary extends HeadActions {
  commitInfo?: CommitInfo;
  addsData: boolean;
  removesFiles: boolean;
  removesData: boolean;
  /** The size of the files that add data. */
  addedBytes: number;
  hasChangeFiles?: boolean;
}

export function serializeActions(actions: readonly Action[]): string {
  return actions.map((action) => `${JSON.stringify(action)}\n`).join('');
}

export function countLines(bytes: Buffer): number {
  let count = 0;
  for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) count++;
  return count;
}

function withoutNulls(_key: string, value: unknown): unknown {
  return value ?? undefined;
}

/** What each action must have, as `typeof` calls it. */
const REQUIRED_FIELDS = {
  commitInfo: {},
  protocol: { minReaderVersion: 'number', minWriterVersion: 'number' },
  metaData: {},
  txn: { appId: 'string', version: 'number' },
  domainMetadata: { domain: 'string' },
  sidecar: { path: 'string' },
  add: { path: 'string' },
  remove: { path: 'string' },
  cdc: { path: 'string' },
};

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function isTexts(value: unknown): boolean {
  return Array.isArray(value) && value.every((item) => typeof item === 'string');
}

/** Of the fields that may be absent, those that are used without another look. */
function hasSoundParts({ protocol, metaData, commitInfo }: Action): boolean {
  const { configuration = {}, partitionColumns = [] } = metaData ?? {};
  const { siltLoads = [], siltSources = [] } = commitInfo ?? {};
  return (
    isObject(configuration) &&
    [protocol?.readerFeatures ?? [], protocol?.writerFeatures ?? [], partitionColumns, siltSources].every(
      isTexts,
    ) &&
    Array.isArray(siltLoads) &&
    siltLoads.every((load) => typeof load?.file === 'string')
  );
}

/** An action of an unknown kind is passed over, as the protocol asks. */
export function parseAction(line: string): Action {
  const action: unknown = JSON.parse(line, withoutNulls);
  if (!isObject(action)) throw new Error('a line is no action');
  for (const [kind, fields] of Object.entries(REQUIRED_FIELDS)) {
    const value = action[kind];
    const isSound =
      isObject(value) && Object.entries(fields).every(([name, type]) => typeof value[name] === type);
    if (value !== undefined && !isSound) throw new Error(`its ${kind} action is malformed`);
  }
  if (!hasSoundParts(action)) throw new Error('a field of an action is malformed');
  return action;
}

/** Throws where the entry is empty, or it or a line is not whole. File actions are not made into objects. */
export function summarizeCommit(bytes: Buffer): CommitSummary {
  const summary: CommitSummary = {
    txns: [],
    domains: [],
    sidecars: [],
    addsData: false,
    removesFiles: false,
    removesData: false,
    addedBytes: 0,
  };
  let actions = 0;
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf('\n', start);
    if (end < 0) end = bytes.length;
    const line = bytes.toString('utf8', start, end).trim();
    if (line === '') continue;
    actions++;
    const isLast = end >= bytes.length - 1;
    const fileAction = isLast ? undefined : /^\{"(add|remove|cdc)":\{"path":".*\}\}$/s.exec(line)?.[1];
    const action = fileAction ? {} : parseAction(line);
    const isDataChange = (action.add ?? action.remove)?.dataChange ?? !line.includes('"dataChange":false');
    if ((fileAction === 'add' || action.add) && isDataChange) {
      summary.addsData = true;
      summary.addedBytes += action.add?.size ?? Number(/"size":\s*(\d+)/.exec(line)?.[1] ?? 0);
    }
    if (fileAction === 'remove' || action.remove) {
      summary.removesFiles = true;
      summary.removesData ||= isDataChange;
    }
    if (fileAction === 'cdc' || action.cdc) summary.hasChangeFiles = true;
    if (action.commitInfo) summary.commitInfo = action.commitInfo;
    if (action.protocol) summary.protocol = action.protocol;
    if (action.metaData) summary.metaData = action.metaData;
    if (action.sidecar) summary.sidecars.push(action.sidecar);
    if (action.txn) summary.txns.push(action.txn);
    if (action.domainMetadata) summary.domains.push(action.domainMetadata);
  }
  if (actions === 0) throw new Error('it holds no action');
  const written = (summary.commitInfo?.siltActions ?? 0) + 1;
  if (actions < written) throw new Error(`it holds ${actions} of the ${written} actions that were written`);
  return summary;
}
