import { expect, test } from 'vitest';
import { KeySample } from '../../../lib/formats/aws/key-sample.ts';
import { trailEvent } from '../../support/aws-logs.ts';
import { testLake } from '../../support/lake.ts';

function fileOf(...events: object[]) {
  return JSON.stringify({ Records: events }, undefined, 1);
}

test('only the rows that bring a key, at any depth, are kept', () => {
  const sample = new KeySample();
  const rows = [
    '{"a":1}',
    '{"a":2}',
    '{"a":{"b":1}}',
    '{"a":[{"b":1}]}',
    '{"a":[{},{"b":2}]}',
    '{"a":[{},{"c":2}]}',
  ];
  for (const row of rows) sample.add(row);
  expect(sample.lines).toBe([0, 2, 3, 5].map((index) => `${rows[index]}\n`).join(''));
});

test('there is no sample of rows that keep bringing keys', () => {
  const sample = new KeySample();
  for (let index = 0; index < 50; index++) sample.add(JSON.stringify({ [index]: 'x'.repeat(100_000) }));
  expect(sample.lines).toBeUndefined();
});

test("keys that only a file's last events have are loaded", async () => {
  const t = testLake();
  const usual = Array.from({ length: 500 }, () => trailEvent());
  const late = [{ late: 'a' }, { userIdentity: { late: 'b' } }, { resources: [{ ARN: 'x' }, { late: 'c' }] }];
  await t.load('t/a.json', fileOf(...usual, ...late.map((members) => trailEvent(members))));
  expect(
    await t.rows('SELECT max(late) AS a, max(userIdentity.late) AS b, max(resources[2].late) AS c FROM t'),
  ).toEqual([{ a: 'a', b: 'b', c: 'c' }]);
});

test('a long number inside a documented member keeps its digits', async () => {
  const t = testLake();
  const file = fileOf(trailEvent({ userIdentity: { userId: 'ID' } }));
  await t.load('t/a.json', file.replace('"ID"', '12345678901234567891'));
  expect(await t.column('SELECT userIdentity.userId FROM t')).toEqual(['12345678901234567891']);
});
