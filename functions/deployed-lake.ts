import { statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { SiltError } from '../lib/base/errors.ts';
import { DEFAULT_LIMITS, type Limits, MIB } from '../lib/base/limits.ts';
import { systemRuntime } from '../lib/base/runtime.ts';
import { Lake } from '../lib/lake/lake.ts';
import { limitsFromEnvironment } from '../lib/lake/environment.ts';
import type { AddedLanding } from '../lib/storage/added-landing.ts';
import type { LakeStorage } from '../lib/storage/lake-storage.ts';
import { awsStorage } from '../lib/storage/s3/aws-storage.ts';
import { beforeFreeze, count, logger } from './telemetry.ts';

export function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`The function's environment lacks ${name}`);
  return value;
}

export function addedLandings(): AddedLanding[] {
  return JSON.parse(process.env.SILT_ADDED_LANDINGS ?? '[]') as AddedLanding[];
}

/** The disk holds a file, its decompressed copy and its Parquet at once. Node and the SDK need memory too. */
function functionLimits(): Partial<Limits> {
  const { blocks, bsize } = statfsSync(tmpdir());
  const third = Math.min(Math.floor((blocks * bsize) / 3), DEFAULT_LIMITS.cacheBytes);
  const memoryBytes = Number(process.env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE ?? 1024) * MIB;
  return { wholeFileBytes: third, cacheBytes: third, queryMemoryBytes: Math.floor(memoryBytes * 0.6) };
}

let storage: LakeStorage | undefined;

export function deployedStorage(): LakeStorage {
  const location = {
    lakeBucket: setting('SILT_LAKE_BUCKET'),
    landingBucket: setting('SILT_LANDING_BUCKET'),
    addedLandings: addedLandings(),
    isInFunction: true,
    lockTable: setting('SILT_LOCK_TABLE'),
    lockScheme: setting('SILT_LOCK_SCHEME'),
    sharingUrl: process.env.SILT_SHARING_URL ?? '',
  };
  return (storage ??= awsStorage(location, systemRuntime));
}

/** The lake of this function's stack. It is kept between invocations, and its snapshots and caches with it. */
export function deployedLake(
  limits: Partial<Limits> = {},
  stateMachineArn = (): string => setting('SILT_STATE_MACHINE_ARN'),
): Lake {
  const lake = new Lake({
    stores: deployedStorage(),
    runtime: systemRuntime,
    limits: {
      ...DEFAULT_LIMITS,
      ...functionLimits(),
      commitTimeMs: 60_000,
      ...limits,
      ...limitsFromEnvironment(),
    },
    scratchFolder: tmpdir(),
    hasCommitEvents: true,
    // The answer waits until the events are stored, so that should happen while the query runs.
    auditDelayMs: 5,
    gluePrefix: setting('SILT_GLUE_PREFIX'),
    athenaWorkGroup: process.env.SILT_ATHENA_WORK_GROUP,
    onWarning: (message) => logger.warn(message),
    startJob: async (job) =>
      (await import('../lib/jobs/state-machine.ts')).startExecution(stateMachineArn(), job),
    startTimer: async (timer) =>
      (await import('../lib/jobs/state-machine.ts')).startTimer(stateMachineArn(), timer),
    onTestFailure({ name, table, version, failingRows }) {
      logger.error('A data test failed', { test: name, table, version, failingRows });
      count('TestsFailed');
    },
    onJobFailure({ id, summary, error }) {
      // The message may quote a value, so the log gets the code alone.
      logger.error('A job failed', { id, summary, code: error?.code });
      count('JobsFailed');
    },
    onRefreshFailure(table, error) {
      logger.error('A refresh failed', { table, code: error instanceof SiltError ? error.code : undefined });
      count('RefreshesFailed');
    },
    onUnlockedWriter(table) {
      logger.warn('A writer that takes no lock won a version', { table });
      count('UnlockedWriter');
    },
  });
  // No event follows a commit to a registered table, so the writer itself has that work in its background.
  beforeFreeze(() => lake.settled());
  return lake;
}
