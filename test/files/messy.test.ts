import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { testLake } from '../support/lake.ts';
import { shared } from '../support/shared.ts';

interface Case {
  name: string;
  drops: { file: string; status: string; errorNames?: string[] }[];
  select: string;
  rows: unknown[];
}

const cases: Case[] = JSON.parse(readFileSync(shared('files/messy/cases.json'), 'utf8'));

test.each(cases)('$name', async ({ drops, select, rows }) => {
  const t = testLake();
  for (const { file, status, errorNames = [] } of drops) {
    const [receipt] = await t.lake.files.ingest('t', [shared('files/messy', file)]);
    expect(receipt, receipt?.error ?? '').toMatchObject({ status });
    for (const name of errorNames) expect(receipt?.error).toContain(name);
  }
  expect(await t.rows(select)).toEqual(rows);
});
