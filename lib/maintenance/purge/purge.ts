// PURGE: one commit takes the rows out and ends the history; then all that held them is deleted.
import { unescape } from 'node:querystring';
import { present } from '../../base/collections.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { HANDED_OVER, type OrHandedOver } from '../../jobs/job.ts';
import { horizonOf, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { assertWritable } from '../../protocol/features.ts';
import { firstVersion, RENAMED_TO } from '../../protocol/properties/properties.ts';
import type { Evidence, Holders } from '../../receipts/evidence.ts';
import { rootOf } from '../../storage/folder-or-bucket.ts';
import { assertMayRemove } from '../../table/commit/change.ts';
import { forwardedFolders } from '../../table/scan/forwarding.ts';
import { dependentHints } from '../../table/versions/dependents.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { transact } from '../../table/commit/transact.ts';
import type { Binder } from '../condition.ts';
import { cancelOverdueClones, copiesOf, pendingAmong, strandedAmong } from '../vacuum/clones.ts';
import { entriesFrom } from '../vacuum/named-files.ts';
import { unlessUnreadable } from './past-files.ts';
import { badRowsBinder, badRowsCondition, filesOfBadRows, isBadRowsTable } from './bad-rows.ts';
import {
  type Findings,
  findingsDocument,
  NO_FINDINGS,
  type StoredFindings,
  wasSearched,
} from './findings.ts';
import { hasLogToCut, isPurgeUnfinished } from './leftovers.ts';
import { PurgeHandedOver, type RoundOptions } from './rounds.ts';
import { commitPurge, countPurged, deleteTraces } from './steps.ts';
import { Search } from './traces.ts';

export interface PurgeOptions extends RoundOptions {
  cascade: boolean;
  dryRun: boolean;
  /** Takes every earlier version and tag to hold the rows, whatever the condition finds. */
  endsHistory?: boolean;
  /** The name of the table that holds a table's bad rows. Without it, they are not looked for. */
  badRowsName?: (table: string) => string;
  /** Finds the files that the rows came in. Unless it is a dry run, it keeps them from loading again. */
  holders(table: Table, evidence: Evidence): Promise<Holders>;
}

/** What a purge did to one table, or would do. */
export interface Purged extends Findings {
  table: string;
  version: number;
  numDeletedRows: number;
}

/**
 * It answers `HANDED_OVER` where it has committed, and has left the deleting to tasks. `holdingClones` are kept with
 * its findings, since a condition that reads the table may not find their rows again.
 */
async function purgeOne(
  resolver: Resolver,
  table: Table,
  options: PurgeOptions,
  search: Search,
  holdingClones: string[],
): Promise<OrHandedOver<Purged>> {
  const { dryRun, signal, userName } = options;
  const startMs = table.runtime.now();
  if (!dryRun) await table.logStore.finishClaims(table.log);
  // The hash of the script stays out of the log, since the erased values could be guessed from it.
  const request = dryRun ? undefined : options.request && { key: options.request.key, sha256: '' };
  let seen: { holders: Holders; findings: StoredFindings } | undefined;
  const { version, rows } = await transact(table, { userName, request }, async (latest, commit) => {
    const base = latest ?? mustExist(table, latest);
    assertWritable(table.name, base);
    const sources = search.evidence.sourceFiles.size;
    const found = await search.traces(base);
    const traces = options.endsHistory
      ? { ...found, isFound: true, tags: heldTags(base).map(({ name }) => name) }
      : found;
    if (traces.live.length > 0) assertMayRemove(table.name, base);
    const isResumed = await isPurgeUnfinished(table, base);
    search.evidence.isResumed = await hasLogToCut(base);
    const isKnown = seen && search.evidence.sourceFiles.size === sources;
    const endsHistory = traces.isFound || isResumed;
    const oldest = Math.max(
      horizonOf(base),
      firstVersion(base.metadata),
      (await entriesFrom(base, 0))[0]?.version ?? 0,
    );
    const otherTables = [...(await lendersOf(resolver, traces.borrowed)), ...holdingClones];
    let holders = isKnown ? seen?.holders : undefined;
    // This comes before the commit, since afterwards no row is left to say which file it came from.
    const findHolders = async (): Promise<void> => {
      holders ??= await options.holders(table, search.evidence);
    };
    const remember = async (): Promise<void> => {
      const findings = {
        lostVersions: endsHistory ? `${oldest} to ${base.version}` : null,
        lostTags: traces.tags,
        landingFiles: present(holders).landing,
        quarantinedFiles: present(holders).quarantined,
        otherTables,
        uncommitted: endsHistory ? traces.uncommitted : [],
      };
      seen = { holders: present(holders), findings };
      if (request) await findingsDocument(table, request.key).put(seen.findings);
    };
    if (endsHistory && !dryRun)
      return commitPurge(table, search.rounds, base, traces, {
        beforeCommit: findHolders,
        commit: (...change) => remember().then(() => commit(...change)),
        signal,
      });
    const count = await countPurged(table, search.rounds, base, traces.live);
    await findHolders();
    await remember();
    return { version: base.version, rows: count };
  });
  const { uncommitted, ...findings } =
    seen?.findings ?? (await findingsDocument(table, present(request).key).read()) ?? NO_FINDINGS;
  const endsHistory = findings.lostVersions !== null;
  // A repeat only finishes the deleting, if the first try left any.
  const mustDelete = seen
    ? endsHistory || search.evidence.isResumed
    : await hasLogToCut(present(await table.log.latest()));
  if (!dryRun) await search.rounds.forget();
  const deleted =
    !dryRun && mustDelete && (await deleteTraces(resolver, table, uncommitted, startMs, options));
  if (deleted === HANDED_OVER) return deleted;
  return {
    table: table.name,
    version: dryRun || !endsHistory ? version : purgedAt(present(await table.log.latest())),
    numDeletedRows: rows,
    ...findings,
  };
}

/** The tables whose files these are. A path still spells the name that its table had before a rename. */
async function lendersOf(resolver: Resolver, paths: readonly string[]): Promise<string[]> {
  const urls = paths.map((path) => unescape(path));
  const tables = paths.length > 0 ? await resolver.all() : [];
  const names = new Set<string>();
  for (const { name, log } of tables) {
    if (!urls.some((url) => url.includes(rootOf(log.store).replace(/^\w+:/, '')))) continue;
    names.add(name);
    for (const folder of await forwardedFolders(resolver.storage.tables, `${name.replace('.', '/')}/`))
      names.add(folder.slice(0, -1).replace('/', '.'));
  }
  return tables
    .filter(({ name, log }) => names.has(name) && !(RENAMED_TO in (log.held?.metadata.configuration ?? {})))
    .map(({ name }) => name);
}

/** The table of a table's bad rows, if it has one. Under CASCADE, `run` purges it, and `files` are where the rows to be erased came in. */
async function badRowsOf(
  resolver: Resolver,
  table: Table,
  base: Snapshot,
  options: PurgeOptions,
  visited: Set<string>,
): Promise<{ files: string[]; names: string[]; run(evidence: Evidence): Promise<Purged[]> }> {
  const { cascade, signal, badRowsName } = options;
  const side = badRowsName && (await resolver.read(badRowsName(table.name)));
  const names = side?.latest && isBadRowsTable(side.latest) ? [side.table.name] : [];
  if (!side?.latest || names.length === 0 || !cascade) return { files: [], names, run: async () => [] };
  const deriving = new Search(table, options).rounds.withCondition(base, badRowsCondition);
  // The table's condition may no longer fit it, and a purge of the bad rows that has ended needs none.
  const condition = await deriving.catch(async (error: unknown) => {
    if (!hasCode(error, 'query_failed') || !(await wasSearched(side.table, options))) throw error;
  });
  const own = {
    ...options,
    badRowsName: undefined,
    // Their condition comes from the table's search, which a later step could not repeat.
    driver: undefined,
    holders: async () => ({ landing: [], quarantined: [] }),
  };
  return {
    files: condition === undefined ? [] : await filesOfBadRows(side.table, side.latest, condition, signal),
    names,
    run: ({ quotedFields }) => {
      const bind: Binder = async (...binding) => badRowsBinder(await deriving, quotedFields)(...binding);
      return purge(resolver, side.table, { ...own, bind }, visited);
    },
  };
}

/** Clones come first, since a shallow one keeps its source's files from being deleted. The table itself is the first result. */
export async function purge(
  resolver: Resolver,
  table: Table,
  options: PurgeOptions,
  visited = new Set<string>(),
): Promise<Purged[]> {
  visited.add(table.name);
  const { cascade, signal } = options;
  const latest = (await table.log.latest()) ?? mustExist(table, undefined);
  const search = new Search(table, options);
  // A condition that does not fit the table must not reach its clones. It need not fit once the table has been
  // purged, since it may name a field that went with the rows.
  const isRepeat = await wasSearched(table, options);
  if (!isRepeat) await search.rounds.withCondition(latest, async () => undefined);
  const others: Purged[] = [];
  if (!options.dryRun) await cancelOverdueClones(resolver, table);
  // These are asked for first, so that a clone which commits meanwhile is among them or among the copies.
  const hints = await dependentHints(table);
  const holding = [...(await pendingAmong(resolver, hints)), ...(await strandedAmong(resolver, hints))].map(
    (hint) => hint.table,
  );
  const holdingClones: string[] = [];
  for (const clone of await copiesOf(resolver, table, signal)) {
    if (visited.has(clone.table.name)) continue;
    const holds = (): Promise<boolean> =>
      new Search(clone.table, options).traces(clone.latest).then(({ isFound }) => isFound, unlessUnreadable);
    // A repeat does not search the table again, and so could not delete the files that it kept for a later clone.
    if (cascade && (!isRepeat || (await wasSearched(clone.table, options))))
      others.push(
        ...(await purge(resolver, clone.table, options, visited).catch(inClone(clone.table, table))),
      );
    else if (options.endsHistory ?? (await holds())) holdingClones.push(clone.table.name);
  }
  const badRows = await badRowsOf(resolver, table, latest, options, visited);
  holding.push(...holdingClones, ...badRows.names);
  for (const file of badRows.files) search.evidence.sourceFiles.add(file);
  const own = await purgeOne(resolver, table, options, search, holdingClones);
  // The bad rows go last, once the receipts keep their files from loading them again.
  others.push(...(await badRows.run(search.evidence)));
  if (own === HANDED_OVER) throw new PurgeHandedOver();
  // A clone that was begun during the purge has the rows, unless it is of a version from the purge on.
  for (const hint of await dependentHints(table))
    if (hint.version < own.version && !hints.some(({ key }) => key === hint.key)) holding.push(hint.table);
  const all = [{ ...own, otherTables: [...new Set([...own.otherTables, ...holding])] }, ...others];
  const isLeft = (name: string): boolean => !all.some((purged) => purged.table === name);
  return all.map((purged) => ({ ...purged, otherTables: purged.otherTables.filter(isLeft) }));
}

function inClone(clone: Table, source: Table): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof SiltError)) throw error;
    throw new SiltError(
      error.code,
      `${source.name} was not purged, because its clone ${clone.name} could not be: ${error.message}`,
      { cause: error },
    );
  };
}
