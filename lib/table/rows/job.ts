// An edit that has much to read is a job: each task makes one partial edit, and the finish commits them.
import { sum } from '../../base/collections.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import type { JobKind, JobOptions, OrHandedOver, Planned, Planning } from '../../jobs/job.ts';
import { runJob } from '../../jobs/run.ts';
import { listCommits } from '../../log/history.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add, CommitSummary } from '../../protocol/actions.ts';
import { isBlindAppend, isWriteSerializable } from '../../protocol/conflicts.ts';
import { explained } from '../write/insert.ts';
import { type AttachedReads, attachReads, type Read, restoreReads } from '../scan/attached-reads.ts';
import { readTables, type Reader } from '../scan/read-tables.ts';
import { mustExist, type Resolved, type Table } from '../table.ts';
import { tableOfSource } from '../commit/change.ts';
import { type WriteOptions, type Written, transactOrWithdraw } from '../commit/transact.ts';
import { discardFiles } from '../write/uploads.ts';
import { editFiles } from './apply.ts';
import { dropsWholeFiles } from './drop-files.ts';
import { type RowEdit, SOURCE } from './edit.ts';
import { assertEditable, filesToEdit, type EditOptions, editRows, inSets } from './editor.ts';
import type { Editing, PartialEdit } from './partial-edit.ts';

export interface BoundRowEdit extends Pick<EditOptions, 'readsTable'> {
  edit: RowEdit;
  reads?: Read[];
  /** The tables and views that its SQL names, and whoever must go on being allowed to read them. */
  named?: { resolved(): Promise<Resolved[]>; reader: Reader };
}

export interface EditPlan extends Omit<BoundRowEdit, 'reads' | 'named'>, AttachedReads {
  version: number;
}

export async function planEdit(
  { session, base }: Editing,
  { edit, reads = [], readsTable }: BoundRowEdit,
  planning: Planning,
): Promise<EditPlan> {
  const source: Read[] = edit.source
    ? [{ name: [SOURCE], ...(await session.relation(`FROM ${SOURCE}`)) }]
    : [];
  return {
    edit,
    readsTable,
    version: base.version,
    ...(await attachReads(session, [...source, ...reads], planning)),
  };
}

/** What an edit's plan says of the edited table, and of those that its SQL reads. */
export async function tablesOfEdit(
  { table, base, edit }: Editing,
  { named }: BoundRowEdit,
): Promise<Required<Pick<Planned<unknown, unknown>, 'tables' | 'access' | 'holdsRowsOf' | 'isOutdated'>>> {
  const { tables, access, holdsRowsOf, isOutdated } = await readTables(
    (await named?.resolved()) ?? [{ table, latest: base }],
    named?.reader,
    'read ',
  );
  return {
    tables,
    access: { ...access, table: 'write' },
    // A temporary table's rows came from tables that the SQL does not name.
    holdsRowsOf: [...holdsRowsOf, ...(edit.sources ?? []).map(tableOfSource)],
    isOutdated,
  };
}

function explaining<T>({ name }: Table, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw explained(error, name);
  });
}

export function advising<T>(mismatchAdvice: string | undefined, work: Promise<T>): Promise<T> {
  return work.catch((cause: unknown) => {
    if (mismatchAdvice === undefined || !hasCode(cause, 'type_mismatch')) throw cause;
    throw new SiltError(cause.code, `${cause.message} ${mismatchAdvice}`, { cause });
  });
}

export const EDIT_ROWS: JobKind<{ table: Table }, EditPlan, Add[], PartialEdit, Written> = {
  name: 'editRows',
  async runTask(job, files) {
    const {
      tables: { table },
      plan: { edit, version },
      options,
    } = job;
    const base = await table.log.at(version, mustExist(table, await table.log.latest()));
    const editing = explaining(
      table,
      table.engine.withLockedSession(options.signal, async (session) => {
        session.reach(base.store);
        await restoreReads(session, job);
        return editFiles({ session, table, base, edit }, files);
      }),
    );
    const partial = await advising(edit.mismatchAdvice, editing);
    // A purge deletes only the uploads that it saw, and `finish` commits no plan from before one.
    const latest = await table.log.latest();
    if (latest && purgedAt(latest) > version) await discardFiles(table, partial.stored);
    return partial;
  },
  async finish(job, given) {
    const {
      tables: { table },
      plan: { edit, version, readsTable },
      options,
    } = job;
    const finishing = transactOrWithdraw(table, options, async (latest, commit) => {
      const base = mustExist(table, latest);
      const winners = await table.log.readCommits(await listCommits(table.log, version + 1, base.version));
      const passesAppends =
        isWriteSerializable(base.metadata) &&
        edit.definition.metadata.schemaString === base.metadata.schemaString;
      const changesRows = (winner: CommitSummary): boolean =>
        (winner.addsData || winner.removesFiles) && !(passesAppends && isBlindAppend(winner));
      const isOutdated = (winner: CommitSummary): boolean =>
        Boolean(winner.metaData ?? winner.protocol ?? (readsTable && changesRows(winner)));
      if (winners.length !== base.version - version || winners.some(isOutdated) || purgedAt(base) > version)
        return { withdrawn: 'The plan is out of date' };
      return table.engine.withLockedSession(options.signal, async (session) => {
        await restoreReads(session, job);
        const editing = { session, table, base, edit };
        // What it read of the table is from the plan's version, so rows that were appended since are not its to edit.
        const candidates = readsTable
          ? await filesToEdit({ ...editing, base: await table.log.at(version, base) })
          : undefined;
        return commit(session, await editRows(editing, { given, readsTable, candidates }));
      });
    });
    const written = await explaining(table, finishing);
    return 'withdrawn' in written ? undefined : written;
  },
  uploads: 'committed',
  discard: ({ tables: { table } }, partials) =>
    discardFiles(
      table,
      partials.flatMap(({ stored }) => stored),
    ),
};

/** Binds an edit to the newest version, in a locked session, and commits it. */
export function runEdit(
  table: Table,
  options: WriteOptions & JobOptions,
  bind: (session: Session, base: Snapshot) => Promise<BoundRowEdit>,
): Promise<OrHandedOver<Written>> {
  return runJob(EDIT_ROWS, { table }, options, async (planning) => {
    const running = transactOrWithdraw<Planned<EditPlan, Add[]>>(table, options, (latest, commit) =>
      table.engine.withLockedSession(options.signal, async (session) => {
        const base = mustExist(table, latest);
        const bound = await bind(session, base);
        const editing = { session, table, base, edit: bound.edit };
        assertEditable(editing);
        const candidates = await filesToEdit(editing);
        const bytes = (await dropsWholeFiles(editing)) ? 0 : sum(candidates.map(({ size }) => size));
        if (options.driver && bytes > table.limits.jobBytes) {
          const plan = await planEdit(editing, bound, planning);
          const read = await tablesOfEdit(editing, bound);
          return { withdrawn: { ...read, plan, tasks: inSets(table, candidates), bytes } };
        }
        return commit(
          session,
          await editRows(editing, {
            onProgress: options.onProgress,
            readsTable: bound.readsTable,
            candidates,
          }),
        );
      }),
    );
    const outcome = await explaining(table, running);
    return 'withdrawn' in outcome ? outcome.withdrawn : { outcome };
  });
}
