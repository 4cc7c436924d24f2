// The lake's macros are one document, changed by compare-and-swap.
import { StoredDocument } from '../storage/document.ts';
import type { Resolver } from './resolver.ts';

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

/** Lists the macros, oldest first. */
export async function storedMacros(resolver: Resolver): Promise<Macro[]> {
  return (await documentOf(resolver).read())?.macros ?? [];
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
