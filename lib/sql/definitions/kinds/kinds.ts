// Every kind of definition. To add one, give it an entry in KINDS: plan, apply and dump need nothing else.
import { testedTables } from '../../../automation/data-tests.ts';
import { listSchedules } from '../../../automation/schedules.ts';
import { isSameTiming, timingSql } from '../../../automation/timing.ts';
import { macroName, type MacroDefinition, storedMacros } from '../../../catalog/macros.ts';
import { DEFAULT_SCHEMA, parseTableName } from '../../../catalog/names.ts';
import { changeSchema, storedSchemas } from '../../../catalog/schemas.ts';
import { readRouter } from '../../../ingest/routing/routes.ts';
import { sameName } from '../../../protocol/schema/schema.ts';
import { identifier } from '../../../base/quote.ts';
import { sameExpression, sameQuery, sameScript } from '../../../query/parse/same-sql.ts';
import { inserted, textOf } from '../../../query/parse/tokens.ts';
import { printComment, printName, printPath, printString, printTableName, words } from '../../print/words.ts';
import { alteration, type DefinitionKind, type StatementOf } from './kind.ts';
import { RECIPIENT, SHARE, SHARE_GRANT, SHARED_TABLE } from './sharing-kinds.ts';
import { fullName, TABLE, tableKey } from './table-kind.ts';
import { GRANT, MEMBERSHIP, ROLE, USER } from './user-kinds.ts';

const SCHEMA: DefinitionKind<StatementOf<'createSchema'>> = {
  word: 'schema',
  fileOf: () => 'schemas',
  defines: ({ kind }) => kind === 'createSchema',
  nameOf: ({ schema }) => schema,
  async read(resolver) {
    const stored = await storedSchemas(resolver);
    const all = stored.some(({ name }) => name === DEFAULT_SCHEMA)
      ? stored
      : [...stored, { name: DEFAULT_SCHEMA }];
    return all.map(({ name, comment }) => ({
      statement: { kind: 'createSchema', schema: name, comment, ifNotExists: true },
      isImplicit: name === DEFAULT_SCHEMA && comment === undefined,
    }));
  },
  print: ({ schema, comment }) => words([`CREATE SCHEMA ${printName(schema)}`, printComment(comment)]),
  create: (statement) => ({ action: 'create', run: { ...statement, ifNotExists: true } }),
  compare: ({ statement: held }, { schema: name, comment }) =>
    alteration({ comment: held.comment !== comment }, (resolver) =>
      changeSchema(resolver, name, () => ({ name, comment })),
    ),
  // Whatever else is in the schema stays, and keeps it in being.
  drop: ({ schema }) => ({ run: (resolver) => changeSchema(resolver, schema, () => undefined) }),
};

function signatureOf({ parameters, isTable }: MacroDefinition): string {
  const listed = parameters.map((one) =>
    words([identifier(one.name.toLowerCase()), one.type, one.default && `:= ${one.default}`]),
  );
  return `(${listed.join(', ')}) AS${isTable ? ' TABLE' : ''}`;
}

const MACRO: DefinitionKind<StatementOf<'createMacro'>> = {
  word: 'macro',
  fileOf: () => 'macros',
  defines: ({ kind }) => kind === 'createMacro',
  nameOf: ({ macro }) => macroName(macro),
  read: async (resolver) =>
    (await storedMacros(resolver)).map(({ schema, name, parameters, isTable, sql }) => ({
      statement: {
        kind: 'createMacro',
        replaces: false,
        ifNotExists: false,
        macro: { schema, name, parameters, isTable, sql },
      },
    })),
  print: ({ macro }) =>
    `CREATE MACRO ${printPath([macro.schema, macro.name])}${signatureOf(macro)} ${macro.sql}`,
  needs: ({ macro }) => ({
    queries: [
      macro.isTable ? macro.sql : `SELECT (${macro.sql})`,
      ...macro.parameters.flatMap((one) => (one.default ? `SELECT (${one.default})` : [])),
    ],
  }),
  async compare({ statement: { macro: held } }, wanted, { resolver }) {
    const { macro } = wanted;
    const differences = {
      parameters: !(await sameExpression(resolver, signatureOf(held), signatureOf(macro))),
      body: !(await (macro.isTable ? sameQuery : sameExpression)(resolver, held.sql, macro.sql)),
    };
    const steps = alteration(differences, { ...wanted, replaces: true, ifNotExists: false });
    return steps.map((step) => ({ ...step, rebuildsReaders: true }));
  },
  drop: ({ macro }) => ({ run: { kind: 'dropMacro', macro, ifExists: true } }),
};

const ROUTE: DefinitionKind<StatementOf<'createRoute'>> = {
  word: 'route',
  fileOf: () => 'routes',
  defines: ({ kind }) => kind === 'createRoute',
  nameOf: ({ pattern }) => pattern.toLowerCase(),
  read: async (resolver) =>
    (await readRouter(resolver)).routes.map(({ pattern, table }) => ({
      statement: { kind: 'createRoute', pattern, table, ifExists: 'fail' },
    })),
  print: ({ pattern, table }) => `CREATE ROUTE ${printString(pattern)} TO ${printString(table)}`,
  compare({ statement: held }, wanted) {
    const [from = '', to = ''] = [held, wanted].map(({ table }) =>
      table.includes('.') ? table : `${DEFAULT_SCHEMA}.${table}`,
    );
    return alteration({ table: !sameName(from, to) }, { ...wanted, ifExists: 'replace' });
  },
  drop: ({ pattern }) => ({ run: { kind: 'dropRoute', pattern, ifExists: true } }),
};

const TEST: DefinitionKind<StatementOf<'createTest'>> = {
  word: 'test',
  fileOf: ({ table }) => fullName(table).replace('.', '/'),
  defines: ({ kind }) => kind === 'createTest',
  nameOf: ({ test, table }) => `${test} on ${fullName(table)}`,
  // A table that cannot be read is reported as a table.
  read: async (resolver) =>
    (await testedTables(resolver, () => undefined)).flatMap(({ table, tests }) =>
      tests.map(({ name, sql }) => ({
        statement: {
          kind: 'createTest',
          test: name,
          table: parseTableName(table.name),
          query: [inserted(sql)],
          ifExists: 'fail',
        },
      })),
    ),
  print: ({ test, table, query }) =>
    `CREATE TEST ${printName(test)} ON ${printTableName(table)}\nAS ${textOf(query)}`,
  needs: ({ table, query }) => ({ keys: [tableKey(table)], queries: [textOf(query)] }),
  ownerOf: ({ table }) => tableKey(table),
  compare: async ({ statement: held }, wanted, { resolver }) =>
    alteration(
      { query: !(await sameQuery(resolver, textOf(held.query), textOf(wanted.query))) },
      { ...wanted, ifExists: 'replace' },
    ),
  drop: ({ test, table }) => ({ run: { kind: 'dropTest', test, table, ifExists: true } }),
  isDroppedFirst: true,
};

const SCHEDULE: DefinitionKind<StatementOf<'createSchedule'>> = {
  word: 'schedule',
  fileOf: () => 'schedules',
  defines: ({ kind }) => kind === 'createSchedule',
  nameOf: ({ schedule }) => schedule,
  read: async (resolver, onUnreadable) =>
    (await listSchedules(resolver, onUnreadable)).map(({ name, timing, sql }) => ({
      statement: { kind: 'createSchedule', schedule: name, timing, sql, ifExists: 'fail' },
    })),
  print({ schedule, timing, sql }) {
    let quote = '$$';
    for (let count = 1; sql.includes(quote); count++) quote = `$script${count}$`;
    return `CREATE SCHEDULE ${printName(schedule)} ${timingSql(timing)} AS ${quote}\n${sql}\n${quote}`;
  },
  compare: async ({ statement: held }, wanted, { resolver }) =>
    alteration(
      {
        timing: !isSameTiming(held.timing, wanted.timing),
        script: !(await sameScript(resolver, held.sql, wanted.sql)),
      },
      { ...wanted, ifExists: 'replace' },
    ),
  drop: ({ schedule }) => ({ run: { kind: 'dropSchedule', schedule, ifExists: true } }),
  isDroppedFirst: true,
};

/** Definitions are made in this order, except that each comes after those that it needs. */
export const KINDS: DefinitionKind[] = [
  SCHEMA,
  MACRO,
  TABLE,
  ROUTE,
  TEST,
  SHARE,
  SHARED_TABLE,
  RECIPIENT,
  SHARE_GRANT,
  ROLE,
  USER,
  MEMBERSHIP,
  GRANT,
  SCHEDULE,
];
