// Deploys one lake for the whole suite.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { CHECKOUT } from '../test/support/cli.ts';
import { callSummary, recordedCalls } from './calls.ts';
import { deploy, type Deployment } from './deploy.ts';
import { attachEmulator, type Emulator, startEmulator } from './emulator.ts';

declare module 'vitest' {
  interface ProvidedContext {
    emulator: Omit<Emulator, 'stop'>;
    deployment: Deployment;
  }
}

export default async function setup(project: TestProject) {
  const address = process.env.SILT_EMULATOR_URL;
  const { stop, ...emulator } = await (address ? attachEmulator(address) : startEmulator());
  try {
    project.provide('emulator', emulator);
    project.provide('deployment', await deploy(emulator, { sharing: 'true' }));
  } catch (error) {
    await stop();
    throw error;
  }
  return () => {
    writeFileSync(join(CHECKOUT, '.cache/emulator-calls.tsv'), callSummary(recordedCalls(emulator)));
    return stop();
  };
}
