import { join } from 'node:path';
import { placesOf } from './decoded.ts';
import { hurriedRuntime } from './faults.ts';
import { testLake } from './lake.ts';

/** It sorts last, so that it is in the statistics too. */
export const SECRET = 'zed-secret';
export const PURGE = `PURGE FROM t WHERE who = '${SECRET}'`;
export const PEOPLE = `FROM (VALUES (1, 'ann'), (2, '${SECRET}'), (3, NULL)) AS people(id, who)`;

export function purgeLake() {
  const runtime = hurriedRuntime();
  const made = testLake({ runtime });
  return {
    ...made,
    runtime,
    places: (table = 't', text = SECRET) => placesOf(text, join(made.folder, 'tables/main', table)),
  };
}
