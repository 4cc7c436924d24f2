// One run of `silt doctor`: it finds the lake, runs its checks, cleans up, and prints the report.
import { homedir } from 'node:os';
import { SiltError } from '../../lib/base/errors.ts';
import { VERSION } from '../../lib/base/version.ts';
import { isUserToken } from '../../lib/catalog/rights/users.ts';
import { write } from '../output.ts';
import { say } from '../terminal.ts';
import { Checkup, GRACE_MS } from './checkup.ts';
import { cleanupCheck } from './cleanup.ts';
import { type Plan, storagePlan } from './plan.ts';
import { findingLines, Redactor, summaryOf } from './report.ts';

export interface DoctorOptions {
  /** In seconds. */
  timeout: number;
  format?: 'table' | 'json';
}

async function planFor(location: string, redactor: Redactor): Promise<Plan> {
  const stack = /^aws:(.+)$/.exec(location)?.[1];
  return stack
    ? (await import('./stack/plan.ts')).stackPlan(stack, redactor)
    : storagePlan(location, redactor);
}

/** Prints the report, and says whether every check that ran has passed. */
export async function runDoctor(
  location: string,
  { timeout, format = 'table' }: DoctorOptions,
  interrupt: AbortSignal,
): Promise<boolean> {
  if (isUserToken(process.env.SILT_TOKEN?.trim() ?? ''))
    throw new SiltError('access_denied', "Only the lake's owner can run silt doctor. Unset SILT_TOKEN.");
  const redactor = new Redactor(process.env);
  redactor.hide(homedir(), 'home');
  // A closed pipe or terminal must not end the process before it has cleaned up.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  const print = (text: string): void => {
    if (format === 'table') process.stdout.write(text);
  };
  interrupt.addEventListener('abort', () =>
    say(
      `Stopping. The check under way gets ${GRACE_MS / 1000} s to end, and then the scratch schema is removed.`,
    ),
  );
  const system = { silt: VERSION, node: process.version, platform: `${process.platform}-${process.arch}` };
  print(`silt doctor ${system.silt}, Node ${system.node}, ${system.platform}\n\n`);

  const checkup = new Checkup(timeout * 1000, interrupt, (finding) =>
    print(findingLines(redactor.finding(finding))),
  );
  let plan: Plan | undefined;
  await checkup.runAnyway({
    name: 'lake',
    remedy:
      'Check --lake and your credentials. On AWS, also check AWS_REGION, and that cdk deploy has ended.',
    run: async () => (plan = await planFor(location, redactor)).found,
  });
  if (plan) {
    const { trial, checks, traces } = plan;
    await checkup.run(checks);
    // A caller who may not clean up a stack was not let write to it.
    if (!traces || checkup.passed('permissions')) await checkup.runAnyway(cleanupCheck(trial, traces));
    await trial.lake.close();
  }

  const rows = checkup.findings.map((finding) => redactor.finding(finding));
  print(`\n${summaryOf(rows)}\n`);
  if (format === 'json') await write([`${JSON.stringify({ ...system, rows }, undefined, 2)}\n`], {});
  return !interrupt.aborted && rows.every(({ status }) => status !== 'failed');
}
