import { assertWritable } from '../protocol/features.ts';
import { isFilled } from '../table/filled-columns.ts';
import type { Session } from '../engine/session.ts';
import { type FewRows, fewValues } from '../formats/few-rows.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Change } from '../table/change.ts';
import { stageFewRows } from '../table/write-few.ts';
import { workingField } from './field-marks.ts';
import { isLineage } from './lineage.ts';
import { INGEST_PROPERTIES } from './settings.ts';
import { present } from '../base/collections.ts';
import { containsType, struct } from '../protocol/schema.ts';
import { type WriteMode, writing } from '../table/append.ts';
import { live, type Table } from '../table/table.ts';
import { transact, type WriteOptions, type Written } from '../table/transact.ts';
import { withStatements } from './explain.ts';
import { asFault, Stager } from './stage.ts';
import { changeOf, openInput, targetOf } from './target.ts';

export interface Body {
  /** As a local file. With no `extension`, such as `.csv`, the content decides. */
  spool(): Promise<{ path: string; extension: string }>;
  /** The same rows, where a program handed over only a few. */
  few?: FewRows;
}

export interface BodyOptions extends WriteOptions {
  mode: WriteMode;
  /** Nothing is written if the table has seen this version of this application, or a later one. */
  txn?: { appId: string; version: number };
}

interface Load {
  session: Session;
  table: Table;
  base: Snapshot | undefined;
  body: Body;
  mode: WriteMode;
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
  if (!few || !current || Object.keys(current.metadata.configuration).some((key) => key in INGEST_PROPERTIES))
    return undefined;
  assertWritable(table.name, current);
  const { fields } = current.schema;
  if (fields.some((field) => workingField(field).type === 'void')) return undefined;
  const columns = new Map(few.columns);
  for (const { name, type } of fields.filter(isLineage)) {
    const value = type === 'string' ? `request-${table.runtime.uuid()}` : new Date(table.runtime.now());
    columns.set(name, fewValues(Array.from({ length: few.count }, () => value)));
  }
  const files = await stageFewRows(session, current, { count: few.count, columns });
  return files && [writing(current, files, mode), few.count];
}

async function stageFile({ session, table, base, body, mode }: Load): Promise<[Change, rows: number]> {
  const { runtime } = table;
  const target = targetOf(table, base, { schema: struct([]) });
  const refusal = (error: unknown): Error =>
    withStatements(asFault(error), `Nothing was written to ${table.name}`, table.name, !target.isNew);
  const { path, extension } = await body.spool();
  const file = { name: `request-${runtime.uuid()}${extension}`, path, folderColumns: [] };
  const input = await openInput(session, table, target, file).catch((error: unknown) => {
    throw refusal(error);
  });
  const kept = mode === 'append' ? live(base) : undefined;
  const stager = new Stager(session, {
    ...target,
    runtime,
    kept,
    ingestedAtMs: runtime.now(),
    firstLook:
      target.isNew ||
      target.definition.schema.fields.some((field) => isFilled(field) || containsType(field.type, 'variant'))
        ? 'sample'
        : 'none',
  });
  const { written, rejected } = await stager.stage([input]);
  if (!written) throw refusal(rejected.get(input));
  return [changeOf(base, written, mode), present(written.loaded.get(input)).rows];
}

/** Writes a request's body or a program's rows. A table that it creates has just their columns. */
export function writeBody(table: Table, body: Body, options: BodyOptions): Promise<Written> {
  const { mode, txn } = options;
  return transact(table, { ...options, isBlind: !txn }, async (base, commit) => {
    const current = live(base);
    if (txn && current && (current.txns.get(txn.appId)?.version ?? -1) >= txn.version)
      return { version: current.version, rows: 0 };
    return table.engine.withSession(options.signal, async (session) => {
      const load = { session, table, base, body, mode };
      const [change, rows] = (await stageFew(load)) ?? (await stageFile(load));
      const actions = [
        ...(change.actions ?? []).filter((action) => action.txn?.appId !== txn?.appId),
        ...(txn ? [{ txn: { ...txn, lastUpdated: table.runtime.now() } }] : []),
      ];
      return commit(session, { ...change, actions }, rows);
    });
  });
}
