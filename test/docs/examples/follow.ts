// Follows a page as its reader would: each block in turn, on one lake.
import { expect, vi } from 'vitest';
import { type Block, blocksOf, isShell, stepsOf } from './blocks.ts';
import { FIXTURES } from './fixtures.ts';
import { type Example, examplesOf, isRun, withStandIns } from './example.ts';
import { newReader, type Reader } from './reader.ts';
import { expectShown } from './shown.ts';
import { compile } from './typescript.ts';

const SERVER = 'http://127.0.0.1:4800';
/** A cloud, or a host other than loopback. */
const ELSEWHERE = /(?<!arn:)\baws:\w|\w:\/\/(?!([^\s/]*@)?127\.0\.0\.1\b)/;

export const examplesOn = (page: string) => examplesOf(blocksOf(page), FIXTURES[page]);

export const runsOnLake = (example: Example) => isRun(example) && !example.isCdk;

async function runShell(block: Block, reader: Reader) {
  for (const { command, output } of stepsOf(block)) {
    // A command whose output is shown may fail, as when it shows a rejection.
    const script = output === undefined ? `set -e\n${command}` : `exec 2>&1\n${command}\nexit 0`;
    const run = async () => {
      const printed = await reader.run('/bin/sh', '-c', script);
      if (output !== undefined) expectShown(printed, output);
    };
    // Dropped files and derived tables follow a moment later, so a query may be asked again.
    const isQuery = output && /^(silt sql "SELECT|curl '[^']*'\n)/.test(command);
    await (isQuery ? vi.waitFor(run, { timeout: 60_000, interval: 500 }) : run());
  }
}

async function runExample(example: Example, reader: Reader, python?: string): Promise<void> {
  const { before, check, prints, leavesRows } = example;
  await (typeof before === 'string' ? reader.lake.sql(before) : before?.(reader));
  let text = withStandIns(example.block.text, example.standIns);
  if (check) {
    await check(text, reader);
    return;
  }
  if (text.includes(SERVER)) text = text.replaceAll(SERVER, await reader.url());
  expect(text, 'Give the block a stand-in, or say why it cannot run').not.toMatch(ELSEWHERE);
  const block = { ...example.block, text };

  if (isShell(block)) await runShell(block, reader);
  else if (block.language === 'sql') await reader.lake.sql(text);
  else if (block.language === 'python') {
    expect(python, 'Follow this page in test/interop, which has Python').toBeDefined();
    await reader.run(python!, '-c', text);
  } else {
    const printed = await reader.run(process.execPath, compile(block, example.scope));
    if (prints !== undefined) expectShown(printed, prints);
  }
  if (leavesRows) expect((await reader.lake.sql(leavesRows)).rows, leavesRows).not.toEqual([]);
}

interface Tools {
  python?: string;
  /** For each block that has them, such as the URL of a database. */
  standIns?: Record<string, string>;
  settings?: Record<string, string>;
}

export async function followPage(page: string, { python, standIns = {}, settings }: Tools = {}) {
  const { sql, files = {}, env } = FIXTURES[page] ?? {};
  const reader = await newReader({ ...env, ...settings });
  reader.write(files);
  if (sql) await reader.lake.sql(sql);
  for (const example of examplesOn(page).filter(runsOnLake)) {
    const given = Object.entries(standIns).filter(([shown]) => example.block.text.includes(shown));
    const all = { ...example.standIns, ...Object.fromEntries(given) };
    await runExample({ ...example, standIns: all }, reader, python).catch((error: Error) => {
      throw Object.assign(error, { message: `${example.block.place}: ${error.message}` });
    });
  }
}
