// The lake's macros are one document, changed by compare-and-swap.
import { StoredDocument } from '../storage/document.ts';
import type { Resolver } from './resolver.ts';
import { DEFAULT_SCHEMA } from './names.ts';

export interface MacroParameter {
  name: string;
  /** The type and the default are SQL text. */
  type?: string;
  default?: string;
}

export interface MacroDefinition {
  schema: string;
  name: string;
  parameters: MacroParameter[];
  /** A table macro is called after FROM, and its body is a query. Any other's is an expression. */
  isTable: boolean;
  sql: string;
}

export interface Macro extends MacroDefinition {
  id: string;
  /** This counts how often the macro was replaced. */
  version: number;
  createdBy?: string;
}

function documentOf({ storage }: Resolver): StoredDocument<{ macros: Macro[] }> {
  const remedy = 'Put back an earlier copy, or delete it and create the macros again.';
  return new StoredDocument(storage.tables, '.silt/macros', remedy, ({ macros }) => Array.isArray(macros));
}

/** Lists the macros that the caller may call, oldest first. Those of the default schema take any right at all. */
export async function storedMacros(resolver: Resolver): Promise<Macro[]> {
  const [stored, rights] = await Promise.all([documentOf(resolver).read(), resolver.rights()]);
  return (stored?.macros ?? []).filter(
    ({ schema }) =>
      !rights || rights.hasOnSchema(schema) || (schema === DEFAULT_SCHEMA && rights.held.length > 0),
  );
}

export async function mayCallAll(resolver: Resolver, macros: readonly Macro[]): Promise<boolean> {
  if (!resolver.user || macros.length === 0) return true;
  const callable = new Set((await storedMacros(resolver)).map(({ id }) => id));
  return macros.every(({ id }) => callable.has(id));
}

export function macroName({ schema, name }: Pick<Macro, 'schema' | 'name'>): string {
  return `${schema}.${name}`;
}

/** Stores what `change` makes of the macro of this name. Undefined stands for none. */
export async function changeMacro(
  resolver: Resolver,
  name: Pick<Macro, 'schema' | 'name'>,
  change: (stored: Macro | undefined) => Macro | undefined,
): Promise<void> {
  await documentOf(resolver).update(resolver.services, ({ macros } = { macros: [] }) => {
    const stored = macros.find((macro) => macroName(macro) === macroName(name));
    const next = change(stored);
    if (next === stored) return undefined;
    return { macros: [...macros.filter((macro) => macro !== stored), ...(next ? [next] : [])] };
  });
}
