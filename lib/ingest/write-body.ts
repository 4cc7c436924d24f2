import { present } from '../base/collections.ts';
import { struct } from '../protocol/schema.ts';
import type { WriteMode } from '../table/append.ts';
import { live, type Table } from '../table/table.ts';
import { transact, type WriteOptions, type Written } from '../table/transact.ts';
import { withStatements } from './explain.ts';
import { asFault, Stager } from './stage.ts';
import { changeOf, openInput, targetOf } from './target.ts';

export interface Body {
  path: string;
  /** Such as `.csv`. With none, the content decides. */
  extension: string;
}

export interface BodyOptions extends WriteOptions {
  mode: WriteMode;
  /** Nothing is written if the table has seen this version of this application, or a later one. */
  txn?: { appId: string; version: number };
}

/** Writes a request's body or a program's rows. A table that it creates has just their columns. */
export function writeBody(table: Table, body: Body, options: BodyOptions): Promise<Written> {
  const { engine, runtime } = table;
  const { mode, txn } = options;
  const name = `request-${runtime.uuid()}${body.extension}`;
  return transact(table, { ...options, isBlind: !txn }, async (base, commit) => {
    const current = live(base);
    if (txn && current && (current.txns.get(txn.appId)?.version ?? -1) >= txn.version)
      return { version: current.version, rows: 0 };
    const target = targetOf(table, base, { schema: struct([]) });
    const refusal = (error: unknown): Error =>
      withStatements(asFault(error), `Nothing was written to ${table.name}`, table.name, !target.isNew);
    return engine.withSession(options.signal, async (session) => {
      const input = await openInput(session, table, target, {
        name,
        path: body.path,
        folderColumns: [],
      }).catch((error: unknown) => {
        throw refusal(error);
      });
      const kept = mode === 'append' ? current : undefined;
      const stager = new Stager(session, {
        ...target,
        kept,
        ingestedAtMs: runtime.now(),
        firstLook: target.isNew ? 'sample' : 'none',
      });
      const { written, rejected } = await stager.stage([input]);
      if (!written) throw refusal(rejected.get(input));
      const change = changeOf(base, written, mode);
      const actions = [
        ...(change.actions ?? []).filter((action) => action.txn?.appId !== txn?.appId),
        ...(txn ? [{ txn: { ...txn, lastUpdated: runtime.now() } }] : []),
      ];
      return commit(session, { ...change, actions }, present(written.loaded.get(input)).rows);
    });
  });
}
