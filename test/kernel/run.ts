// A long run of the differential test: `npm run test:kernel -- [FILES] [VALUES_OF_EACH_TYPE] [FIRST_SEED]`.
import { caseOf } from './cases.ts';
import { compareCase, compareValues, withEngine } from './differential.ts';
import { TYPES } from './spellings.ts';

const BATCH_ROWS = 50;
const [files = 2000, values = 500_000, firstSeed = 0] = process.argv.slice(2).map(Number);
const totals: Record<string, number> = { failures: 0 };

async function count(what: string, work: Promise<Record<string, number>>) {
  const counts = await work.catch((error: Error) => {
    console.error(`${what}: ${error.message.replace(/^(.{600}).+/gm, '$1…')}`);
    return { failures: 1 };
  });
  for (const [name, value] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + value;
}

await withEngine(async (engine) => {
  for (const type of TYPES.filter((one) => one !== 'string'))
    for (let seed = firstSeed; seed < firstSeed + values / 1000 / BATCH_ROWS; seed++)
      await count(
        `${type}, seed ${seed}`,
        engine.withSession(undefined, (session) => compareValues(session, type, seed, BATCH_ROWS)),
      );
  for (let seed = firstSeed; seed < firstSeed + files; seed++)
    await count(
      `File ${seed}`,
      engine.withSession(undefined, (session) =>
        compareCase(session, caseOf(seed, seed % 5 === 4 ? 1 : undefined)),
      ),
    );
});
console.log(totals);
const hasKernelRun = (files === 0 || totals.byKernel! > 0) && (values === 0 || totals.plain! > 0);
process.exitCode = totals.failures === 0 && hasKernelRun ? 0 : 1;
