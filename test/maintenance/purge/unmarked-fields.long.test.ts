import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { lines } from '../../support/envelopes.ts';
import { hurriedRuntime } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';
import { purgeLake } from '../../support/purging.ts';

/** Leaves the table's log as release 0.1.0 wrote it. */
function unmark(folder: string) {
  const log = join(folder, 'tables/main/t/_delta_log');
  for (const name of readdirSync(log).filter((file) => file.endsWith('.json'))) {
    const text = readFileSync(join(log, name), 'utf8');
    writeFileSync(join(log, name), text.replaceAll('\\"silt.inferred\\":true', ''));
  }
}

test('PURGE drops the unmarked fields that loads added to a declared struct, and keeps the declared ones', async () => {
  const first = purgeLake();
  await first.lake.sql(`
    CREATE TABLE t (id INT, s STRUCT<declared: INT>) TBLPROPERTIES ('silt.ingest.newColumns' = 'add')`);
  await first.lake.sql('ALTER TABLE t ADD COLUMN s.added INT', { idempotencyKey: 'k' });
  await first.load('t/a.json', lines({ id: 1, s: { declared: 1, added: 1, ann_key: 1 } }));
  await first.lake.table('t').append([
    { id: 2, s: { bob_key: 2 } },
    { id: 3, s: { cy_key: 3 } },
  ]);
  await first.lake.close();
  unmark(first.folder);

  const { lake, column } = testLake({ folder: first.folder, runtime: hurriedRuntime() });
  await lake.sql('PURGE FROM t WHERE id = 1');
  expect(await first.places('t', 'ann_key')).toEqual([]);
  // The first purge has ended the history that showed where this one came from.
  await lake.sql('PURGE FROM t WHERE id = 2');
  expect(await first.places('t', 'bob_key')).toEqual([]);
  expect(await column('SELECT s FROM t')).toEqual([{ declared: null, added: null, cy_key: 3 }]);
  expect(await lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
});
