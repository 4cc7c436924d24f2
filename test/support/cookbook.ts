// Runs the recipes of docs/cookbook.md from the page itself.
import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'vitest';
import { CHECKOUT, launch, outputOf, SILT } from './cli.ts';
import { temporaryFolder, writeFiles } from './lake.ts';
import { workbook } from './workbook.ts';

export const RECIPES = readFileSync(join(CHECKOUT, 'docs/cookbook.md'), 'utf8')
  .split(/^## /m)
  .slice(1)
  .map((section) => {
    const block = (language: string) =>
      new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'ms').exec(section)![1]!;
    return { title: section.split('\n')[0]!, script: block('sh'), output: block('csv') };
  });

const BUDGET = {
  Notes: [['Approved in November']],
  Plan: [['Budget 2027'], [], ['team', 'amount'], ['Data', 1200.5], ['Sales', 800.25], ['Total', 2000.75]],
};

/** The environment of a shell in which `silt` is the built command, working on `lake`. */
function shellWithSilt(folder: string, lake: string) {
  const [command] = writeFiles(folder, { 'bin/silt': '#!/bin/sh\nexec "$NODE" "$COMMAND" "$@"\n' });
  chmodSync(command!, 0o755);
  const PATH = [dirname(command!), process.env.PATH].join(delimiter);
  return { ...process.env, PATH, NODE: process.execPath, COMMAND: SILT, SILT_LAKE: lake };
}

/** `lake` must be running. */
export async function followRecipe({ script, output }: (typeof RECIPES)[number], lake: string) {
  const cwd = temporaryFolder();
  writeFiles(cwd, { 'budget.xlsx': workbook(BUDGET) });
  const env = shellWithSilt(cwd, lake);
  const printed = await outputOf(launch('sh', ['-ec', script], { cwd, env }));
  expect(printed.slice(printed.lastIndexOf(`\n${output.split('\n')[0]}\n`) + 1)).toBe(output);
}
