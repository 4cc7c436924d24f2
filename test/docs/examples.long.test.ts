// Runs the fenced blocks of the manual. examples/fixtures.ts has what each page needs, and what cannot run.
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { CHECKOUT } from '../support/cli.ts';
import { testLake } from '../support/lake.ts';
import { blocksIn, blocksOf, isShell, PAGES, stepsOf } from './examples/blocks.ts';
import { examplesOf, isRun, withStandIns } from './examples/example.ts';
import { FIXTURES } from './examples/fixtures.ts';
import { examplesOn, followPage, runsOnLake } from './examples/follow.ts';
import { statementsOf } from './examples/grammar.ts';
import { parseShell, parseSql } from './examples/parse.ts';
import { newReader } from './examples/reader.ts';
import { expectFields, expectShown } from './examples/shown.ts';
import { checkTypes, compile } from './examples/typescript.ts';

const WITH_BLOCKS = PAGES.filter((page) => blocksOf(page).length > 0);
const allExamples = () => WITH_BLOCKS.flatMap(examplesOn);

const FOLLOWED = PAGES.filter((page) => !FIXTURES[page]?.followedBy && examplesOn(page).some(runsOnLake));

test.each(FOLLOWED)('the examples of %s run', (page) => followPage(page));

test('the TypeScript fits the types of the package', () =>
  checkTypes(allExamples().filter(({ block }) => block.language === 'ts')));

test('each CDK example gives a stack that synthesizes', async () => {
  // The CDK's lint of each template would take most of the time. The constructs' own checks stay on.
  const { write, run } = await newReader({ CDK_VALIDATION: 'false' });
  write(FIXTURES['docs/aws.md']!.files!);
  // One process runs them all, since loading the CDK takes longer than any of them.
  const modules = allExamples()
    .filter((example) => example.isCdk && isRun(example))
    .map(({ block, scope }) => `await import(${JSON.stringify(compile(block, scope))});`);
  await run(process.execPath, '--input-type=module', '-e', modules.join('\n'));
});

test('grammars, and commands and SQL that do not run as they stand, parse', async () => {
  const { lake } = testLake();
  for (const example of allExamples().filter((one) => !isRun(one) || one.standIns)) {
    const { block, isGrammar, standIns } = example;
    const parsed = async () => {
      if (isGrammar)
        for (const sql of statementsOf(withStandIns(block.text, standIns))) await parseSql(lake, sql);
      else if (block.language === 'sql') await parseSql(lake, block.text);
      else if (isShell(block)) for (const { command } of stepsOf(block)) await parseShell(lake, command);
    };
    expect.soft(await parsed().catch(String), block.place).toBeUndefined();
  }
});

test('each fixture has its page, and each test that one names reads that page', () => {
  expect(Object.keys(FIXTURES).filter((page) => !WITH_BLOCKS.includes(page))).toEqual([]);
  for (const { block, runBy = FIXTURES[block.page]?.followedBy } of allExamples())
    if (runBy) expect(readFileSync(join(CHECKOUT, runBy), 'utf8'), runBy).toContain(basename(block.page));
});

test('a block that is neither run nor listed fails, and so does a stale entry', () => {
  const blocks = blocksIn('a.md', '- A list\n\n  ```yaml\n  a: 1\n  ```\n\n```sql\nFROM t\n```\n');
  const listed = { cannotRun: 'It is a setting.' };
  expect(examplesOf(blocks, { blocks: { 'a: 1': listed } }).map(isRun)).toEqual([false, true]);
  expect(() => examplesOf(blocks)).toThrow('a.md:3 is neither run nor listed');
  expect(() => examplesOf(blocks, { blocks: { 'a: 1': listed, 'FROM u': listed } })).toThrow(
    '"FROM u" must name',
  );
  expect(() => withStandIns('FROM t', { u: 'v' })).toThrow('stale');
});

test('a wrong flag, statement, route or output is noticed', async () => {
  const { lake } = testLake();
  await expect(parseShell(lake, 'silt --lake aws:S drop t a.csv --wiat > out')).rejects.toThrow('--wiat');
  await expect(parseShell(lake, 'npm run -s silt -- sql "SELECT FROM FROM"')).rejects.toThrow(
    'does not parse',
  );
  await expect(parseShell(lake, 'npm run bench -- --fastest')).rejects.toThrow('--fastest');
  await expect(parseShell(lake, 'curl -d {} $API_URL/v1/querry')).rejects.toThrow('/v1/querry');
  expect(statementsOf('DROP {VIEW | TABLE} [IF EXISTS] t\nSHOW TAGS t')).toEqual([
    'DROP VIEW t',
    'DROP TABLE t',
    'DROP VIEW IF EXISTS t',
    'SHOW TAGS t',
  ]);
  expect(() => expectShown('run 1\nrows: 2\n', 'run …\nrows: 3\n')).toThrow('to match');
  expect(() => expectFields({ rows: [{ id: '1' }] }, '{"rows": [{"id": 1, …}]}')).toThrow('to deeply equal');
});
