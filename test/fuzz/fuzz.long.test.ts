import { expect, onTestFinished, test, vi } from 'vitest';
import { temporaryFolder } from '../support/lake.ts';
import { CAPS, supervise } from './supervise.ts';
import { inputsOf } from './target.ts';

// These run in the test's own process, since a child would spend most of the time loading lib/.
test.each([
  ['kernel', 300],
  ['aws-logs', 150],
  ['sql', 600],
  ['wire', 400],
  ['sharing', 150],
  ['iceberg', 300],
])(
  'the target %s finds nothing in %i inputs, of which some give a result and some an error',
  async (name, count) => {
    const { target } = await import(`./targets/${name}.ts`);
    let results = 0;
    for await (const input of inputsOf(target, temporaryFolder(), 1, 0, count))
      await input.run().then(
        (gaveResult) => (results += Number(gaveResult)),
        (cause) => {
          throw new Error(`npm run fuzz -- ${name} --seed 1 --input ${input.number}`, { cause });
        },
      );
    expect(results / count).toBeGreaterThan(0.2);
    expect(results / count).toBeLessThan(0.9);
  },
);

async function planted(fault: string, end: number, caps = {}) {
  vi.stubEnv('SILT_PLANTED', fault);
  onTestFinished(() => void vi.unstubAllEnvs());
  const finds: string[] = [];
  const totals = await supervise({
    module: `${import.meta.dirname}/planted.ts`,
    seed: 1,
    first: 0,
    end,
    isReplay: false,
    minutes: Infinity,
    caps: { ...CAPS, ...caps },
    onFind: ({ input, failure }) => finds.push(`${input}: ${failure.split('\n')[0]}`),
  });
  return { ...totals, finds };
}

test.each([
  ['error', {}, 'TypeError: unnamed'],
  ['loop', { cpuSeconds: 0.5 }, 'It ran for over 0.5 CPU seconds.'],
  ['deadlock', { clockSeconds: 0.5 }, 'It gave no answer for 0.5 seconds.'],
  ['memory', { memoryMib: 250 }, 'It took over 250 MiB.'],
])('a planted %s is a find', async (fault, caps, failure) => {
  expect((await planted(fault, 1, caps)).finds).toEqual([`0: ${failure}`]);
});

test('a run goes on after a crash', async () => {
  expect(await planted('crash', 2)).toMatchObject({
    inputs: 2,
    finds: ['0: The process ended with 7.', '1: The process ended with 7.'],
  });
});
