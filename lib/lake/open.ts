import { tmpdir } from 'node:os';
import { shown, SiltError } from '../base/errors.ts';
import { DEFAULT_LIMITS, type Limits } from '../base/limits.ts';
import { systemRuntime } from '../base/runtime.ts';
import type { JobRun } from '../jobs/records.ts';
import { parseCloudUrl } from '../storage/cloud-url.ts';
import { localElsewhere } from '../storage/elsewhere.ts';
import { FolderStore } from '../storage/folder/folder-store.ts';
import { storesIn } from '../storage/lake-storage.ts';
import { parseS3Url } from '../storage/s3/s3-url.ts';
import { limitsFromEnvironment } from './environment.ts';
import type { LakeParts } from './lake-parts.ts';
import { Lake } from './lake.ts';

export interface LakeOptions {
  /** Each can also be set in the environment: `queryTimeMs` as `SILT_LIMIT_QUERY_TIME_MS`. */
  limits?: Partial<Limits>;
  /** Files wait here on their way in or out. The default is the system's temporary folder. */
  scratchFolder?: string;
  /** Where Spark writes to an `s3://` lake too, this is the DynamoDB table that both use. The default is `SILT_LOCK_TABLE`. */
  lockTable?: string;
  /** This is how Spark spells the lake's URL in that table. By default it is as it is spelled here. */
  lockScheme?: 's3' | 's3a';
  /** Hears of background work that failed, such as a checkpoint. */
  onWarning?: (message: string) => void;
}

type Place = Pick<
  LakeParts,
  'stores' | 'userName' | 'hasCommitEvents' | 'startJob' | 'startTimer' | 'gluePrefix' | 'athenaWorkGroup'
>;

async function placeOf(location: string, { lockTable, lockScheme }: LakeOptions): Promise<Place> {
  const elsewhere = localElsewhere(systemRuntime);
  if (!/^[a-z][a-z0-9]+:/.test(location))
    return { stores: storesIn(new FolderStore(location, systemRuntime), elsewhere) };
  if (parseCloudUrl(location)) return { stores: storesIn(await elsewhere(location), elsewhere) };
  const stack = /^aws:(.+)$/.exec(location)?.[1];
  const s3 = parseS3Url(location);
  if (!stack && !s3)
    throw new SiltError(
      'invalid_argument',
      `${shown(location)} is no lake. Give a folder, aws:<stack>, or a URL with s3://, gs://, az:// or abfss://.`,
    );
  const [{ awsStorage }, { callerIdentity, stackLocation }] = await Promise.all([
    import('../storage/s3/aws-storage.ts'),
    import('../storage/s3/aws-stack.ts'),
  ]);
  if (stack) {
    const [deployed, { arn: userName, id: callerId }] = await Promise.all([
      stackLocation(stack),
      callerIdentity(),
    ]);
    const startJob = async (job: JobRun): Promise<void> =>
      (await import('../jobs/state-machine.ts')).startExecution(deployed.stateMachine, job);
    return {
      stores: awsStorage({ ...deployed, callerId }, systemRuntime),
      userName,
      hasCommitEvents: true,
      startJob,
      startTimer: async (timer) =>
        (await import('../jobs/state-machine.ts')).startTimer(deployed.stateMachine, timer),
      gluePrefix: deployed.gluePrefix,
      athenaWorkGroup: deployed.athenaWorkGroup,
    };
  }
  const bucket = {
    lakeBucket: s3?.bucket ?? '',
    prefix: s3?.prefix,
    lockTable: lockTable ?? process.env.SILT_LOCK_TABLE,
    lockScheme: lockScheme ?? s3?.scheme,
  };
  return { stores: awsStorage(bucket, systemRuntime) };
}

/** Finds the stores of a location, and adds all else that a lake is made of. */
export async function lakeParts(location: string, options: LakeOptions): Promise<LakeParts> {
  return {
    ...(await placeOf(location, options)),
    runtime: systemRuntime,
    limits: { ...DEFAULT_LIMITS, ...limitsFromEnvironment(), ...options.limits },
    scratchFolder: options.scratchFolder ?? tmpdir(),
    onWarning: options.onWarning ?? ((message) => process.emitWarning(message)),
  };
}

/** Opens a lake: a folder, which the first write creates; `aws:<stack>`; or a URL with `s3://`, `gs://`, `az://` or `abfss://`. */
export async function openLake(
  location: string = process.env.SILT_LAKE ?? 'lake',
  options: LakeOptions = {},
): Promise<Lake> {
  return new Lake(await lakeParts(location, options));
}
