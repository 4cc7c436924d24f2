// Changes shares and grants.
import { SiltError } from '../../base/errors.ts';
import type { Catalog } from '../../catalog/catalog.ts';
import { parseTableName } from '../../catalog/names.ts';
import {
  changeRegistry,
  type Created,
  named,
  type Registry,
  type Share,
  type SharedTable,
} from '../../sharing/registry.ts';
import { mustExist } from '../../table/table.ts';
import type { WriteOptions } from '../../table/transact.ts';
import { type Command, type Commands, writing } from '../command.ts';
import type { ShareStatement, ShareTable } from '../parse/sharing.ts';

export function created(
  { services }: Catalog,
  { userName = services.userName }: WriteOptions,
): Pick<Created, 'createdAt' | 'createdBy'> {
  return { createdAt: new Date(services.runtime.now()).toISOString(), createdBy: userName };
}

export function alreadyThere(kind: 'share' | 'recipient', name: string): SiltError {
  const remedy =
    kind === 'share' ? 'ALTER SHARE changes it' : 'ALTER RECIPIENT … ROTATE TOKEN gives it a new profile';
  return new SiltError('invalid_name', `There is a ${kind} ${name} already. ${remedy}.`);
}

/** Its row has what the statement names, and whether anything changed. */
export function editing<S extends { share?: string; table?: string; recipient?: string }>(
  edit: (statement: S, registry: Registry, catalog: Catalog, options: WriteOptions) => void | Promise<void>,
): Command<S> {
  return writing(async (statement, catalog, options) => {
    const { changed } = await changeRegistry(catalog, options, (registry) =>
      edit(statement, registry, catalog, options),
    );
    const { share, table, recipient } = statement;
    const subjects = ['share', 'table', 'recipient'].filter((name) => name in statement);
    const columns = Object.fromEntries(subjects.map((name) => [name, 'string' as const]));
    return { columns: { ...columns, changed: 'boolean' }, rows: [{ share, table, recipient, changed }] };
  });
}

/** By the name that recipients see, or else by the lake's. */
function tablesCalled(share: Share, name: string): SharedTable[] {
  const aliased = share.tables.filter((table) => `${table.schema}.${table.name}` === name);
  const found = aliased.length > 0 ? aliased : share.tables.filter(({ source }) => source === name);
  if (found.length > 0) return found;
  throw new SiltError(
    'not_found',
    `The share ${share.name} has no table ${name}. SHOW ALL IN SHARE ${share.name} lists its tables.`,
  );
}

async function shareTable(
  statement: ShareTable,
  { shares }: Registry,
  catalog: Catalog,
  options: WriteOptions,
): Promise<void> {
  const { share, table: source, isNew, alias, hasHistory, comment } = statement;
  const held = named(shares, share, 'share');
  const added = async (): Promise<SharedTable> => {
    const { table, latest } = await catalog.find(parseTableName(source));
    const tableId = mustExist(table, latest).metadata.id;
    // What was shared of a dropped table of this name gives way.
    held.tables = held.tables.filter((other) => other.source !== table.name || other.tableId === tableId);
    const { schema, table: name } = parseTableName(table.name);
    const entry = {
      schema,
      name,
      source: table.name,
      tableId,
      hasHistory: false,
      ...created(catalog, options),
    };
    held.tables.push(entry);
    return entry;
  };
  for (const entry of isNew ? [await added()] : tablesCalled(held, source)) {
    entry.name = alias?.at(-1) ?? entry.name;
    entry.schema = alias?.at(-2) ?? entry.schema;
    entry.hasHistory = hasHistory ?? entry.hasHistory;
    entry.comment = comment ?? entry.comment;
    if (
      held.tables.some(
        (other) => other !== entry && other.schema === entry.schema && other.name === entry.name,
      )
    )
      throw new SiltError(
        'table_exists',
        `The share ${share} has a table ${entry.schema}.${entry.name} already. Use ALTER TABLE in place of ADD TABLE, or give another name with AS.`,
      );
  }
  // Under a second name, the history would stay open.
  if (!isNew && hasHistory === false)
    for (const entry of held.tables) if (entry.source === source) entry.hasHistory = false;
}

export const SHARE_COMMANDS: Commands<ShareStatement> = {
  createShare: editing(({ share: name, ifNotExists, comment }, { shares }, catalog, options) => {
    if (!shares.some((share) => share.name === name))
      shares.push({
        name,
        id: catalog.services.runtime.uuid(),
        comment,
        ...created(catalog, options),
        tables: [],
        recipients: [],
      });
    else if (!ifNotExists) throw alreadyThere('share', name);
  }),
  renameShare: editing(({ share, from }, { shares }) => {
    if (shares.some(({ name }) => name === share)) throw alreadyThere('share', share);
    named(shares, from, 'share').name = share;
  }),
  dropShare: editing(({ share, ifExists }, registry) => {
    if (!ifExists) named(registry.shares, share, 'share');
    registry.shares = registry.shares.filter(({ name }) => name !== share);
  }),
  shareTable: editing(shareTable),
  unshareTable: editing(({ share, table }, { shares }) => {
    const held = named(shares, share, 'share');
    // Under a second name, the table would stay open.
    const removed = tablesCalled(held, table);
    held.tables = held.tables.filter((one) => !removed.includes(one) && one.source !== table);
  }),
  setGrant: editing(({ share, recipient, isGranted }, { shares, recipients }) => {
    const held = named(shares, share, 'share');
    named(recipients, recipient, 'recipient');
    held.recipients = isGranted
      ? [...new Set([...held.recipients, recipient])]
      : held.recipients.filter((name) => name !== recipient);
  }),
};
