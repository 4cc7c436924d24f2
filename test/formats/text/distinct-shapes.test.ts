import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../../lib/base/limits.ts';
import { literal } from '../../../lib/base/quote.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { Engine } from '../../../lib/engine/engine.ts';
import { distinctShapes } from '../../../lib/formats/observe/distinct-shapes.ts';
import { observeText } from '../../../lib/formats/observe/observe-text.ts';

const engine = new Engine({
  runtime: systemRuntime,
  limits: DEFAULT_LIMITS,
  scratchFolder: tmpdir(),
  tablesFolder: undefined,
});
afterAll(() => engine.close());

const cell = fc.oneof(
  fc.stringMatching(/^[0159]{1,17}$/),
  fc.stringMatching(/^-?[0159]{1,9}[.,][0159]{1,10}$/),
  fc.stringMatching(/^[0159]{1,3}\.[0159]{3}$/),
  fc.stringMatching(/^[02]02[34]-[01][0-3]-[0-3][019]([T ][0-2][045]:[056]0:[056][09]Z?)?$/),
  fc.stringMatching(
    /^(sku|TRUE|false|NaN|nan|Inf|Infinity|May|Jan\.|R|US|e|T)[- $¥€\u00a0]?(1|5,? 2026|-2026|1\.5)? ?$/,
  ),
);
const cellsOf = (values: string[], node: string) =>
  `SELECT 0 AS file, ${node} AS node, cell FROM unnest(${literal(values)}) WITH ORDINALITY AS cells(cell, place)`;

test('a cell that stands for others is classified as each of them is', async () => {
  const cells = cellsOf(fc.sample(cell, { seed: 17, numRuns: 2000 }), 'place');
  await engine.withSession(undefined, async (session) => {
    const seen = async (sql: string) => (await observeText(session, sql)).toSorted((a, b) => a.node - b.node);
    expect(await seen(distinctShapes(cells))).toEqual(await seen(cells));
  });
});

test('one cell stands for all the words, and for the numbers, dates and timestamps of one shape', async () => {
  const values = [
    'sku-1',
    'Ann Lee',
    '123',
    '907',
    '1.25',
    '9.07',
    '2026-01-31',
    '1999-12-01',
    '2026-01-31T10:00:00Z',
    '2026-02-01 11:00:00',
  ];
  const rows = await engine.withSession(undefined, (session) =>
    session.rows(distinctShapes(cellsOf(values, '0'))),
  );
  expect(rows).toHaveLength(5);
});
