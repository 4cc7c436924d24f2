// Changes shares, recipients, their tokens and grants.
import { SiltError } from '../../base/errors.ts';
import { DAY_MS } from '../../base/limits.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { parseTableName } from '../../catalog/names.ts';
import {
  changeRegistry,
  type Created,
  named,
  type ShareRegistry,
  type Share,
  type SharedTable,
  type RecipientToken,
} from '../../sharing/registry.ts';
import { endpointOf, endTokens, newToken } from '../../sharing/tokens.ts';
import { type Command, type Commands, writing } from '../command.ts';
import type { ShareStatement, ShareTable } from '../parse/sharing.ts';
import { mustExist } from '../../table/table.ts';

const USUAL_LIFETIME_MS = 90 * DAY_MS;

function created({ services, userName }: Resolver): Pick<Created, 'createdAt' | 'createdBy'> {
  return { createdAt: new Date(services.runtime.now()).toISOString(), createdBy: userName };
}

function alreadyThere(kind: 'share' | 'recipient', name: string): SiltError {
  const remedy =
    kind === 'share' ? 'ALTER SHARE changes it' : 'ALTER RECIPIENT … ROTATE TOKEN gives it a new profile';
  return new SiltError('invalid_name', `There is a ${kind} ${name} already. ${remedy}.`);
}

/** Its row has what the statement names, and whether anything changed. */
function editing<S extends { share?: string; table?: string; recipient?: string }>(
  edit: (statement: S, registry: ShareRegistry, resolver: Resolver) => void | Promise<void>,
): Command<S> {
  return writing(async (statement, resolver, options) => {
    const { changed } = await changeRegistry(resolver, options, (registry) =>
      edit(statement, registry, resolver),
    );
    const { share, table, recipient } = statement;
    const subjects = ['share', 'table', 'recipient'].filter((name) => name in statement);
    const columns = Object.fromEntries(subjects.map((name) => [name, 'string' as const]));
    return { columns: { ...columns, changed: 'boolean' }, rows: [{ share, table, recipient, changed }] };
  });
}

/** Answers with the fields of a profile file. Where no token was made just now, there is none to show. */
function issuing<S extends { recipient: string; lifetimeMs?: number }>(
  edit: (statement: S, registry: ShareRegistry, token: RecipientToken, resolver: Resolver) => void,
): Command<S> {
  return {
    writes: true,
    isSecret: true,
    async run(statement, resolver, options) {
      const { recipient, lifetimeMs = USUAL_LIFETIME_MS } = statement;
      const endpoint = await endpointOf(resolver);
      const { secret, token } = newToken(resolver.services.runtime.now(), lifetimeMs);
      const { changed, isRepeat } = await changeRegistry(resolver, options, (registry) =>
        edit(statement, registry, token, resolver),
      );
      return {
        columns: {
          recipient: 'string',
          shareCredentialsVersion: 'integer',
          endpoint: 'string',
          bearerToken: 'string',
          expirationTime: 'string',
        },
        rows: [
          {
            recipient,
            shareCredentialsVersion: 1,
            endpoint,
            ...(changed && !isRepeat && { bearerToken: secret, expirationTime: token.expiresAt }),
          },
        ],
      };
    },
  };
}

/** Finds tables by the name that recipients see, or else by their name in the lake. */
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
  { shares }: ShareRegistry,
  resolver: Resolver,
): Promise<void> {
  const { share, table: source, isNew, alias, hasHistory, comment } = statement;
  const held = named(shares, share, 'share');
  const added = async (): Promise<SharedTable> => {
    const { table, latest } = await resolver.read(source);
    const tableId = table.view?.id ?? mustExist(table, latest).metadata.id;
    // What was shared of a dropped table of this name gives way.
    held.tables = held.tables.filter((other) => other.source !== table.name || other.tableId === tableId);
    const { schema, table: name } = parseTableName(table.name);
    const isView = table.view && true;
    const entry = {
      schema,
      name,
      source: table.name,
      tableId,
      isView,
      hasHistory: false,
      ...created(resolver),
    };
    held.tables.push(entry);
    return entry;
  };
  for (const entry of isNew ? [await added()] : tablesCalled(held, source)) {
    if (entry.isView && hasHistory)
      throw new SiltError(
        'unsupported',
        `${entry.source} is a view, which has no history. Share it without, or make it a MATERIALIZED VIEW.`,
      );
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
  createShare: editing(({ share: name, ifNotExists, comment }, { shares }, resolver) => {
    if (!shares.some((share) => share.name === name))
      shares.push({
        name,
        id: resolver.services.runtime.uuid(),
        comment,
        ...created(resolver),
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
  createRecipient: issuing(({ recipient: name, ifNotExists, comment }, { recipients }, token, resolver) => {
    if (!recipients.some((recipient) => recipient.name === name))
      recipients.push({ name, comment, ...created(resolver), tokens: [token] });
    else if (!ifNotExists) throw alreadyThere('recipient', name);
  }),
  rotateToken: issuing(({ recipient: name, graceMs }, { recipients }, token, { services }) => {
    const recipient = named(recipients, name, 'recipient');
    endTokens(recipient, services.runtime.now(), graceMs);
    recipient.tokens.push(token);
  }),
  revokeTokens: editing(({ recipient }, { recipients }, { services }) =>
    endTokens(named(recipients, recipient, 'recipient'), services.runtime.now(), 0),
  ),
  dropRecipient: editing(({ recipient, ifExists }, registry) => {
    if (!ifExists) named(registry.recipients, recipient, 'recipient');
    registry.recipients = registry.recipients.filter(({ name }) => name !== recipient);
    for (const share of registry.shares)
      share.recipients = share.recipients.filter((name) => name !== recipient);
  }),
};
