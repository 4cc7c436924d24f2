import { readdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'lossless-json';
import { expect } from 'vitest';
import { testLake } from '../support/lake.ts';
import type { Peer } from './peer.ts';

/** A lake whose table `t` both engines use. Rows are ordered by `id`, and their numbers are text. */
export function sharedTable(peer: Peer) {
  const setup = testLake();
  const log = setup.logFolder('t');
  const path = dirname(log);
  const exactRows = async (sql: string, { text } = setup): Promise<any[]> =>
    (parse(await text(sql, 'json'), null, (digits) => digits) as any).rows;
  const ours = (clause = '') => exactRows(`SELECT * FROM t ${clause} ORDER BY id`);
  const byDataFusion = (clause = '', version: number | null = null) =>
    peer('rows(query(path, sql, version))', { path, sql: `SELECT * FROM t ${clause} ORDER BY id`, version });
  const byPyarrow = (version: number | null = null) =>
    peer('rows(DeltaTable(path, version=version).to_pyarrow_dataset().to_table().sort_by("id"))', {
      path,
      version,
    });

  return {
    ...setup,
    path,
    exactRows,
    ours,
    byDataFusion,
    byPyarrow,
    /** Asserts that both readers of delta-rs give the rows that we do, and returns them. */
    async agreed(version?: number) {
      const rows = await ours(version === undefined ? '' : `VERSION AS OF ${version}`);
      expect(await byDataFusion('', version), 'DataFusion').toEqual(rows);
      expect(await byPyarrow(version), 'pyarrow').toEqual(rows);
      return rows;
    },
    /** Commits through a lake of its own, since closing one waits for the checkpoint. */
    async checkpoint() {
      const { lake } = testLake({ folder: setup.folder });
      await lake.sql(`ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '1');
        ALTER TABLE t SET TBLPROPERTIES ('note' = 'the first commit under that interval')`);
      await lake.close();
    },
    /** Deletes all that the log holds from before the newest checkpoint, as log cleanup does. */
    trimLog() {
      const names = readdirSync(log).toSorted();
      const newest = names.findLast((name) => /^\d+\.checkpoint\./.test(name));
      expect(newest, 'a checkpoint').toBeDefined();
      for (const name of names.filter((entry) => parseInt(entry) < parseInt(newest!)))
        rmSync(join(log, name));
    },
  };
}
