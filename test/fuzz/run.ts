// npm run fuzz -- [TARGET…] [--minutes N] [--seed S] [--input NUMBER]
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { runSchemathesis } from './openapi/schemathesis.ts';
import { CAPS, type Find, supervise } from './supervise.ts';

const TARGETS = ['kernel', 'aws-logs', 'sql', 'wire', 'sharing', 'iceberg', 'openapi'];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { minutes: { type: 'string' }, seed: { type: 'string' }, input: { type: 'string' } },
});
const [minutes, seed] = [Number(values.minutes ?? 1), Number(values.seed ?? randomInt(1e6))];
const replayed = values.input === undefined ? undefined : Number(values.input);
if (!(minutes > 0) || ![seed, replayed ?? 0].every(Number.isInteger))
  throw new Error('--minutes takes a number above 0, and --seed and --input take whole numbers.');
if (positionals.some((name) => !TARGETS.includes(name)))
  throw new Error(`The targets are ${TARGETS.join(', ')}.`);

/** Whether nothing was found. */
async function runTarget(name: string) {
  const seen = new Set<string>();
  const onFind = ({ input, shown, failure }: Find) => {
    // Finds that differ only in their numbers and quoted text are printed once.
    const kind = failure
      .split('\n', 3)
      .join()
      .replace(/\d+|"[^"]*"/g, '');
    if (seen.has(kind) && replayed === undefined) return;
    seen.add(kind);
    const replay = `npm run fuzz -- ${name} --seed ${seed} --input ${input}`;
    console.error(`\nFOUND: ${replay}\n${shown}\n${failure.slice(0, 3000)}`);
  };
  const { inputs, results, finds, cpuSeconds, peakMib } = await supervise({
    module: import.meta.resolve(`./targets/${name}.ts`),
    seed,
    first: replayed ?? 0,
    end: replayed === undefined ? Number.MAX_SAFE_INTEGER : replayed + 1,
    isReplay: replayed !== undefined,
    minutes: replayed === undefined ? minutes : Infinity,
    caps: CAPS,
    onFind,
  });
  console.log(
    `${name}, seed ${seed}: ${inputs} inputs, ${Math.round((100 * results) / inputs)}% with a result, ${finds} finds, ${Math.round(cpuSeconds)} CPU seconds, at most ${Math.round(peakMib)} MiB`,
  );
  return finds === 0;
}

for (const name of positionals.length > 0 ? positionals : TARGETS)
  if (!(await (name === 'openapi' ? runSchemathesis(seed, minutes) : runTarget(name)))) process.exitCode = 1;
