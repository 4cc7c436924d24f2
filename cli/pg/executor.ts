// Runs one client's statements, and keeps what they share: settings, the transaction, cursors and prepared statements.
import { ignoring, shown } from '../../lib/base/errors.ts';
import { identifier } from '../../lib/base/quote.ts';
import { DEFAULT_SCHEMA } from '../../lib/catalog/names.ts';
import type { Backend } from './backends/backend.ts';
import type { CatalogAnswer, PgCatalog } from './catalog/catalog.ts';
import { sessionConstants } from './catalog/routing.ts';
import { LISTING_SQL, shadowsOf } from './catalog/shadows.ts';
import { PgError } from './errors.ts';
import { edited, isMark } from './lexer.ts';
import { type Outcome, type Portal, Portals, type Prepared, PreparedStatements } from './portals.ts';
import { settingNamed, Settings } from './settings.ts';
import type { PgStatement, Reading } from './statements.ts';
import { Transaction } from './transaction.ts';
import { parameterColumns } from './values/parameter-columns.ts';
import { type BoundValue, forLake, needsType, standIns } from './values/parameters.ts';
import { Rows } from './values/rows.ts';
import { oidOf, type PgColumn, pgTypeNamed, textColumn } from './values/types.ts';

type Of<Kind> = PgStatement & { kind: Kind };

const COUNTED_TAGS: Record<string, string> = {
  INSERT: 'INSERT 0',
  UPDATE: 'UPDATE',
  DELETE: 'DELETE',
  MERGE: 'MERGE',
  SELECT: 'SELECT',
};

export class Executor {
  readonly settings = new Settings();
  readonly portals = new Portals();
  readonly prepared = new PreparedStatements();
  readonly transaction: Transaction;
  readonly #backend: Backend;
  readonly #catalog: PgCatalog;
  readonly #processId: number;
  /** It has defined a table that only this connection may see: a temporary one, or one in a transaction. */
  #hasOwnTables = false;

  constructor(backend: Backend, catalog: PgCatalog, processId: number) {
    this.#backend = backend;
    this.#catalog = catalog;
    this.#processId = processId;
    this.transaction = new Transaction(backend, this.settings, () => this.portals.closeUnheld());
  }

  /** Gives a statement's columns, if it has any that are known before it runs, and its parameters' types. */
  async describe(
    { statement, oids }: Prepared,
    signal: AbortSignal,
  ): Promise<{ columns?: readonly PgColumn[]; oids: number[] }> {
    await this.#admit(statement);
    if (statement.kind === 'fetch')
      return { columns: this.portals.get(statement.name).outcome?.rows?.columns, oids };
    if (statement.kind === 'show') return { columns: this.#show(statement.name).columns, oids };
    if (!('text' in statement) || statement.kind === 'use') return { oids };
    const blank = standIns(statement.text, oids);
    const values = oids.includes(0) ? await this.#typed(statement, blank, ({ oid }) => oid === 0) : blank;
    if (statement.kind === 'write') return { oids: values.map(({ oid }) => oid) };
    const { rows, parameterOids } = await this.#read(statement, values, signal, true);
    await rows.close();
    return { columns: rows.columns, oids: parameterOids };
  }

  /** Runs a portal's statement, unless it has run. */
  async outcomeOf(portal: Portal, signal: AbortSignal): Promise<Outcome> {
    await this.#admit(portal.statement);
    if (portal.outcome) await this.#checkRightsAgain(portal, signal);
    else [portal.outcome, portal.checkedMs] = [await this.#run(portal, signal), Date.now()];
    return portal.outcome;
  }

  /** The lake looks for names in one schema, which is the first of a search path that exists. */
  async set(name: string, values: string[] | undefined, isLocal = false): Promise<void> {
    const { settings } = this;
    if (values === undefined) return settings.set(name, settings.initial(name), isLocal);
    if (settingNamed(name) !== 'search_path') return settings.set(name, values.join(', '), isLocal);
    const wanted = values
      .flatMap((value) => value.split(','))
      .map((value) => value.trim().replaceAll('"', '').toLowerCase());
    const listed = await this.#backend.run('SELECT schema_name FROM information_schema.schemata', {
      isApart: true,
    });
    const schemas = [DEFAULT_SCHEMA, ...(await listed.records()).map((row) => row.schema_name)];
    const schema =
      wanted.find((one) => schemas.includes(one)) ?? (wanted.includes('public') ? DEFAULT_SCHEMA : undefined);
    if (schema === undefined) throw new PgError('3F000', `No schema of ${shown(values.join(', '))} exists.`);
    settings.set(name, schema, isLocal);
  }

  async close(): Promise<void> {
    await this.portals.closeAll();
    await this.#backend.reset();
  }

  async #admit({ kind }: PgStatement): Promise<void> {
    await this.#backend.assertSignedIn();
    await this.transaction.settle();
    if (!['commit', 'rollback', 'rollbackTo', 'empty'].includes(kind)) this.transaction.assertNotFailed();
  }

  /** A cursor's rows are on the scratch disk, where a revocation would not reach them. */
  async #checkRightsAgain(portal: Portal, signal: AbortSignal): Promise<void> {
    const { statement, values, checkedMs = 0 } = portal;
    if (statement.kind !== 'read' || portal.isFresh || Date.now() - checkedMs < this.#backend.recheckMs)
      return;
    await (await this.#read(statement, values, signal, true)).rows.close();
    portal.checkedMs = Date.now();
  }

  async #read(
    { kind, text }: Reading,
    values: readonly BoundValue[],
    signal: AbortSignal,
    isDescribed = false,
  ): Promise<CatalogAnswer> {
    const constants = sessionConstants(text, { settings: this.settings, processId: this.#processId });
    if (kind === 'catalog') {
      const listing = await this.#backend.run(LISTING_SQL, { signal, isApart: true });
      const [sql, schema] = [edited(text, constants), this.settings.get('search_path')];
      return this.#catalog.query({
        sql,
        values,
        isDescribed,
        schema,
        signal,
        shadows: shadowsOf(await listing.records()),
      });
    }
    const { sql, params } = forLake(text, values, constants);
    await this.#useSearchPath();
    const rows = await this.#backend.run(sql, { params, signal, isDescribed });
    return { rows, parameterOids: values.map(({ oid }) => oid) };
  }

  /** Gives those of the values that `wantsType` the type of the column that each meets, where that is plain to see. */
  async #typed(
    statement: PgStatement,
    values: readonly BoundValue[],
    wantsType: (value: BoundValue) => boolean,
  ): Promise<readonly BoundValue[]> {
    const found =
      (statement.kind === 'read' || statement.kind === 'write') &&
      values.some(wantsType) &&
      parameterColumns(statement.text);
    if (!found || found.columns.size === 0) return values;
    const listed = await this.#columnsOf(found.table);
    return values.map((value, index) => {
      const column = found.columns.get(index);
      const type = listed.find(
        ({ col_name: name }, position) => column === position || column === name?.toLowerCase(),
      )?.data_type;
      return type && wantsType(value) ? { ...value, oid: oidOf(pgTypeNamed(type)) } : value;
    });
  }

  /** Asked apart, this neither counts as a read of a transaction that only appends, nor fails it if it is refused. */
  async #columnsOf(table: string): ReturnType<Rows['records']> {
    if (this.#hasOwnTables) {
      await this.#useSearchPath();
      return (await this.#backend.run(`DESCRIBE TABLE ${table}`)).records();
    }
    const name = table.includes('.') ? table : `${identifier(this.settings.get('search_path'))}.${table}`;
    const rows = await this.#backend
      .run(`DESCRIBE TABLE ${name}`, { isApart: true })
      .catch(ignoring('access_denied', 'table_not_found'));
    return rows?.records() ?? [];
  }

  /** The setting is what counts, since a rollback undoes a SET. */
  async #useSearchPath(): Promise<void> {
    const schema = this.settings.get('search_path');
    if (schema === this.#backend.schema) return;
    await (await this.#backend.run(`USE ${identifier(schema)}`, { changesConnection: true })).close();
  }

  async #write(
    { text, tag, answersWithRows }: Of<'write'>,
    values: readonly BoundValue[],
    signal: AbortSignal,
  ): Promise<Outcome> {
    this.transaction.noteWrite(tag);
    if (isMark(text.lexemes[0], 'create', 'alter'))
      this.#hasOwnTables ||=
        this.transaction.status !== 'I' ||
        text.lexemes.slice(1, 4).some((word) => isMark(word, 'temp', 'temporary'));
    const { sql, params } = forLake(text, values, () => undefined);
    await this.#useSearchPath();
    const rows = await this.#backend.run(sql, { params, signal, writes: true });
    if (answersWithRows) return { tag, rows };
    const [counts] = await rows.records();
    const counted = COUNTED_TAGS[tag];
    return { tag: counted ? `${counted} ${counts?.num_affected_rows ?? 0}` : tag };
  }

  #show(name: string): Rows {
    if (name === 'all') return Rows.of(['name', 'setting'].map(textColumn), this.settings.all());
    return Rows.of([textColumn(settingNamed(name) ?? name)], [[this.settings.get(name)]]);
  }

  async #declare(
    { name, query, isHeld, isBinary }: Of<'declare'>,
    values: readonly BoundValue[],
    signal: AbortSignal,
  ): Promise<Outcome> {
    if (!isHeld && this.transaction.status === 'I')
      throw new PgError('25P01', 'A cursor needs a transaction. Send BEGIN first, or declare it WITH HOLD.');
    const cursor: Portal = { statement: query, values, formats: [Number(isBinary)], isHeld };
    await this.portals.add(name, cursor);
    await this.outcomeOf(cursor, signal).catch(async (error: unknown) => {
      await this.portals.close(name);
      throw error;
    });
    return { tag: 'DECLARE CURSOR' };
  }

  async #fetch({ kind, name, count }: Of<'fetch' | 'move'>, signal: AbortSignal): Promise<Outcome> {
    const cursor = this.portals.get(name);
    if (!['read', 'catalog'].includes(cursor.statement.kind))
      throw new PgError('55000', `${shown(name)} is not a query.`);
    const { rows } = await this.outcomeOf(cursor, signal);
    if (kind === 'fetch')
      return { tag: 'FETCH', isCounted: true, rows, fetch: { left: count, formats: cursor.formats } };
    let moved = 0;
    for (let batch; (batch = await rows?.take(count - moved))?.count; signal.throwIfAborted())
      moved += batch.count;
    return { tag: `MOVE ${moved}` };
  }

  async #run({ statement, values: given }: Portal, signal: AbortSignal): Promise<Outcome> {
    const values = await this.#typed(statement, given, needsType);
    const { transaction, settings } = this;
    switch (statement.kind) {
      case 'empty':
        return { tag: '' };
      case 'read':
      case 'catalog':
        return { tag: 'SELECT', isCounted: true, rows: (await this.#read(statement, values, signal)).rows };
      case 'copy':
        return {
          tag: 'COPY',
          isCounted: true,
          copy: statement.format,
          rows: (await this.#read(statement.query, values, signal)).rows,
        };
      case 'write':
        return this.#write(statement, values, signal);
      case 'begin':
        return transaction.begin(statement.isReadOnly);
      case 'setTransaction':
        return transaction.setReadOnly(statement.isReadOnly);
      case 'commit':
      case 'rollback':
        return transaction.end(statement.kind === 'commit');
      case 'savepoint':
      case 'release':
      case 'rollbackTo':
        return transaction[statement.kind](statement.name);
      case 'use':
        await (await this.#backend.run(statement.text.sql, { changesConnection: true })).close();
        settings.set('search_path', this.#backend.schema);
        return { tag: 'USE' };
      case 'set':
        if (!statement.isLocal || transaction.status !== 'I')
          await this.set(statement.name, statement.values, statement.isLocal);
        return { tag: 'SET' };
      case 'reset':
        if (statement.name === undefined) settings.resetAll();
        else await this.set(statement.name, undefined);
        return { tag: 'RESET' };
      case 'show':
        return { tag: 'SHOW', rows: this.#show(statement.name) };
      case 'declare':
        return this.#declare(statement, values, signal);
      case 'fetch':
      case 'move':
        return this.#fetch(statement, signal);
      case 'close':
        if (statement.name !== undefined) this.portals.get(statement.name);
        await (statement.name === undefined ? this.portals.closeAll() : this.portals.close(statement.name));
        return { tag: `CLOSE CURSOR${statement.name === undefined ? ' ALL' : ''}` };
      case 'deallocate':
        if (statement.name !== undefined) this.prepared.get(statement.name);
        this.prepared.close(statement.name);
        return { tag: `DEALLOCATE${statement.name === undefined ? ' ALL' : ''}` };
      case 'discard':
        if (transaction.status !== 'I')
          throw new PgError('25001', 'DISCARD ALL cannot run in a transaction.');
        await this.close();
        this.prepared.close(undefined);
        settings.resetAll();
        return { tag: 'DISCARD ALL' };
    }
  }
}
