// Runs ALTER TABLE … RENAME TO and ALTER VIEW … RENAME TO. The files of a large table are copied by a job.
import { present, sum, toArray } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import { cancelled, SiltError } from '../../../base/errors.ts';
import { sha256 } from '../../../base/hash.ts';
import { MIB } from '../../../base/limits.ts';
import { parseTableName, qualified, type TableName } from '../../../catalog/names.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import type { Listing } from '../../../formats/output/result.ts';
import { tableNamed } from '../../../ingest/landing/dispatch.ts';
import { divertedNote } from '../../../ingest/routing/renamed.ts';
import {
  HANDED_OVER,
  type Job,
  type JobKind,
  type JobOptions,
  type OrHandedOver,
} from '../../../jobs/job.ts';
import { packTasks, runJob } from '../../../jobs/run.ts';
import { assertWritable } from '../../../protocol/features.ts';
import { isReadInPlace, linkedPrefixes, rootOf } from '../../../storage/folder-or-bucket.ts';
import { live, mustExist, type Resolved, type Table } from '../../../table/table.ts';
import { isSideOf, SIDE_OF } from '../../../table/write/side-table.ts';
import { type Commands, writing } from '../../command.ts';
import type { RenameStatement } from '../../parse/rename.ts';
import { copyKey, uncopiedData } from './files.ts';
import {
  assertMayReturn,
  type Ended,
  extendJobLease,
  isWithJob,
  LeasedRename,
  type Move,
  readRecord,
  type Rename,
  TakenOver,
} from './record.ts';
import { advance, decideRename, finishCurrent, placesOf } from './steps.ts';
import { BAD_ROWS_SCHEMA, badRowsName } from '../../../ingest/quarantine/bad-rows.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { findField } from '../../../protocol/schema/schema.ts';

/** Jobs are sized in bytes. A hard link, or the copy of a small object, counts as this many. */
const SMALL_COPY_BYTES = 64 * 1024;

const SIDE_SUFFIXES = ['_dropped', '_deletes', '_applied', badRowsName('')];

type Plan = Pick<Rename, 'id' | 'moves'>;
/** Each file is given by the index of its move, and its key. */
type Task = [move: number, key: string][];

/** Copies a rename's data files. The request then runs again, and takes the steps that are left. */
export class RenameCopier implements JobKind<{ table: Table }, Plan, Task, number, true> {
  readonly name = 'rename';
  readonly #resolver: Resolver;

  constructor(resolver: Resolver) {
    this.#resolver = resolver;
  }

  async runTask({ plan }: Job<{ table: Table }, Plan>, task: Task): Promise<number> {
    const resolver = this.#resolver;
    if (!(await extendJobLease(resolver, plan.id))) return 0;
    const places = await inParallel(plan.moves, (move) => placesOf(resolver, move));
    await inParallel(task, ([move, key]) => copyKey(resolver.storage.tables, present(places[move]), key));
    return task.length;
  }

  async finish(): Promise<true> {
    return true;
  }
}

function copyData(
  resolver: Resolver,
  table: Table,
  { id, moves }: Rename,
  options: JobOptions,
): Promise<OrHandedOver<true>> {
  const weight = (size: number): number =>
    isReadInPlace(table.home) ? SMALL_COPY_BYTES : Math.max(size, MIB);
  // Only the whole rename can be given up, and the request's key stands for that.
  const { driver, onProgress } = options;
  return runJob<{ table: Table }, Plan, Task, number, true>(
    new RenameCopier(resolver),
    { table },
    { driver, onProgress },
    async () => {
      const found = await inParallel(moves, async (move) =>
        move.kind === 'table'
          ? uncopiedData(resolver, await placesOf(resolver, move))
          : { data: [], others: 0 },
      );
      const files = found.flatMap(({ data }, move) =>
        data.map(({ key, size }) => ({ move, key, bytes: weight(size) })),
      );
      const tasks = packTasks(files, ({ bytes }) => bytes, table.limits.taskBytes);
      return {
        plan: { id, moves },
        tasks: tasks.map((task): Task => task.map(({ move, key }) => [move, key])),
        bytes:
          sum(files.map(({ bytes }) => bytes)) + sum(found.map(({ others }) => others)) * SMALL_COPY_BYTES,
      };
    },
  );
}

function foldersOf({ storage }: Resolver, { home }: Table): TableName {
  const [schema = '', table = ''] = rootOf(home).slice(rootOf(storage.tables).length).split(/[/\\]/);
  return { schema, table };
}

/** Throws unless the table or view can take the name. */
async function moveOf(resolver: Resolver, { table, latest }: Resolved, name: TableName): Promise<Move> {
  const holder = await resolver.resolve(name, 'create');
  if (holder.view ?? holder.location ?? live(await holder.log.latest()))
    throw new SiltError(
      'table_exists',
      `${table.name} cannot be renamed to ${holder.name}, which exists. DROP or rename that first.`,
    );
  const names = { from: foldersOf(resolver, table), to: parseTableName(holder.name) };
  if (table.view) return { ...names, kind: 'view', identity: table.view.id };
  if (table.location !== undefined) return { ...names, kind: 'registered', identity: table.location };
  const snapshot = mustExist(table, latest);
  assertWritable(table.name, snapshot);
  for (const { name: linked, home } of [table, holder])
    if ((await toArray(linkedPrefixes(home))).length > 0)
      throw new SiltError(
        'unsupported',
        `The folder of ${linked} holds a symbolic link, and a rename would delete what lies behind it. Use DEEP CLONE.`,
      );
  return { ...names, kind: 'table', identity: snapshot.metadata.id };
}

/** A table of bad rows does not name its owner, and is known by its columns. */
function holdsBadRows(side: Snapshot | undefined): boolean {
  return !!side && BAD_ROWS_SCHEMA.fields.every(({ name }) => findField(side.schema, name));
}

/** Gives undefined where IF EXISTS finds nothing to rename. */
async function movesOf(
  resolver: Resolver,
  { name, to, ifExists, isView }: RenameStatement,
): Promise<Rename['moves'] | undefined> {
  const found = await resolver.read(name, 'drop');
  const { table } = found;
  if (!table.view && !live(found.latest) && ifExists) return undefined;
  if (table.location !== undefined) resolver.assertOwner('Renaming a table that has a LOCATION');
  if (isView && !table.view)
    throw new SiltError(
      'table_not_found',
      `There is no view ${table.name}. SHOW VIEWS lists the views, and ALTER TABLE renames a table.`,
    );
  if (table.view) return [await moveOf(resolver, found, to)];
  const { id, configuration } = mustExist(table, found.latest).metadata;
  if (SIDE_OF in configuration)
    throw new SiltError(
      'unsupported',
      `${table.name} holds what another table sets aside, and is named after it. Rename that one, and this follows.`,
    );
  const moves: Rename['moves'] = [await moveOf(resolver, found, to)];
  for (const suffix of SIDE_SUFFIXES) {
    const side = await resolver.asOwner().read({ ...name, table: name.table + suffix }, 'drop');
    const isOwn =
      suffix === badRowsName('')
        ? !side.table.location && holdsBadRows(live(side.latest))
        : isSideOf(side.latest, id);
    if (!isOwn) continue;
    moves.push(await moveOf(resolver, side, parseTableName(qualified(to) + suffix)));
    // In another schema, that schema's grants would open it.
    const staysInSchema = parseTableName(table.name).schema === moves[0].to.schema;
    if (!staysInSchema && !(await resolver.may(side.table.name, 'drop')))
      throw new SiltError(
        'access_denied',
        `Moving ${table.name} to another schema takes ALL on its side tables too. The lake's owner can GRANT it.`,
      );
  }
  return moves;
}

async function carryOut(
  resolver: Resolver,
  leased: LeasedRename,
  isNew: boolean,
  options: JobOptions,
): Promise<OrHandedOver<void>> {
  let isHandedOver = false;
  try {
    if (isNew) {
      await decideRename(leased).catch(async (error: unknown) => {
        // This takes the rename back, unless the commit that decides it went in after all.
        await advance(leased, 'seal');
        throw error;
      });
      await advance(leased, 'copyData');
    }
    if (leased.rename.step === 'copyData') {
      // The job's table only lends it its services: both names are closed.
      isHandedOver =
        (await copyData(resolver, await tableNamed(resolver, ''), leased.rename, options)) === HANDED_OVER;
    }
    return isHandedOver ? HANDED_OVER : await advance(leased);
  } catch (error) {
    if (error instanceof TakenOver) return undefined;
    throw error;
  } finally {
    await leased.release(isHandedOver);
  }
}

/** Gives undefined where there was nothing to rename. */
async function rename(
  asker: Resolver,
  statement: RenameStatement,
  options: JobOptions,
): Promise<OrHandedOver<Ended | undefined>> {
  // The user's rights decide what may move. What refers to it follows, whoever may see that.
  const resolver = asker.asOwner();
  const { runtime } = resolver.services;
  const id = options.request
    ? sha256(`${options.request.key}\n${options.request.sha256}`).slice(0, 32)
    : runtime.uuid();
  // Each pass ends a rename, this one or another that was first.
  for (;;) {
    const found = await readRecord(resolver);
    const { current, ended } = found.value;
    const answer = ended.find((one) => one.id === id);
    if (answer) return answer;
    if (current && !(current.id === id && isWithJob(current))) {
      await finishCurrent(resolver, options);
      continue;
    }
    const moves = current?.moves ?? (await movesOf(asker, statement));
    if (!moves) return undefined;
    // Once it has begun, nothing stops it.
    if (!current && options.signal?.aborted) throw cancelled();
    assertMayReturn(resolver, found.value, moves);
    const userName = options.userName ?? resolver.userName;
    const leased = await LeasedRename.take(resolver, found, current ?? { id, moves, step: 'seal', userName });
    if (leased && (await carryOut(resolver, leased, !current, options)) === HANDED_OVER) return HANDED_OVER;
  }
}

async function answerOf(
  resolver: Resolver,
  { to }: RenameStatement,
  ended: Ended | undefined,
): Promise<Listing<object>> {
  const { table, latest } = await resolver.read(to);
  const row = {
    version: ended ? (table.view?.version ?? latest?.version ?? null) : null,
    name: ended ? table.name : null,
    route: ended?.route ?? null,
    note: (ended && !table.view ? await divertedNote(resolver, table.name) : undefined) ?? null,
  };
  return { columns: { version: 'long', name: 'string', route: 'string', note: 'string' }, rows: [row] };
}

export const RENAME_COMMANDS: Commands<RenameStatement> = {
  rename: writing(async (statement, resolver, options) => {
    const ended = await rename(resolver, statement, options);
    return ended === HANDED_OVER ? ended : answerOf(resolver, statement, ended);
  }),
};
