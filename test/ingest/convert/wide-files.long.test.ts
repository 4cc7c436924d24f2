import { expect, test } from 'vitest';
import { FEW_COLUMNS } from '../../../lib/formats/convert/alike-columns.ts';
import { testLake } from '../../support/lake.ts';

const NAMES = Array.from({ length: FEW_COLUMNS + 10 }, (_, index) => `n${index}`);

function record(row: number): Record<string, unknown> {
  const values = (index: number) => [
    row * 1000 + index,
    index + 0.5,
    `w${index}`,
    `2026-01-0${row}`,
    row > 1,
  ];
  return Object.fromEntries(
    NAMES.map((name, index) => [name, (index + row) % 7 === 0 ? null : values(index)[index % 5]]),
  );
}

const WRITERS = {
  csv: (records: object[]) =>
    `${[NAMES, ...records.map(Object.values)].map((cells) => cells.join()).join('\n')}\n`,
  jsonl: (records: object[]) => records.map((one) => `${JSON.stringify(one)}\n`).join(''),
};

test.each(Object.entries(WRITERS))(
  'each value of a wide %s file reaches its own column',
  async (kind, write) => {
    const t = testLake();
    const records = [1, 2, 3].map(record);
    await t.load(`t/a.${kind}`, write(records));
    expect(await t.data()).toEqual(records);
    const error = await t.rejection(`t/b.${kind}`, write([record(4), { ...record(5), n205: 'x' }]));
    expect(error).toMatch(kind === 'csv' ? /At line 3: / : /At line 2 /);
    expect(error).toContain('"x" does not fit column "n205", which is long');
  },
);
