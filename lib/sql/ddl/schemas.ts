// Makes, drops and lists schemas.
import { SiltError } from '../../base/errors.ts';
import { changeMacro, storedMacros } from '../../catalog/macros.ts';
import { DEFAULT_SCHEMA } from '../../catalog/names.ts';
import { allSchemas, changeSchema, storedSchemas } from '../../catalog/schemas.ts';
import { searchTables } from '../../catalog/search.ts';
import { type Commands, countsRow, defining, reading } from '../command.ts';
import type { SchemaStatement } from '../parse/schemas.ts';
import { TABLE_COMMANDS } from './tables.ts';
import { VIEW_COMMANDS } from './views.ts';
import { schemaKey } from '../../catalog/rights/rights.ts';
import { changeUsers } from '../rights/users.ts';

const NAMES_SHOWN = 5;

export const SCHEMA_COMMANDS: Commands<SchemaStatement> = {
  createSchema: defining(async ({ schema: name, comment, ifNotExists }, resolver) => {
    // A schema that only its tables imply is stored all the same, so that it outlasts them.
    await changeSchema(resolver, name, (stored) => {
      if (ifNotExists || (!stored && name !== DEFAULT_SCHEMA)) return stored ?? { name, comment };
      throw new SiltError('table_exists', `The schema ${name} already exists. Use IF NOT EXISTS.`);
    });
    return countsRow({ version: null });
  }),

  dropSchema: defining(async ({ schema, ifExists, cascades }, resolver, options) => {
    if (schema === DEFAULT_SCHEMA)
      throw new SiltError('invalid_argument', `The schema ${schema} is the default, and cannot be dropped.`);
    const tables = (await searchTables(resolver)).rows.filter((table) => table.schema === schema);
    const macros = (await storedMacros(resolver)).filter((macro) => macro.schema === schema);
    const held = [...tables, ...macros].map(({ name }) => name);
    if (held.length > 0 && !cascades) {
      const more = held.length > NAMES_SHOWN ? ` and ${held.length - NAMES_SHOWN} more` : '';
      throw new SiltError(
        'invalid_argument',
        `The schema ${schema} holds ${held.slice(0, NAMES_SHOWN).join(', ')}${more}. Drop them first, or add CASCADE.`,
      );
    }
    if (
      held.length === 0 &&
      !ifExists &&
      !(await storedSchemas(resolver)).some(({ name }) => name === schema)
    )
      throw new SiltError(
        'not_found',
        `The schema ${schema} does not exist. SHOW SCHEMAS lists the schemas.`,
      );
    for (const { name: table, type } of tables) {
      const dropped = { name: { schema, table }, ifExists: true };
      await (type === 'view'
        ? VIEW_COMMANDS.dropView.run({ kind: 'dropView', ...dropped }, resolver, options)
        : TABLE_COMMANDS.dropTable.run({ kind: 'dropTable', ...dropped }, resolver, options));
    }
    for (const macro of macros) await changeMacro(resolver, macro, () => undefined);
    await changeUsers(resolver, {}, (users) => {
      users.grants = users.grants.filter(({ on }) => on !== schemaKey(schema));
    });
    // The schema goes last, so that the same statement finishes a drop that was cut short.
    await changeSchema(resolver, schema, () => undefined);
    return countsRow({ version: null });
  }),

  showSchemas: reading(async (_, resolver) => ({
    columns: { name: 'string', comment: 'string' },
    rows: (await allSchemas(resolver)).map(({ name, comment = null }) => ({ name, comment })),
  })),
};
