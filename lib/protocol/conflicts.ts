// Delta's rules for whether a transaction may still commit after another has won its version.
import { type CommitSummary, type Load, loadPath, type Metadata } from './actions.ts';
import { ISOLATION_LEVEL } from './properties/properties.ts';
import { ROW_TRACKING_DOMAIN } from './row-tracking.ts';

/** What a transaction looked at, and so what must not have changed under it. */
export interface Reads {
  /** It read the table's rows, or removes all its files. False for a blind append. */
  files: boolean;
  /** It is WriteSerializable: a blind append that wins counts as having come after it. */
  passesAppends: boolean;
  /** It removes chosen files, which must still be there. */
  removes: boolean;
  /** Its actions name the version that they will have. */
  version: boolean;
  appIds: readonly string[];
  domains: readonly string[];
  /** Landing paths and request keys whose receipts it read. */
  loads: ReadonlySet<string>;
  /** The contents of the files that it loads. One that came meanwhile under another path may be the same file. */
  contents?: ReadonlySet<string>;
}

export function contentsOf(loads: readonly Load[] = []): string[] {
  return loads.flatMap(({ upload, rows, unpacked, sha256 }) =>
    upload && rows > 0 ? (unpacked?.sha256 ?? sha256) : [],
  );
}

export function isWriteSerializable({ configuration }: Metadata): boolean {
  return configuration[ISOLATION_LEVEL]?.toLowerCase() === 'writeserializable';
}

/** For a statement that has starved. */
export function isolationAdvice(table: string): string {
  return `To let a statement pass appends, ALTER TABLE ${table} SET TBLPROPERTIES ('${ISOLATION_LEVEL}' = 'WriteSerializable').`;
}

/** Whether a commit added rows without reading the table. Only its writer can know that, and so must say it. */
export function isBlindAppend({ commitInfo = {}, addsData, removesFiles }: CommitSummary): boolean {
  if (!addsData || removesFiles) return false;
  if (commitInfo.isBlindAppend !== undefined) return commitInfo.isBlindAppend === true;
  // delta-rs leaves the flag out, but its appends never read the table.
  const { engineInfo, operation, operationParameters } = commitInfo;
  const { clientVersion } = commitInfo as { clientVersion?: unknown };
  const isDeltaRs = [engineInfo, clientVersion].some((name) => String(name).startsWith('delta-rs'));
  return isDeltaRs && operation === 'WRITE' && operationParameters?.mode === 'Append';
}

/** Why a transaction cannot follow `winner` even with its files worked out anew. */
export function conflictWith(reads: Reads, winner: CommitSummary): string | undefined {
  if (winner.protocol) return 'the protocol changed';
  if (winner.metaData) return 'the metadata changed';
  if (winner.domains.some(({ domain }) => domain !== ROW_TRACKING_DOMAIN && reads.domains.includes(domain)))
    return 'a metadata domain changed';
  if (winner.txns.some(({ appId }) => reads.appIds.includes(appId))) return 'the same application wrote';
  const isLoaded = winner.commitInfo?.siltLoads?.some(({ file }) => reads.loads.has(loadPath(file)));
  const isEqual = contentsOf(winner.commitInfo?.siltLoads).some((hash) => reads.contents?.has(hash));
  return isLoaded || isEqual ? 'the same file was loaded' : undefined;
}

/** Why a transaction's file actions cannot follow `winner` as they are. */
export function fileConflictWith(reads: Reads, winner: CommitSummary): string | undefined {
  if (reads.files && winner.addsData && !(reads.passesAppends && isBlindAppend(winner)))
    return 'rows were added';
  if ((reads.files || reads.removes) && winner.removesFiles) return 'files were removed';
  return reads.version ? 'another commit took the version' : undefined;
}
