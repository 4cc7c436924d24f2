// The definitions of sharing. No token is read here, so none can get into a dump or a plan.
import { inParallel } from '../../../base/concurrency.ts';
import { parseTableName, plainName, qualified } from '../../../catalog/names.ts';
import { isThere } from '../../../sharing/grants.ts';
import { changeRegistry, named, readRegistry, type ShareRegistry } from '../../../sharing/registry.ts';
import { printComment, printName, printPath, printTableName, words } from '../../print/words.ts';
import { alteration, type DefinitionKind, type StatementOf, type Step } from './kind.ts';
import { tableKey } from './table-kind.ts';

function editing(edit: (registry: ShareRegistry) => void): Step['run'] {
  return (resolver, options) => changeRegistry(resolver, options, edit);
}

export const SHARE: DefinitionKind<StatementOf<'createShare'>> = {
  word: 'share',
  fileOf: () => 'sharing',
  defines: ({ kind }) => kind === 'createShare',
  nameOf: ({ share }) => share,
  read: async (resolver) =>
    (await readRegistry(resolver)).shares.map(({ name, comment }) => ({
      statement: { kind: 'createShare', share: name, comment, ifNotExists: false },
    })),
  print: ({ share, comment }) => words([`CREATE SHARE ${printName(share)}`, printComment(comment)]),
  compare: ({ statement: held }, { share, comment }) =>
    alteration(
      { comment: held.comment !== comment },
      editing(({ shares }) => Object.assign(named(shares, share, 'share'), { comment })),
    ),
  drop: ({ share }) => ({ run: { kind: 'dropShare', share, ifExists: true } }),
  isDroppedFirst: true,
};

type ShareTable = StatementOf<'shareTable'>;

/** Gives the schema and the name that recipients see. */
function aliasOf({ table, alias }: ShareTable): string[] {
  const own = parseTableName(table);
  return [alias?.at(-2) ?? plainName(own.schema), alias?.at(-1) ?? plainName(own.table)];
}

/** ALTER SHARE … REMOVE TABLE would also take away the table's other names in the share. */
function unsharing(statement: ShareTable): Step['run'] {
  return editing(({ shares }) => {
    for (const share of shares.filter(({ name }) => name === statement.share))
      share.tables = share.tables.filter(
        ({ schema, name }) => `${schema}.${name}` !== aliasOf(statement).join('.'),
      );
  });
}

export const SHARED_TABLE: DefinitionKind<ShareTable> = {
  word: 'shared table',
  fileOf: () => 'sharing',
  defines: (statement) => statement.kind === 'shareTable' && statement.isNew,
  nameOf: (statement) => `${aliasOf(statement).join('.')} in ${statement.share}`,
  async read(resolver) {
    const { shares } = await readRegistry(resolver);
    const entries = shares.flatMap(({ name, tables }) => tables.map((shared) => ({ share: name, shared })));
    const found = await inParallel(entries, async ({ share, shared }) => {
      const { source: table, schema, name, hasHistory, comment } = shared;
      const alias = `${schema}.${name}` === table ? undefined : [schema, name];
      const statement: ShareTable = {
        kind: 'shareTable',
        isNew: true,
        share,
        table,
        alias,
        hasHistory,
        comment,
      };
      return (await isThere(resolver, shared)) ? [{ statement }] : [];
    });
    return found.flat();
  },
  print: ({ share, table, alias, hasHistory, comment }) =>
    words([
      `ALTER SHARE ${printName(share)} ADD TABLE ${printTableName(parseTableName(table))}`,
      alias && `AS ${printPath(alias)}`,
      hasHistory && 'WITH HISTORY',
      printComment(comment),
    ]),
  needs: ({ share, table }) => ({ keys: [`share ${share}`, tableKey(parseTableName(table))] }),
  ownerOf: ({ table }) => tableKey(parseTableName(table)),
  compare({ statement: held }, wanted) {
    const [from, to] = [parseTableName(held.table), parseTableName(wanted.table)];
    if (tableKey(from) !== tableKey(to))
      return [
        { action: 'drop', detail: `it stood for ${qualified(from)}`, run: unsharing(held) },
        { action: 'create', run: wanted },
      ];
    const { hasHistory = false, comment } = wanted;
    const edit = editing(({ shares }) => {
      for (const shared of named(shares, wanted.share, 'share').tables)
        if (`${shared.schema}.${shared.name}` === aliasOf(wanted).join('.'))
          Object.assign(shared, { hasHistory, comment });
    });
    return alteration({ history: held.hasHistory !== hasHistory, comment: held.comment !== comment }, edit);
  },
  drop: (statement) => ({ run: unsharing(statement) }),
  isDroppedFirst: true,
};

export const RECIPIENT: DefinitionKind<StatementOf<'createRecipient'>> = {
  word: 'recipient',
  fileOf: () => 'sharing',
  defines: ({ kind }) => kind === 'createRecipient',
  nameOf: ({ recipient }) => recipient,
  read: async (resolver) =>
    (await readRegistry(resolver)).recipients.map(({ name, comment }) => ({
      statement: { kind: 'createRecipient', recipient: name, comment, ifNotExists: false },
    })),
  print: ({ recipient, comment }) =>
    words([`CREATE RECIPIENT ${printName(recipient)}`, printComment(comment)]),
  // What apply prints ends up in the logs of a deployment, so the first token is shown to no one.
  create: (statement) => ({
    action: 'create',
    detail: `ALTER RECIPIENT ${printName(statement.recipient)} ROTATE TOKEN then gives its profile`,
    run: statement,
  }),
  compare: ({ statement: held }, { recipient, comment }) =>
    alteration(
      { comment: held.comment !== comment },
      editing(({ recipients }) => Object.assign(named(recipients, recipient, 'recipient'), { comment })),
    ),
  drop: ({ recipient }) => ({ run: { kind: 'dropRecipient', recipient, ifExists: true } }),
  isDroppedFirst: true,
};

export const SHARE_GRANT: DefinitionKind<StatementOf<'setGrant'>> = {
  word: 'share grant',
  fileOf: () => 'sharing',
  defines: (statement) => statement.kind === 'setGrant' && statement.isGranted,
  nameOf: ({ share, recipient }) => `${share} to ${recipient}`,
  read: async (resolver) =>
    (await readRegistry(resolver)).shares.flatMap(({ name: share, recipients }) =>
      recipients.map((recipient) => ({ statement: { kind: 'setGrant', share, recipient, isGranted: true } })),
    ),
  print: ({ share, recipient }) =>
    `GRANT SELECT ON SHARE ${printName(share)} TO RECIPIENT ${printName(recipient)}`,
  needs: ({ share, recipient }) => ({ keys: [`share ${share}`, `recipient ${recipient}`] }),
  compare: () => [],
  drop: (statement) => ({ run: { ...statement, isGranted: false } }),
  isDroppedFirst: true,
};
