// A table that takes new columns from its files would take a renamed column's old header for one.
import type { Definition } from '../../protocol/features.ts';
import { columnName, sameName } from '../../protocol/schema/schema.ts';
import { withoutProperties, withProperties } from './definition.ts';

const INGEST_RENAME = 'silt.ingest.rename';

type Pair = [header: string, column: string];

function withPairs(definition: Definition, change: (pairs: Pair[]) => Pair[]): Definition {
  const held = (definition.metadata.configuration[INGEST_RENAME]?.split(',') ?? []).map((pair): Pair => {
    const colon = pair.lastIndexOf(':');
    return [pair.slice(0, colon).trim(), pair.slice(colon + 1).trim()];
  });
  const pairs = change(held);
  if (pairs.length === held.length) return definition;
  return pairs.length === 0
    ? withoutProperties(definition, [INGEST_RENAME])
    : withProperties(definition, { [INGEST_RENAME]: pairs.map((pair) => pair.join(':')).join(', ') });
}

/** Sends the header `from` to the column `to`, where that can be written. */
export function withOldHeader(definition: Definition, from: string, to: string): Definition {
  const { 'silt.infersColumns': infers, 'silt.ingest.newColumns': newColumns } =
    definition.metadata.configuration;
  const takesColumns = (newColumns ?? (infers === 'true' ? 'add' : 'reject')) === 'add';
  const isPlain = [from, to].every((name) => columnName(name, 0) === name && !name.includes(':'));
  if (!takesColumns || !isPlain || sameName(from, to)) return definition;
  return withPairs(definition, (pairs) =>
    pairs.some(([header]) => sameName(header, from)) ? pairs : [...pairs, [from, to]],
  );
}

/** A column of this name has come, and takes its header back. */
export function withoutHeader(definition: Definition, name: string): Definition {
  return withPairs(definition, (pairs) => pairs.filter(([header]) => !sameName(header, name)));
}

/** This column has gone, so no header can lead to it. */
export function withoutHeadersOf(definition: Definition, name: string): Definition {
  return withPairs(definition, (pairs) =>
    pairs.filter(([, column]) => !sameName(columnName(column, 0), name)),
  );
}
