import { join } from 'node:path';
import { expect, test } from 'vitest';
import { isKernelFile } from '../../kernel/differential.ts';
import { LARGE_TEXT_COLUMNS, largeText } from '../../kernel/large-text.ts';
import { type Engines, sparkTable } from './table.ts';

export function kernelFileTests(engines: Engines) {
  test('whose pages the text kernel wrote, under mapped column names', async () => {
    const table = sparkTable(engines);
    await table.lake.sql(
      `CREATE TABLE t (${LARGE_TEXT_COLUMNS}) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')`,
    );
    await table.load('t/a.csv', largeText(3000));
    const { add } = table.actions(1).find((action) => action.add);
    expect(isKernelFile(join(table.path, add.path))).toBe(true);

    // The first reads every row, and the others ask for values at the bounds.
    const filters = ['true', 'id >= 2999', "tag <= '0000 é' AND id < 5", "note >= '👍'", 'money >= -2005'];
    for (const filter of filters) {
      const sql = `SELECT * FROM t WHERE ${filter} ORDER BY id`;
      const rows = await table.exactRows(sql);
      expect(rows.length, filter).toBeGreaterThan(0);
      expect(await table.spark.sql(sql.replace('FROM t', 'FROM $t')), filter).toEqual(rows);
    }
  });
}
