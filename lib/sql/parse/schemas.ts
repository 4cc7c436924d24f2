// Parses the statements that make, drop and list schemas and macros.
import { shown, SiltError } from '../../base/errors.ts';
import type { MacroDefinition, MacroParameter } from '../../catalog/macros.ts';
import { DEFAULT_SCHEMA, plainName } from '../../catalog/names.ts';
import { schemaName } from '../../catalog/schemas.ts';
import { folded } from '../../query/check.ts';
import { inserted, textOf } from '../../query/parse/tokens.ts';
import type { IfPresent } from '../../table/schema/create.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { parseIfPresent } from './tables.ts';

export interface CreateMacro extends IfPresent {
  kind: 'createMacro';
  macro: MacroDefinition;
}

export type MacroStatement =
  | CreateMacro
  | { kind: 'dropMacro'; macro: Pick<MacroDefinition, 'schema' | 'name'>; ifExists: boolean }
  | { kind: 'showMacros'; schema?: string };

export type SchemaStatement =
  | { kind: 'createSchema'; schema: string; ifNotExists: boolean; comment?: string }
  | { kind: 'dropSchema'; schema: string; ifExists: boolean; cascades: boolean }
  | { kind: 'showSchemas' };

function parseSchemaName(cursor: Cursor): string {
  return schemaName(cursor.dottedName('a schema name').join('.'));
}

function parseCreateSchema(cursor: Cursor): SchemaStatement {
  const ifNotExists = cursor.take('IF', 'NOT', 'EXISTS');
  return { kind: 'createSchema', ifNotExists, schema: parseSchemaName(cursor), comment: cursor.comment() };
}

function parseDropSchema(cursor: Cursor): SchemaStatement {
  const [ifExists, schema] = [cursor.ifExists(), parseSchemaName(cursor)];
  return {
    kind: 'dropSchema',
    schema,
    ifExists,
    cascades: !cursor.take('RESTRICT') && cursor.take('CASCADE'),
  };
}

function parseMacroName(cursor: Cursor): Pick<MacroDefinition, 'schema' | 'name'> {
  const parts = cursor.tableParts('a macro name');
  const [name = '', schema = DEFAULT_SCHEMA, ...more] = parts.map(folded).toReversed();
  if (more.length > 0 || name === '' || plainName(name) !== name)
    throw new SiltError(
      'invalid_name',
      `${shown(parts.join('.'))} is not a macro name. Write name or schema.name, in letters, digits and _.`,
    );
  return { schema: schemaName(schema), name };
}

function parseParameter(cursor: Cursor): MacroParameter {
  const parameter: MacroParameter = { name: cursor.name('a parameter name') };
  if (![',', ')', ':='].some((end) => cursor.sees(end))) {
    const type = cursor.bound(cursor.until('a type', ',', ':='));
    cursor.asExpression([inserted('CAST(NULL AS'), ...type, inserted(')')]);
    parameter.type = textOf(type);
  }
  if (cursor.take(':=')) parameter.default = textOf(cursor.bound(cursor.expression('a default value', ',')));
  return parameter;
}

function parseCreateMacro(cursor: Cursor, replaces: boolean): CreateMacro {
  const [ifPresent, name] = [parseIfPresent(cursor, replaces), parseMacroName(cursor)];
  const parameters = cursor.take('(', ')') ? [] : cursor.list(() => parseParameter(cursor));
  cursor.expect('AS');
  const isTable = cursor.take('TABLE');
  const sql = textOf(cursor.bound(isTable ? cursor.query() : cursor.expression('an expression')));
  return { kind: 'createMacro', ...ifPresent, macro: { ...name, parameters, isTable, sql } };
}

function parseDropMacro(cursor: Cursor): MacroStatement {
  cursor.take('TABLE');
  return { kind: 'dropMacro', ifExists: cursor.ifExists(), macro: parseMacroName(cursor) };
}

export const SCHEMAS: Grammar<SchemaStatement | MacroStatement> = {
  'CREATE SCHEMA': parseCreateSchema,
  'CREATE DATABASE': parseCreateSchema,
  'DROP SCHEMA': parseDropSchema,
  'DROP DATABASE': parseDropSchema,
  'SHOW SCHEMAS': () => ({ kind: 'showSchemas' }),
  'SHOW DATABASES': () => ({ kind: 'showSchemas' }),
  'CREATE MACRO': (cursor) => parseCreateMacro(cursor, false),
  'CREATE OR REPLACE MACRO': (cursor) => parseCreateMacro(cursor, true),
  'DROP MACRO': parseDropMacro,
  'SHOW MACROS': (cursor) => ({
    kind: 'showMacros',
    schema: cursor.take('IN') || cursor.take('FROM') ? parseSchemaName(cursor) : undefined,
  }),
};
