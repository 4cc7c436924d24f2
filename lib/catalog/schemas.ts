// A schema exists once it is created, and also for as long as a table, view or macro is in it.
import { compareText } from '../base/collections.ts';
import { shown, SiltError } from '../base/errors.ts';
import { StoredDocument } from '../storage/document.ts';
import { storedMacros } from './macros.ts';
import { DEFAULT_SCHEMA, plainName, tableName } from './names.ts';
import type { Resolver } from './resolver.ts';
import { searchTables } from './search.ts';

export interface Schema {
  name: string;
  comment?: string;
}

function documentOf({ storage }: Resolver): StoredDocument<{ schemas: Schema[] }> {
  const remedy = 'Delete it, and create the empty schemas again.';
  return new StoredDocument(storage.tables, '.silt/schemas', remedy, ({ schemas }) => Array.isArray(schemas));
}

/** Gives the name as its folder has it. */
export function schemaName(written: string): string {
  const name = plainName(written);
  if (name === '' || written.includes('.'))
    throw new SiltError('invalid_name', `${shown(written)} is not a schema name. Use letters, digits and _.`);
  return tableName([name, 'table']).schema;
}

/** Lists the schemas that CREATE SCHEMA made. */
export async function storedSchemas(resolver: Resolver): Promise<Schema[]> {
  return (await documentOf(resolver).read())?.schemas ?? [];
}

/** Lists by name every schema in which the caller has a right. */
export async function allSchemas(resolver: Resolver): Promise<Schema[]> {
  const [rights, stored, { rows: tables }, macros] = await Promise.all([
    resolver.rights(),
    storedSchemas(resolver),
    searchTables(resolver),
    storedMacros(resolver),
  ]);
  const implied = [DEFAULT_SCHEMA, ...[...tables, ...macros].map(({ schema }) => schema)];
  const isVisible = ({ name }: Schema): boolean =>
    !rights ||
    name === DEFAULT_SCHEMA ||
    rights.hasOnSchema(name) ||
    tables.some(({ schema }) => schema === name);
  const schemas = [...implied.map((name): Schema => ({ name })), ...stored].filter(isVisible);
  return [...new Map(schemas.map((schema) => [schema.name, schema])).values()].toSorted((a, b) =>
    compareText(a.name, b.name),
  );
}

/** Stores what `change` makes of the schema of this name. Undefined stands for none. */
export async function changeSchema(
  resolver: Resolver,
  name: string,
  change: (stored: Schema | undefined) => Schema | undefined,
): Promise<void> {
  await documentOf(resolver).update(resolver.services, ({ schemas } = { schemas: [] }) => {
    const stored = schemas.find((schema) => schema.name === name);
    const next = change(stored);
    if (next === stored) return undefined;
    return { schemas: [...schemas.filter((schema) => schema !== stored), ...(next ? [next] : [])] };
  });
}
