// Writes the rows of an HTTP body or a library call to a table. They have no landing path, and so no file receipt.
import { present } from '../../base/collections.ts';
import { allSettled } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { type FewRows, fewValues } from '../../formats/few-rows.ts';
import { formatsByName } from '../../formats/formats.ts';
import { hasLongLog, liveFiles } from '../../log/file-list.ts';
import { isMark } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { assertWritable } from '../../protocol/features.ts';
import { containsType, struct } from '../../protocol/schema/schema.ts';
import { amended, type Change, writeChange, type WriteMode } from '../../table/commit/change.ts';
import type { TableSpec } from '../../table/schema/definition.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import { live, type Table } from '../../table/table.ts';
import { transact, type WriteOptions, type Written } from '../../table/commit/transact.ts';
import { stageFewRows } from '../../table/write/write-few.ts';
import { withStatements } from '../convert/explain.ts';
import { workingField } from '../schema/field-marks.ts';
import type { Input } from '../schema/input.ts';
import { isLineage } from '../place/lineage.ts';
import { changeOf } from '../place/placement.ts';
import type { Target } from '../schema/plan.ts';
import { hasIngestProperties, type IngestSettings } from '../settings.ts';
import { asFault, Stager } from '../convert/stage.ts';
import { openInput, targetOf } from '../target.ts';
import { repeatsIn } from '../place/upsert.ts';

export interface Body {
  /** As a local file. With no `extension`, such as `.csv`, the content decides. */
  spool(): Promise<{ path: string; extension: string }>;
  /** The same rows, where a program handed over only a few. */
  few?: FewRows;
}

export interface BodyOptions extends WriteOptions {
  mode: WriteMode | 'upsert';
  /** The columns that an upsert matches rows by. By default, the table's `silt.ingest.key`. */
  key?: readonly string[];
  /** Nothing is written if the table has seen this version of this application, or a later one. */
  txn?: { appId: string; version: number };
}

interface Load extends Pick<BodyOptions, 'mode' | 'key'> {
  session: Session;
  table: Table;
  base: Snapshot | undefined;
  body: Body;
}

/** Undefined wherever a setting or a column's type could still have a say. */
async function stageFew({
  session,
  table,
  base,
  body: { few },
  mode,
}: Load): Promise<[Change, rows: number] | undefined> {
  const current = live(base);
  if (mode === 'upsert') return undefined;
  if (!few || !current || hasIngestProperties(current.metadata.configuration)) return undefined;
  assertWritable(table.name, current);
  const { fields } = current.schema;
  if (fields.some((field) => workingField(field).type === 'void')) return undefined;
  const columns = new Map(few.columns);
  for (const { name, type } of fields.filter(isLineage)) {
    const value = type === 'string' ? `request-${table.runtime.uuid()}` : new Date(table.runtime.now());
    columns.set(name, fewValues(Array.from({ length: few.count }, () => value)));
  }
  const files = await stageFewRows(session, current, { count: few.count, columns });
  return files && [writeChange(current, files, mode), few.count];
}

/** The table's `sequenceBy` goes with its own key, and with no other. */
function settingsFor(
  settings: IngestSettings,
  { mode, key = settings.key }: Omit<Load, 'body'>,
): IngestSettings {
  if (mode !== 'upsert') return { ...settings, key: [] };
  if (key.length === 0)
    throw new SiltError(
      'invalid_argument',
      'An upsert needs a key. Name its columns, or set silt.ingest.key on the table.',
    );
  const spelling = (names: readonly string[]): string =>
    names
      .map((name) => name.toLowerCase())
      .toSorted()
      .join();
  const isOwn = settings.key.length === 0 || spelling(key) === spelling(settings.key);
  return { ...settings, key: [...key], sequenceBy: isOwn ? settings.sequenceBy : [] };
}

/** Converts one input, and places its rows in the table, which is made from `ifAbsent` if need be. Throws the input's fault. */
export async function stageInput(
  load: Omit<Load, 'body'>,
  ifAbsent: TableSpec,
  open: (target: Target) => Promise<Input>,
): Promise<{ change: Change; rows: number; notes: string[] }> {
  const { session, table, base, mode } = load;
  const { runtime } = table;
  const found = targetOf(table, base, ifAbsent);
  const settings = { ...settingsFor(found.settings, load), quarantinesRows: false };
  const target = { ...found, settings };
  const input = await open(target);
  const kept = mode === 'overwrite' ? undefined : live(base);
  const stager = new Stager(session, {
    ...target,
    runtime,
    kept,
    ingestedAtMs: runtime.now(),
    firstLook:
      target.isNew ||
      mode === 'upsert' ||
      target.definition.schema.fields.some((field) => isFilled(field) || containsType(field.type, 'variant'))
        ? 'sample'
        : 'none',
  });
  const written = await stager.stageOne(input);
  const { rows, notes, omitted } = present(written.loaded.get(input));
  const { definition, files } = written;
  const keyed =
    mode === 'upsert' ? { key: settings.key, sequenceBy: settings.sequenceBy, kept: omitted } : undefined;
  const repeats = keyed && (await repeatsIn(session, table, definition, files, keyed));
  const [tie] = repeats?.ties.values() ?? [];
  if (tie) throw tie;
  const change = await changeOf(session, table, base, written, {
    replacesAll: mode === 'overwrite',
    keyed: keyed && { ...keyed, isUnique: repeats?.isUnique },
  });
  return { change, rows, notes };
}

async function stageFile(load: Load): Promise<[Change, rows: number]> {
  const { session, table, base, body } = load;
  const { path, extension } = await body.spool();
  const file = {
    name: `request-${table.runtime.uuid()}${extension}`,
    path,
    folderColumns: [],
    isTyped: formatsByName(`request${extension}`).length > 0,
  };
  const { change, rows } = await stageInput(load, { schema: struct([]) }, (target) =>
    openInput(session, table, target, file),
  ).catch((error: unknown) => {
    throw withStatements(asFault(error), `Nothing was written to ${table.name}`, table.name, live(base));
  });
  return [change, rows];
}

/** Has the list of files ready by the time that an upsert's rows are staged. The upsert itself reports a fault in it. */
async function readFileList(table: Table, base: Snapshot, signal?: AbortSignal): Promise<void> {
  if (hasLongLog(base)) return;
  await table.engine.withSession(signal, (session) => liveFiles(session, base)).catch(() => undefined);
}

/** Writes a request's body or a program's rows. A table that it creates has just their columns. */
export function writeBody(table: Table, body: Body, options: BodyOptions): Promise<Written> {
  const { mode, key, txn } = options;
  if (txn && isMark(txn.appId))
    throw new SiltError('invalid_argument', `The appId ${txn.appId} is Siltlake's own. Choose another.`);
  return transact(table, { ...options, isBlind: !txn && mode !== 'upsert' }, async (base, commit) => {
    const current = live(base);
    if (txn && current && (current.txns.get(txn.appId)?.version ?? -1) >= txn.version)
      return { version: current.version, rows: 0 };
    return table.engine.withSession(options.signal, async (session) => {
      const load = { session, table, base, body, mode, key };
      const [[change, rows]] = await allSettled([
        stageFew(load).then((few) => few ?? stageFile(load)),
        current && mode === 'upsert' ? readFileList(table, current, options.signal) : undefined,
      ]);
      const actions = [
        ...(change.actions ?? []).filter((action) => action.txn?.appId !== txn?.appId),
        ...(txn ? [{ txn: { ...txn, lastUpdated: table.runtime.now() } }] : []),
      ];
      return commit(
        session,
        amended(change, ({ isEmpty }) => ({ actions, isEmpty: isEmpty && !txn })),
        { rows },
      );
    });
  });
}
