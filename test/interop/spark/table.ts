import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Peer } from '../peer.ts';
import { sharedTable } from '../shared-table.ts';

export interface Engines {
  spark: Peer;
  deltaRs: Peer;
}

export type SparkTable = ReturnType<typeof sparkTable>;

/** In an expression, DuckDB's TIMESTAMP is the one with no zone. */
export const inOurSql = (expression: string) =>
  expression.replaceAll('AS TIMESTAMP)', 'AS TIMESTAMPTZ)').replaceAll('AS TIMESTAMP_NTZ)', 'AS TIMESTAMP)');

const idsOf = (rows: any[]) => rows.map(({ id }) => id);

/** A shared table that Spark uses too. In Spark's SQL it is `$t`, and `$source` is a table beside it. */
export function sparkTable({ spark, deltaRs }: Engines) {
  const table = sharedTable(deltaRs);
  const { path } = table;
  const log = table.logFolder('t');
  const named = (sql: string) =>
    sql.replaceAll('$t', `delta.\`${path}\``).replaceAll('$source', `delta.\`${path}_source\``);
  const python = (code: string, variables = {}) => spark(code, { path, ...variables });
  /** Runs statements that each end a line with `;`, and returns the rows of the last. */
  const sql = (script: string): Promise<any[]> =>
    python('[query(sql) for sql in statements][-1]', { statements: named(script).split(';\n') });

  return {
    ...table,
    spark: {
      python,
      sql,
      checkpoint: () => python('log_of(path).checkpoint()'),
      history: (...columns: string[]): Promise<any[]> =>
        python('rows(DeltaTable.forPath(spark, path).history().select(columns))', { columns }),
      filesRead: (filter: string): Promise<number> =>
        python('files_read(sql)', { sql: named(`SELECT * FROM $t WHERE ${filter}`) }),
      /** Changes settings of the session while `work` runs. */
      async under(settings: Record<string, string>, work: () => Promise<unknown>) {
        await python('for name, value in settings.items(): spark.conf.set(name, value)', { settings });
        await work().finally(() => python('for name in settings: spark.conf.unset(name)', { settings }));
      },
      /** Makes Spark read the log afresh, as a new session would. */
      forget: () => python('DeltaLog.clearCache()'),
    },
    /** The names in the log's folder, and the text of those that are JSON. */
    logText: () =>
      readdirSync(log, { recursive: true, encoding: 'utf8' })
        .map((name) => (name.endsWith('.json') ? `${name}\n${readFileSync(join(log, name), 'utf8')}` : name))
        .join('\n'),
    parquetSchemas: (): Promise<string> =>
      deltaRs(
        `
        from pathlib import Path
        str([pq.ParquetFile(file).schema for file in Path(path).glob("*.parquet")])`,
        { path },
      ),
    /** Asserts that Spark gives the rows that we do, in all and under each filter, and returns them. */
    async agreedWithSpark(filters: string[] = []) {
      // Spark skips nothing for a filter that is only a column of the result, so that is the right answer.
      const verdicts = `array(${filters.join(', ')})`;
      const judged = await sql(`SELECT *, ${verdicts} AS verdicts FROM $t ORDER BY id`);
      const rows = judged.map(({ verdicts: _, ...row }) => row);
      expect(await table.ours()).toEqual(rows);
      const matches = filters.map((filter, index) => ({
        filter,
        ids: idsOf(judged.filter((row) => row.verdicts[index])),
      }));
      for (const { filter, ids } of matches) {
        expect(ids, `rows for ${filter}`).not.toEqual([]);
        expect(idsOf(await table.ours(`WHERE ${inOurSql(filter)}`)), `we, for ${filter}`).toEqual(ids);
        const found = await sql(`SELECT id FROM $t WHERE ${filter} ORDER BY id`);
        expect(idsOf(found), `Spark, for ${filter}`).toEqual(ids);
      }
      return rows;
    },
  };
}
