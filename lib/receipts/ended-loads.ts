// What ends many loads at once is kept in a table property, so no receipt is written for it and a RESTORE rewinds it.
import type { Metadata } from '../protocol/actions.ts';
import type { Definition } from '../protocol/features.ts';

const ENDED_LOADS = 'silt.endedLoads';

interface EndedLoads {
  /** A clone copies the property, but has versions of its own. */
  tableId: string;
  /** Ranges of versions, both ends included, that a restore undid. */
  undone: [number, number][];
  /** A snapshot took the place of every load before this version. */
  supersededBefore: number;
}

function endedLoads({ id, configuration }: Metadata): EndedLoads {
  const stored = JSON.parse(configuration[ENDED_LOADS] ?? '{}') as EndedLoads;
  return stored.tableId === id ? stored : { tableId: id, undone: [], supersededBefore: 0 };
}

function withEnded({ protocol, metadata, schema }: Definition, ended: EndedLoads): Definition {
  const configuration = { ...metadata.configuration, [ENDED_LOADS]: JSON.stringify(ended) };
  return { protocol, schema, metadata: { ...metadata, configuration } };
}

export function undoneVersions(metadata: Metadata): [from: number, to: number][] {
  return endedLoads(metadata).undone;
}

export function isUndone(metadata: Metadata, version: number): boolean {
  return endedLoads(metadata).undone.some(([from, to]) => from <= version && version <= to);
}

export function supersededBefore(metadata: Metadata): number {
  return endedLoads(metadata).supersededBefore;
}

/** For a commit on version `to` that takes the table back to how it was before version `from`. */
export function withUndone(definition: Definition, from: number, to: number): Definition {
  const ended = endedLoads(definition.metadata);
  return from > to ? definition : withEnded(definition, { ...ended, undone: [...ended.undone, [from, to]] });
}

/** For a commit on version `base` whose definition was planned on later versions, which will never exist. */
export function withUndoneUpTo(definition: Definition, base: number): Definition {
  const ended = endedLoads(definition.metadata);
  if (ended.undone.every(([, to]) => to <= base)) return definition;
  const undone = ended.undone.flatMap(([from, to]): EndedLoads['undone'] =>
    from > base ? [] : [[from, Math.min(to, base)]],
  );
  return withEnded(definition, { ...ended, undone });
}

/** For a definition that takes the place of `before`, and keeps its rows. */
export function withLoadsOf(definition: Definition, before: Metadata): Definition {
  return withEnded(definition, endedLoads(before));
}

/** For a commit on version `base` that replaces every row. */
export function withSuperseded(definition: Definition, base: number): Definition {
  return withEnded(definition, { ...endedLoads(definition.metadata), supersededBefore: base + 1 });
}
