import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';
import { shared } from '../support/shared.ts';

interface Case {
  name: string;
  setup?: string;
  drops: { file: string; status: string; errorNames?: string[] }[];
  select: string;
  rows: unknown[];
}

describe.each(['messy', 'everyday'])('%s files', (folder) => {
  const cases: Case[] = JSON.parse(readFileSync(shared('files', folder, 'cases.json'), 'utf8'));

  test.each(cases)('$name', async ({ setup, drops, select, rows }) => {
    const t = testLake();
    if (setup) await t.lake.sql(setup);
    for (const { file, status, errorNames = [] } of drops) {
      const [receipt] = await t.lake.files.ingest('t', [shared('files', folder, file)]);
      expect(receipt, receipt?.error ?? '').toMatchObject({ status });
      for (const name of errorNames) expect(receipt?.error).toContain(name);
    }
    expect(await t.rows(select)).toEqual(rows);
  });
});
