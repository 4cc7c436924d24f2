// Writes a macro of the lake as SQL, and finds the one that a call means.
import { identifier } from '../../base/quote.ts';
import type { MacroDefinition } from '../../catalog/macros.ts';
import { DEFAULT_SCHEMA } from '../../catalog/names.ts';
import { type FunctionCall, folded } from '../check.ts';

function parameterList({ parameters }: Pick<MacroDefinition, 'parameters'>): string {
  const items = parameters.map(({ name, type, default: value }) =>
    [identifier(name), type, value && `:= ${value}`].filter(Boolean).join(' '),
  );
  return `(${items.join(', ')})`;
}

/** Gives what follows the name in CREATE MACRO. */
export function macroText(macro: MacroDefinition): string {
  return `${parameterList(macro)} AS ${macro.isTable ? 'TABLE ' : ''}${macro.sql}`;
}

/** In `x.f()`, `x` is a schema if it has such a macro. Otherwise it is the first argument, as in DuckDB. */
export function macroFor<T extends MacroDefinition>(macros: readonly T[], call: FunctionCall): T | undefined {
  const inSchema = (schema: string | undefined): T | undefined =>
    macros.find((macro) => macro.name === call.name && macro.schema === schema);
  return inSchema(call.qualifier && folded(call.qualifier)) ?? inSchema(DEFAULT_SCHEMA);
}
