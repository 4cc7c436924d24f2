import { expect, test, vi } from 'vitest';
import { arrayOf, field, struct } from '../../lib/protocol/schema/schema.ts';
import { type Case, caseOf, nestedValue } from './cases.ts';
import { compareCase, withEngine } from './differential.ts';
import { QuickRandom, TYPES } from './spellings.ts';

/** How many columns were converted on the word of the kernel's check, and how many rows were compared. */
async function compare(cases: Case[]) {
  let [checked, rows] = [0, 0];
  await withEngine(async (engine) => {
    for (const one of cases)
      rows += (
        await engine.withSession(undefined, async (session) => {
          const spies = [vi.spyOn(session, 'run'), vi.spyOn(session, 'rows')];
          const counts = await compareCase(session, one);
          for (const [sql] of spies.flatMap((spy) => spy.mock.calls as unknown[][]))
            checked += String(sql).match(/json_transform\(c\d/g)?.length ?? 0;
          return counts;
        })
      ).rows;
  });
  return { checked, rows };
}

function linesOf(lines: string[], fields: Case['fields'] = []): Case {
  return {
    name: 'a.jsonl',
    content: Buffer.from(lines.join('\n')),
    fields,
    partitionColumns: [],
    configuration: {},
  };
}

test('sound and damaged structs and lists give the same through the kernel and the general query', async () => {
  const { checked } = await compare(Array.from({ length: 6 }, (_, seed) => caseOf(seed, 1)));
  expect(checked).toBeGreaterThan(5);
});

test('plain values of every type are exact inside structs and lists', async () => {
  const random = new QuickRandom('nested');
  const types = [...TYPES, 'string' as const].map((type) => arrayOf(struct([field('a', type)])));
  const lines = Array.from(
    { length: 1000 },
    () => `{${types.map((type, at) => `"c${at}":${nestedValue(random, type, 0)}`).join()}}`,
  );
  const { checked, rows } = await compare([
    linesOf(
      lines,
      types.map((type, at) => field(`c${at}`, type)),
    ),
  ]);
  expect([checked > types.length, rows]).toEqual([true, 2000]);
});

test('fields with odd names keep their order and their values', async () => {
  const names = ['z', '2', '1', '__proto__', "it's", 'a.b', '$x', 'a/b', '*', 'v'];
  const record = `{"s":{${names.map((name, at) => `"${name}":${at}`).join()}}}`;
  const fields = [field('s', struct(names.map((name) => field(name, 'long'))))];
  expect((await compare([linesOf([record, record], fields), linesOf([record, record])])).rows).toBe(8);
  const sound = names.slice(0, 4);
  const short = `{"s":{${sound.map((name, at) => `"${name}":${at}`).join()}}}`;
  expect((await compare([linesOf([short, short])])).checked).toBeGreaterThan(0);
});

test.each(['{"a":1.5}', '{"a":1,"b":2}', '{"a":1,"a":2}'])(
  'the late value %s counts as it would in a look at all values',
  async (late) => {
    const lines = Array.from(
      { length: 6000 },
      (_, id) => `{"id":${id},"s":${id === 5000 ? late : `{"a":${id === 3000 ? '9007199254740993' : id}}`}}`,
    );
    expect((await compare([linesOf(lines)])).checked).toBeGreaterThan(0);
  },
);
