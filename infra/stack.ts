import { type App, Duration, Stack } from 'aws-cdk-lib';
import { Lakehouse } from './lakehouse.ts';
import type { LakehouseProps } from './props.ts';

const TEXT_PROPS = ['alarmEmail', 'lockScheme', 'definitions'];
const NUMBER_PROPS = [
  'memorySize',
  'ingestConcurrency',
  'jobConcurrency',
  'apiRateLimit',
  'apiBurstLimit',
  'logRetention',
];
const DAY_PROPS = ['landingRetention', 'landingVersionRetention', 'quarantineRetention'];

function stackName(stage: string | undefined): string {
  if (stage === undefined) return 'Siltlake';
  if (/^[A-Za-z0-9][A-Za-z0-9-]{0,31}$/.test(stage)) return `Siltlake-${stage}`;
  throw new Error(`A stage is up to 32 letters, digits and hyphens, as in -c stage=dev, not '${stage}'.`);
}

/** `-c adopt=LAKE_BUCKET,LANDING_BUCKET,LOCK_TABLE`. Any other value is left for the construct to refuse. */
function asNames(value: unknown): unknown {
  const names = typeof value === 'string' ? value.split(',') : [];
  const [lakeBucket, landingBucket, lockTable] = names;
  return names.length === 3 ? { lakeBucket, landingBucket, lockTable } : value;
}

/** The stack of `npx cdk deploy`, set up by the app's context. */
export function addLakeStack(app: App): Stack {
  const { node } = app;
  const asNumber = (value: unknown): unknown => (/^\d+$/.test(String(value)) ? Number(value) : value);
  const asFlag = (value: unknown): unknown =>
    value === 'true' || value === 'false' ? value === 'true' : value;
  const asDays = (value: unknown): unknown => (typeof value === 'number' ? Duration.days(value) : value);
  const props: LakehouseProps = Object.fromEntries([
    ...TEXT_PROPS.map((name) => [name, node.tryGetContext(name)]),
    ...NUMBER_PROPS.map((name) => [name, asNumber(node.tryGetContext(name))]),
    ['adopt', asNames(node.tryGetContext('adopt'))],
    ['sharing', asFlag(node.tryGetContext('sharing'))],
    ...DAY_PROPS.map((name) => [name, asDays(asNumber(node.tryGetContext(name)))]),
  ]);
  const stack = new Stack(app, stackName(node.tryGetContext('stage')), {
    description: 'Siltlake: drop a file, get a Delta table',
  });
  new Lakehouse(stack, 'Silt', props);
  return stack;
}
