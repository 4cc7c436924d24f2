import { defineConfig } from 'vitest/config';

const SLOW_SUITES = {
  long: ['test/model/**/*.test.ts', 'test/**/*.long.test.ts'],
  files: ['test/files/*.test.ts'],
  disk: ['test/faults/*.disk.ts'],
  e2e: ['test/e2e/*.test.ts'],
  browser: ['test/browser/*.test.ts'],
  interop: ['test/interop/*.test.ts'],
  spark: ['test/interop/spark/*.test.ts'],
  iceberg: ['test/interop/iceberg/*.test.ts'],
  clouds: ['test/clouds/*.test.ts'],
  engines: ['test/engines/*.test.ts'],
  'real-parts': ['test/real-parts/*.test.ts'],
  training: ['test/training/*.test.ts'],
};
/** They replace a module, which no other file must see. */
const MOCKING = ['test/storage/folder/durability.test.ts'];
const EMULATOR_SUITES = {
  aws: 'localstack/test',
  'aws-spark': 'localstack/spark',
  'aws-adoption': 'localstack/adoption',
  'real-functions': 'test/real-parts/functions',
};

export default defineConfig({
  test: {
    // A zone with a half-hour offset shows up any code that leans on the machine's own.
    env: { TZ: 'America/St_Johns', UV_THREADPOOL_SIZE: '16' },
    maxWorkers: 2,
    globalSetup: 'scripts/build-kernel.mjs',
    // Loading lib/ afresh for each file would take a quarter of the time.
    isolate: false,
    // Compiling lib/ again would be most of a short run.
    experimental: { fsModuleCache: true },
    projects: [
      {
        extends: true,
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: [...Object.values(SLOW_SUITES).flat(), ...MOCKING, 'test/real-parts/**'],
          testTimeout: 60_000,
        },
      },
      { extends: true, test: { name: 'unit-mocking', include: MOCKING, isolate: true, testTimeout: 60_000 } },
      ...Object.entries(SLOW_SUITES).map(([name, include]) => ({
        extends: true as const,
        test: {
          name,
          include,
          testTimeout: 300_000,
          hookTimeout: 600_000,
          globalSetup: name === 'clouds' ? 'test/clouds/setup.ts' : [],
        },
      })),
      ...Object.entries(EMULATOR_SUITES).map(([name, folder]) => ({
        extends: true as const,
        test: {
          name,
          include: [`${folder}/**/*.test.ts`],
          globalSetup: 'localstack/setup.ts',
          setupFiles: 'localstack/policy-check.ts',
          fileParallelism: false,
          testTimeout: 300_000,
          expect: { poll: { timeout: 60_000, interval: 250 } },
        },
      })),
    ],
  },
});
