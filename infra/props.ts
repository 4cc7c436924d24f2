import { type Duration, RemovalPolicy, Token } from 'aws-cdk-lib';
import type { Schedule } from 'aws-cdk-lib/aws-events';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { IBucket } from 'aws-cdk-lib/aws-s3';

export interface DefinitionsProps {
  /** Holds `.sql` files of CREATE statements, in any order. It is read when the app is synthesized. */
  readonly folder: string;

  /**
   * The values of the files' variables.
   * @default - none
   */
  readonly variables?: Record<string, string>;

  /**
   * Lets a deployment drop the tables and columns that the files have stopped naming. Without it, one that would fails.
   * @default false
   */
  readonly allowLoss?: boolean;
}

/** The names that a deleted stack's outputs had. */
export interface AdoptProps {
  readonly lakeBucket: string;
  readonly landingBucket: string;
  readonly lockTable: string;
}

export interface LakehouseProps {
  /**
   * Takes over the lake that a deleted stack left behind. Deploy the new stack with `--import-existing-resources`
   * and the old `lockScheme`, and keep this prop from then on.
   * @default - the stack makes a new, empty lake
   */
  readonly adopt?: AdoptProps;

  /**
   * A folder of definitions, which each deployment that changes it applies, as `silt apply` does.
   * @default - a deployment defines no table
   */
  readonly definitions?: string | DefinitionsProps;

  /**
   * An address that gets the alarms and the digests. AWS first mails it two links to confirm.
   * @default - nobody is subscribed to `alertTopic` or `digestTopic`
   */
  readonly alarmEmail?: string;

  /**
   * Encrypts both buckets, the lock table, the queues and the topics. The policy of an imported key
   * must let `s3.amazonaws.com` and `cloudwatch.amazonaws.com` call `kms:GenerateDataKey*` and `kms:Decrypt`.
   * @default - keys that AWS owns, and no encryption at rest for the topics
   */
  readonly encryptionKey?: IKey;

  /**
   * What deleting the stack does to the buckets, the lock table and the logs. `DESTROY` deletes every table.
   * @default RemovalPolicy.RETAIN
   */
  readonly removalPolicy?: RemovalPolicy;

  /**
   * The scheme of table paths in the lock table. It must be the one in the URLs that Spark writes to.
   * A deployment that leaves it out fails where that would change it.
   * @default 's3'
   */
  readonly lockScheme?: 's3' | 's3a';

  /**
   * MiB of memory for each function that handles rows, from 1,024 to 10,240. Each 1,769 bring one core.
   * @default 3008, the most that a new account may have
   */
  readonly memorySize?: number;

  /**
   * How many loads may run at once, from 2 to 1,000. Fewer loads put more files in each commit.
   * @default 2
   */
  readonly ingestConcurrency?: number;

  /**
   * Requests a second that each route of the API takes before it answers 429.
   * @default 50
   */
  readonly apiRateLimit?: number;

  /**
   * Requests that each route takes in a burst.
   * @default 100
   */
  readonly apiBurstLimit?: number;

  /**
   * Serves Delta Sharing at `/delta-sharing`, where a recipient's token takes the place of IAM.
   * @default false
   */
  readonly sharing?: boolean;

  /**
   * How long the functions' logs and the API's access log are kept.
   * @default RetentionDays.THREE_MONTHS
   */
  readonly logRetention?: RetentionDays;

  /**
   * When to look for landed files that no event announced.
   * @default - daily, at 03:17 UTC
   */
  readonly sweepSchedule?: Schedule;

  /**
   * When to look over every table, and compact or vacuum those that need it.
   * @default - every six hours
   */
  readonly maintenanceSchedule?: Schedule;

  /**
   * How many tasks of one job may run at once, from 1 to 1,000. Each takes one of the account's Lambda quota.
   * Scheduled maintenance runs half as many.
   * @default 4
   */
  readonly jobConcurrency?: number;

  /**
   * How long a landing file stays after its upload, in whole days. Its bytes are gone about a day after that.
   * A file is deleted whether or not it was loaded.
   * @default - for ever
   */
  readonly landingRetention?: Duration;

  /**
   * How long the bytes of a landing file stay once it has been overwritten or deleted, in whole days.
   * @default - for ever; one day if `landingRetention` is set
   */
  readonly landingVersionRetention?: Duration;

  /**
   * How long the copies of rejected files and rows stay, in whole days.
   * @default - for ever
   */
  readonly quarantineRetention?: Duration;

  /**
   * Receives S3's access logs of both buckets, under `landing/` and `lake/`.
   * @default - no S3 access logs
   */
  readonly accessLogsBucket?: IBucket;
}

const DEFAULTS = {
  removalPolicy: RemovalPolicy.RETAIN,
  lockScheme: 's3',
  memorySize: 3008,
  ingestConcurrency: 2,
  jobConcurrency: 4,
  apiRateLimit: 50,
  apiBurstLimit: 100,
  logRetention: RetentionDays.THREE_MONTHS,
} satisfies LakehouseProps;

export type Settings = LakehouseProps & Required<Pick<LakehouseProps, keyof typeof DEFAULTS>>;

/** What a prop must be, and the test of it. */
type Rule = [expected: string, holds: (value: unknown) => boolean];

const wholeNumber = (least: number, most: number): Rule => [
  `a whole number from ${least} to ${most}`,
  (value) => typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most,
];

const oneOf = (expected: string, values: unknown[]): Rule => [expected, (value) => values.includes(value)];

const having = (expected: string, member: string): Rule => [expected, (value) => member in Object(value)];

const WHOLE_DAYS: Rule = [
  'a Duration of one or more whole days',
  (value) => {
    if (!('toDays' in Object(value))) return false;
    const duration = value as Duration;
    if (duration.isUnresolved()) return true;
    const days = duration.toDays({ integral: false });
    return Number.isInteger(days) && days >= 1;
  },
];

const DEFINITIONS: Rule = [
  'a folder, or { folder, variables, allowLoss } with text for each variable',
  (value) => {
    if (typeof value === 'string') return true;
    const { folder, variables = {}, allowLoss = false, ...others } = Object(value) as DefinitionsProps;
    const texts = [folder, ...Object.values(variables)];
    return (
      texts.every((text) => typeof text === 'string') &&
      typeof allowLoss === 'boolean' &&
      Object.keys(others).length === 0
    );
  },
];

/** CloudFormation imports only by a name that stands in the template as plain text. */
const ADOPT: Rule = [
  'the plain names of the lakeBucket, the landingBucket and the lockTable',
  (value) => {
    const { lakeBucket, landingBucket, lockTable, ...others } = Object(value) as AdoptProps;
    const names = [lakeBucket, landingBucket, lockTable];
    return (
      names.every((name) => typeof name === 'string' && /^[\w.-]{3,255}$/.test(name)) &&
      Object.keys(others).length === 0
    );
  },
];

function adoptionFaults({ adopt, lockScheme, removalPolicy }: LakehouseProps): string[] {
  if (!adopt) return [];
  return [
    ...(lockScheme ? [] : ["adopt needs the lockScheme that the lake had, which is 's3' unless it was set."]),
    ...(removalPolicy === RemovalPolicy.DESTROY
      ? ['adopt does not go with DESTROY, under which a failed deployment would delete the lake.']
      : []),
  ];
}

const RULES: Record<keyof LakehouseProps, Rule> = {
  adopt: ADOPT,
  definitions: DEFINITIONS,
  alarmEmail: ['one email address', (value) => /^[^\s@,;]+@[^\s@,;]+\.[^\s@,;]+$/.test(String(value))],
  encryptionKey: having('a KMS key', 'keyArn'),
  removalPolicy: oneOf('RETAIN, RETAIN_ON_UPDATE_OR_DELETE or DESTROY', [
    RemovalPolicy.RETAIN,
    RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
    RemovalPolicy.DESTROY,
  ]),
  lockScheme: oneOf("'s3' or 's3a'", ['s3', 's3a']),
  memorySize: wholeNumber(1024, 10_240),
  ingestConcurrency: wholeNumber(2, 1000),
  apiRateLimit: wholeNumber(1, 10_000),
  apiBurstLimit: wholeNumber(1, 5000),
  sharing: oneOf('true or false', [true, false]),
  logRetention: oneOf(
    'one of RetentionDays',
    Object.values(RetentionDays).filter((days) => typeof days === 'number'),
  ),
  sweepSchedule: having('a Schedule of aws-events', 'expressionString'),
  maintenanceSchedule: having('a Schedule of aws-events', 'expressionString'),
  jobConcurrency: wholeNumber(1, 1000),
  landingRetention: WHOLE_DAYS,
  landingVersionRetention: WHOLE_DAYS,
  quarantineRetention: WHOLE_DAYS,
  accessLogsBucket: having('a bucket', 'bucketArn'),
};

/** Fills in the defaults, and throws one error that names every bad prop. */
export function settingsFrom(props: LakehouseProps, path: string): Settings {
  const given = Object.entries(props).filter(([, value]) => value !== undefined);
  const faults = given.flatMap(([name, value]) => {
    if (!Object.hasOwn(RULES, name)) {
      return `There is no prop ${name}. The props are ${Object.keys(RULES).join(', ')}.`;
    }
    const [expected, holds] = RULES[name as keyof LakehouseProps];
    return Token.isUnresolved(value) || holds(value) ? [] : `${name} must be ${expected}, not ${value}.`;
  });
  faults.push(...adoptionFaults(props));
  if (faults.length > 0) throw new Error(`${path}: ${faults.join(' ')}`);
  return { ...DEFAULTS, ...Object.fromEntries(given) };
}
