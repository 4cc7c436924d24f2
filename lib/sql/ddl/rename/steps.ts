// Takes a rename through its steps. docs/architecture.md says why they are safe in this order.
import { inParallel } from '../../../base/concurrency.ts';
import { cancelled, SiltError } from '../../../base/errors.ts';
import { attempts } from '../../../base/runtime.ts';
import { plainName, qualified, type TableName } from '../../../catalog/names.ts';
import { dropHiddenHolders } from '../../../catalog/register.ts';
import type { RenameFinisher, Resolver, Waiter } from '../../../catalog/resolver.ts';
import { routeToRenamed } from '../../../ingest/routing/renamed.ts';
import { carryFirstSeen } from '../../../maintenance/vacuum/first-seen.ts';
import { renameIdOf } from '../../../protocol/properties/properties.ts';
import { isAboutLostFiles } from '../../../table/commit/transact.ts';
import { addForwarding } from '../../../table/scan/forwarding.ts';
import { addDependent, dependentHints } from '../../../table/versions/dependents.ts';
import { copyDocument, deleteDocument, hasMarkedDocument, unmarkDocument } from './documents.ts';
import {
  clearTarget,
  copyKey,
  copyLog,
  copyNotes,
  deleteSource,
  rekeyReceipts,
  retireWriters,
  switchLog,
  uncopiedData,
} from './files.ts';
import { empty, isMarked, type Places, reserve, seal, skipVersions, unmark } from './marks.ts';
import {
  isLeased,
  LeasedRename,
  type Move,
  readRecord,
  type Rename,
  type RenameStep,
  STEPS,
  TakenOver,
} from './record.ts';
import { updateReferences } from './references.ts';
import type { Table } from '../../../table/table.ts';

const CANCELLED = { operation: 'CANCEL RENAME' };

export async function placesOf(resolver: Resolver, { from, to }: Move): Promise<Places> {
  const [source, target] = await Promise.all([
    resolver.resolve({ folders: from }, 'alter'),
    resolver.resolve({ folders: to }, 'create'),
  ]);
  return { source, target };
}

/** A folder that was copied in may be spelled differently from its table's name. */
function nameIn({ schema, table }: TableName): TableName {
  return { schema: plainName(schema), table: plainName(table) };
}

/** Runs `work` for each move that has a folder of files to move. */
function eachTable(work: (places: Places, leased: LeasedRename, move: Move) => Promise<void>) {
  return async (leased: LeasedRename): Promise<void> => {
    for (const move of leased.rename.moves)
      if (move.kind === 'table') await work(await placesOf(leased.resolver, move), leased, move);
  };
}

/** Whether the rename has passed the point from which it only goes forward. */
async function isDecided(leased: LeasedRename): Promise<boolean> {
  const {
    id,
    step,
    moves: [main],
  } = leased.rename;
  if (step !== 'seal') return true;
  const { source } = await placesOf(leased.resolver, main);
  if (main.kind !== 'table') return hasMarkedDocument(source, main.kind, id);
  await source.logStore.finishClaims(source.log);
  return isMarked(await source.log.latest(), leased);
}

/** Reserves the new names and marks the table, which decides the rename. */
export async function decideRename(leased: LeasedRename): Promise<void> {
  const [main] = leased.rename.moves;
  await eachTable(async (places) => {
    await reserve(places.target, leased);
    await skipVersions(places, leased);
  })(leased);
  const places = await placesOf(leased.resolver, main);
  await (main.kind === 'table'
    ? seal(places, leased, main.identity)
    : copyDocument(places, main, main.kind, leased));
}

async function cancel(leased: LeasedRename): Promise<void> {
  for (const move of leased.rename.moves) {
    const { target } = await placesOf(leased.resolver, move);
    await (move.kind === 'table'
      ? unmark(target, leased.rename.id, CANCELLED, leased)
      : deleteDocument(target, move.kind, leased));
  }
  await leased.end(false);
}

async function copyViewHints({ source, target }: Places): Promise<void> {
  for (const { kind, table, tableId, version } of await dependentHints(source, ['derived']))
    await addDependent(target, { kind, table, tableId, version });
}

const WORK: Record<RenameStep, (leased: LeasedRename) => Promise<void>> = {
  seal: eachTable((places, leased) => seal(places, leased)),
  async clear(leased) {
    await eachTable(retireWriters)(leased);
    await eachTable(clearTarget)(leased);
  },
  copyData: eachTable(async (places, leased) => {
    const { data } = await uncopiedData(leased.resolver, places);
    await inParallel(data, ({ key }) =>
      leased.hold().then(() => copyKey(leased.resolver.storage.tables, places, key)),
    );
  }),
  async copyNotes(leased) {
    await eachTable(copyNotes)(leased);
    const { resolver, rename } = leased;
    const [main] = rename.moves;
    const { source, target } = await placesOf(resolver, main);
    if (main.kind === 'view') await copyViewHints({ source, target });
    if (main.kind !== 'registered') return;
    const at = (name: string): Promise<Table> => resolver.resolve({ name, location: main.identity }, 'alter');
    await rekeyReceipts({ source: await at(source.name), target: await at(target.name) }, leased);
  },
  switch: eachTable(switchLog),
  copyLog: eachTable(copyLog),
  async follow(leased) {
    const { resolver, rename } = leased;
    await eachTable(async ({ source, target }, _, { to }) => {
      await addForwarding(source.home, source, to);
      await carryFirstSeen(resolver, source, target);
    })(leased);
    for (const { from, to } of rename.moves)
      await updateReferences(resolver, { from: nameIn(from), to }, () => leased.hold());
    const [main] = rename.moves;
    if (main.kind === 'view') return;
    await leased.hold();
    await leased.save({ route: await routeToRenamed(resolver, nameIn(main.from), main.to) });
  },
  vacate: eachTable(async (places, leased) => {
    await leased.hold();
    await dropHiddenHolders(places.source);
    await empty(places, leased);
    await deleteSource(places, leased);
  }),
  // The side tables come first, since a write to the table may need them.
  async open(leased) {
    const { id, moves } = leased.rename;
    for (const move of moves.toReversed()) {
      const { source, target } = await placesOf(leased.resolver, move);
      if (move.kind === 'table') {
        const note = { operation: 'RENAME TABLE', parameters: { from: source.name, to: target.name } };
        await unmark(source, id, note, leased);
        await unmark(target, id, note, leased);
        target.onCommit(target, target.log.held?.version ?? 0);
      } else {
        await deleteDocument(source, move.kind, leased);
        await unmarkDocument(target, move.kind, id);
      }
    }
  },
};

/** Goes on until the rename has ended, or has come to the step `until`. One that is not yet decided is taken back. */
export async function advance(leased: LeasedRename, until?: RenameStep): Promise<void> {
  if (!(await isDecided(leased))) return cancel(leased);
  for (let step: RenameStep | undefined = leased.rename.step; step;) {
    if (step === until) return;
    await WORK[step](leased).catch(async (error: unknown) => {
      // Whoever has taken the rename over moves its files, and then `hold` says so.
      if (isAboutLostFiles(error)) await leased.hold();
      throw error;
    });
    step = STEPS[STEPS.indexOf(step) + 1];
    if (step) await leased.save({ step, doneUpTo: undefined });
  }
  await leased.end(true);
}

/** Until its files have all been copied, the table can be read under its old name. */
function isReadable({ step }: Rename): boolean {
  return STEPS.indexOf(step) <= STEPS.indexOf('copyNotes');
}

function stillRenaming({ moves: [{ from, to }] }: Rename): SiltError {
  return new SiltError(
    'commit_timeout',
    `${qualified(nameIn(from))} is being renamed to ${qualified(to)}, which takes as long as copying its files. Nothing was written; try again.`,
  );
}

/** Sees the rename in progress to its end, by waiting for its owner or taking over. False means that a reader need not wait. */
export async function finishCurrent(
  resolver: Resolver,
  { isReading = false, signal }: Waiter,
  onlyId?: string,
): Promise<boolean> {
  const { runtime, limits } = resolver.services;
  let current: Rename | undefined;
  for await (const _ of attempts(runtime, runtime.now() + limits.commitTimeMs)) {
    const found = await readRecord(resolver);
    ({ current } = found.value);
    if (!current || current.id !== (onlyId ??= current.id)) return true;
    if (isLeased(resolver, current)) {
      if (isReading && isReadable(current)) return false;
      if (signal?.aborted) throw cancelled();
      continue;
    }
    const leased = await LeasedRename.take(resolver, found, current);
    if (!leased) continue;
    try {
      await advance(leased);
      return true;
    } catch (error) {
      if (!(error instanceof TakenOver)) throw error;
    } finally {
      await leased.release();
    }
  }
  if (current) throw stillRenaming(current);
  return true;
}

/** The resolver calls this when it meets a name that a rename has marked. */
export const finishRename: RenameFinisher = async (resolver, table, id, waiter) => {
  if (!(await finishCurrent(resolver, waiter, id))) return false;
  // A mark that is still there came from a process that had paused, after its rename was taken back.
  const place = await resolver.forRename().resolve(table.name, 'define');
  if (table.view ?? table.location) await unmarkDocument(place, table.view ? 'view' : 'registered', id);
  else if (renameIdOf((await table.log.latest())?.metadata) === id) await unmark(table, id, CANCELLED);
  return true;
};
