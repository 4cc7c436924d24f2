// Copies a database's table or query into a table, in one commit.
import { messageOf, SiltError } from '../../base/errors.ts';
import { partsOf, worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { setting } from '../../formats/source.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Configuration } from '../../protocol/actions.ts';
import { assertWritable } from '../../protocol/features.ts';
import { columnName, findField, struct } from '../../protocol/schema/schema.ts';
import { amended, assertNotDerived, type Change } from '../../table/commit/change.ts';
import { withConfiguration } from '../../table/schema/definition.ts';
import { assertNoView, live, type Table } from '../../table/table.ts';
import { type CommitChange, transact } from '../../table/commit/transact.ts';
import { onlyEnvelopes } from '../debezium/mirror.ts';
import { withStatements } from '../convert/explain.ts';
import { workingField } from '../schema/field-marks.ts';
import { INFERS_COLUMNS, settingsOf } from '../settings.ts';
import { asFault } from '../convert/stage.ts';
import { type BodyOptions, stageInput } from '../load/write-body.ts';
import { type Address, parseAddress } from './address.ts';
import { extract, isSourceQuery } from './extract.ts';
import {
  dropOldTies,
  newLines,
  type ImportPosition,
  positionAfter,
  positionProperty,
  POSITIONS,
} from './position.ts';
import { assertSpoolReadable, spooledLines, spooledSource } from './spool.ts';
import type { Remote } from './remote.ts';

/** Any two imports into a table conflict on this, so the loser reads the source again and no older snapshot wins. */
const APP_ID = 'silt.import';

export interface ImportOptions {
  /** A table or view, as `name` or `schema.name`, or a query. */
  from: string;
  /** The lake's table, which is created if need be. */
  into: string;
  /** A column that only grows. Each import then takes what is new. */
  cursor?: string;
  /** What becomes of the rows that the table holds. `overwrite` also starts a cursor over. */
  mode?: 'append' | 'overwrite';
  /** Columns to take as the database prints them, for values that Delta has no type for. */
  asText?: readonly string[];
  signal?: AbortSignal;
  userName?: string;
}

export interface Imported {
  version: number;
  rows: number;
  /** The cursor's value after it. */
  position?: string;
  notes: string[];
}

interface Attempt extends ImportOptions {
  session: Session;
  table: Table;
  base: Snapshot | undefined;
  address: Address;
}

/** Rows are added to others only where a position, a key or the caller says that they will not double. */
async function modeOf(attempt: Attempt, hasPosition: boolean): Promise<BodyOptions['mode']> {
  const { session, table, base, mode, cursor } = attempt;
  const current = live(base);
  if (!current) return 'append';
  assertWritable(table.name, current);
  assertNotDerived(table.name, current);
  const settings = settingsOf(current.metadata.configuration);
  if (settings.mirror) throw onlyEnvelopes(table.name);
  if (settings.unsupported)
    throw new SiltError(
      'unsupported',
      `An import cannot honour its ${settings.unsupported}. UNSET that property.`,
    );
  if (mode === 'overwrite' || (!mode && cursor === undefined && settings.mode === 'snapshot'))
    return 'overwrite';
  if (settings.key.length > 0) return 'upsert';
  if (mode || hasPosition) return 'append';
  if (!(await session.hasRows(`FROM ${await liveFiles(session, current)}`))) return 'append';
  const why = cursor === undefined ? '' : ', but no position for this server, source and cursor';
  throw new SiltError(
    'table_exists',
    worded`It holds rows${why}, so an import could double them. Replace them with --mode overwrite, add to them with --mode append, or match them with ${setting('key', 'id')}.`,
  );
}

function withPositions(change: Change, isFresh: boolean, moved: Configuration): Change['definition'] {
  const { configuration } = change.definition.metadata;
  const kept = Object.entries(configuration).filter(([key]) => !isFresh || !key.startsWith(POSITIONS));
  return withConfiguration(change.definition, { ...Object.fromEntries(kept), ...moved });
}

async function tryImport(attempt: Attempt, commit: CommitChange): Promise<Imported | undefined> {
  const { session, table, base, address, from, cursor, asText = [], signal } = attempt;
  const { runtime } = table;
  const current = live(base);
  const property = positionProperty(address.shown, from, cursor ?? '');
  const stored = attempt.mode === 'overwrite' ? undefined : current?.metadata.configuration[property];
  const before = stored === undefined ? undefined : (JSON.parse(stored) as ImportPosition);
  const mode = await modeOf(attempt, before !== undefined);
  const isHeldAsText = (name: string): boolean => {
    const held = current && findField(current.schema, columnName(name, 0));
    return held !== undefined && workingField(held).type === 'string';
  };
  const where = { path: session.newPath(), runtime, limits: table.limits };
  const spool = await withRemote(address, signal, (remote) =>
    extract(remote, { from, cursor, since: before?.value, asText, isHeldAsText, ...where }),
  );
  await assertSpoolReadable(session, spool);

  const lines = before
    ? await newLines(session, table, spool, before, mode === 'upsert')
    : spooledLines(session, spool);
  if (current && mode !== 'overwrite' && !(await session.hasRows(`FROM ${lines}`)))
    return { version: current.version, rows: 0, position: before?.value, notes: spool.notes };
  const origin = { database: address.shown, from: isSourceQuery(from) ? 'a query' : from };
  const { change, rows, notes } = await stageInput(
    { session, table, base, mode },
    { schema: struct([]), configuration: { [INFERS_COLUMNS]: 'true' } },
    async () => ({
      file: `${origin.database}/${origin.from}`,
      folderColumns: [],
      columns: [],
      source: await spooledSource(session, spool, lines),
    }),
  );
  const after =
    spool.until === undefined ? undefined : await positionAfter(session, table, spool, spool.until);
  const moved = after ? { [property]: JSON.stringify({ ...origin, cursor, ...after }) } : {};
  const txn = { appId: APP_ID, version: (base?.version ?? -1) + 1, lastUpdated: runtime.now() };
  const written = await commit(
    session,
    amended(change, (planned) => ({
      definition: withPositions(planned, mode === 'overwrite', moved),
      parameters: { ...planned.parameters, ...origin, ...(after && { cursor, position: after.value }) },
      actions: [...(planned.actions ?? []).filter((action) => action.txn?.appId !== APP_ID), { txn }],
      isEmpty: planned.isEmpty && !after,
    })),
    { rows },
  );
  if (written && current && after) await dropOldTies(table, current).catch(() => undefined);
  return written && { version: written.version, rows, position: after?.value, notes };
}

/** The load speaks of files, and of remedies for them. */
function refusal(error: unknown, { name }: Table, current: Snapshot | undefined): SiltError {
  const { code, wording } = asFault(error);
  const parts = partsOf(wording).map((part) =>
    typeof part === 'string' ? part.replace(/\b([Tt]he) file\b/g, '$1 source') : part,
  );
  if (parts.some((part) => typeof part !== 'string' && 'clauses' in part))
    parts.push(' Or take the column into a STRING with --as-text, or convert it in a query.');
  return withStatements(new SiltError(code, parts), `Nothing was imported into ${name}`, name, current);
}

export async function importTable(table: Table, url: string, options: ImportOptions): Promise<Imported> {
  const { from, mode, signal, userName } = options;
  if (typeof from !== 'string' || from.trim() === '')
    throw new SiltError('invalid_argument', 'Name the table or query to import.');
  if (mode !== undefined && !['append', 'overwrite'].includes(mode))
    throw new SiltError('invalid_argument', 'The mode of an import is append or overwrite.');
  const address = parseAddress(url, process.env);
  assertNoView(table);
  const imported = await transact(table, { userName }, (base, commit) =>
    table.engine
      .withSession(signal, (session) => tryImport({ ...options, session, table, base, address }, commit))
      .catch((error: unknown) => {
        throw refusal(error, table, live(base));
      }),
  );
  return imported as Imported;
}

/** It keeps no cause: a driver's error may carry the settings of its connection. */
function failure(error: unknown, { shown, password }: Address): SiltError {
  if (error instanceof SiltError) return error;
  const text = (error instanceof AggregateError ? error.errors : [error]).map(messageOf).join('; ');
  const message = password ? text.replaceAll(password, '***') : text;
  return new SiltError('source_failed', `${shown}: ${message.replace(/\.$/, '')}. Nothing was imported.`);
}

/** Holds a connection for `work`. The driver is loaded only now. */
async function withRemote<T>(
  address: Address,
  signal: AbortSignal | undefined,
  work: (remote: Remote) => Promise<T>,
): Promise<T> {
  const connect =
    address.dialect === 'postgres'
      ? (await import('./postgres.ts')).connectToPostgres
      : (await import('./mysql.ts')).connectToMysql;
  let stop: (error: unknown) => void = () => undefined;
  const stopped = new Promise<never>((_, reject) => (stop = reject));
  const cancel = (): void => stop(new SiltError('cancelled', 'Cancelled. Nothing was imported.'));
  signal?.addEventListener('abort', cancel);
  if (signal?.aborted) cancel();
  const connecting = connect(address, stop);
  try {
    return await Promise.race([stopped, connecting.then(work)]);
  } catch (error) {
    throw failure(error, address);
  } finally {
    signal?.removeEventListener('abort', cancel);
    connecting.then((remote) => remote.close()).catch(() => undefined);
  }
}
