// Follows docs/tutorial.md from the page itself, beside a running lake.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CHECKOUT, launch } from '../support/cli.ts';
import { shellWithSilt } from '../support/cookbook.ts';
import { workspace } from './workspace.ts';

/** Each command after a `$`, with its indented further lines, and the output that the page shows for it. */
const STEPS = [
  ...readFileSync(join(CHECKOUT, 'docs/tutorial.md'), 'utf8').matchAll(/^```console\n(.*?)^```/gms),
]
  .flatMap((block) => block[1]!.split(/^\$ /m).slice(1))
  .map((step) => {
    const command = /^.*\n(?: .*\n)*/.exec(step)![0];
    return { command, output: step.slice(command.length) };
  });

const withoutTimes = (text: string) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, '<time>');

test('each command of the tutorial prints what the page shows', async () => {
  const { start, folder } = workspace();
  await start();
  const env = shellWithSilt(folder, 'lake');
  expect(STEPS.at(-1)!.command).toContain('FROM gold.sales');

  for (const { command, output } of STEPS) {
    const run = async () => {
      const { stdout } = await launch('sh', ['-c', `exec 2>&1; ${command}`], { cwd: folder, env }).ended;
      return withoutTimes(stdout);
    };
    // Derived tables follow a moment after their source, so a query may be asked again.
    if (command.startsWith('silt sql "SELECT'))
      await expect.poll(run, { timeout: 60_000, message: command }).toBe(withoutTimes(output));
    else expect(await run(), command).toBe(withoutTimes(output));
  }
});
