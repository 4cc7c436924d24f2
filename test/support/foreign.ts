import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { testLake } from './lake.ts';

type TestLake = ReturnType<typeof testLake>;

/** Commits as another engine would. */
export function commitActions(t: TestLake, actions: object[], table = 't') {
  const version = t.logNames(table).filter((name) => /^\d+\.json$/.test(name)).length;
  writeFileSync(
    join(t.logFolder(table), `${String(version).padStart(20, '0')}.json`),
    actions.map((action) => JSON.stringify(action)).join('\n'),
  );
}

interface Upgrade {
  readers?: string[];
  writers?: string[];
  configuration?: Record<string, string>;
  /** Field metadata, by top-level column. */
  fields?: Record<string, object>;
}

/** Gives a table that version 0 created some features. */
export function upgrade(
  t: TestLake,
  { readers = [], writers = [], configuration, fields = {} }: Upgrade,
  table = 't',
) {
  const { metaData } = t.actions(0, table).find((action) => action.metaData);
  const schema = JSON.parse(metaData.schemaString);
  for (const field of schema.fields) Object.assign(field.metadata, fields[field.name]);
  const protocol = {
    minReaderVersion: 3,
    minWriterVersion: 7,
    readerFeatures: readers,
    writerFeatures: [...readers, ...writers],
  };
  const changed = {
    ...metaData,
    schemaString: JSON.stringify(schema),
    configuration: { ...metaData.configuration, ...configuration },
  };
  commitActions(t, [{ protocol }, { metaData: changed }], table);
}

/** The protocol's own example, which holds the rows 3, 4, 7, 11, 18 and 29. */
export const INLINE_VECTOR = {
  storageType: 'i',
  pathOrInlineDv: 'wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L',
  sizeInBytes: 40,
  cardinality: 6,
};
