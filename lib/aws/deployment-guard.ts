// Stops a deployment that would part a lake from its buckets or its locks, before it changes either.
import { type CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { DescribeTableCommand, type DynamoDBClient } from '@aws-sdk/client-dynamodb';
import {
  GetBucketLifecycleConfigurationCommand,
  GetBucketTaggingCommand,
  type S3Client,
} from '@aws-sdk/client-s3';
import type { CloudFormationCustomResourceEvent as Event } from 'aws-lambda';
import { messageOf } from '../base/errors.ts';
import { hasErrorName } from '../storage/s3/aws-failure.ts';

export interface GuardClients {
  cloudFormation: CloudFormationClient;
  s3: S3Client;
  dynamoDb: DynamoDBClient;
}

/** Each is empty where the app leaves its prop out. */
interface Properties {
  LockScheme: string;
  /** The names of the lake bucket, the landing bucket and the lock table, with commas between them. */
  Adopt: string;
}

function changeFault(was: Properties, now: Properties): string | undefined {
  if (now.LockScheme === '' && was.LockScheme === 's3a')
    return (
      'This lake has the lock scheme s3a, and a deployment with no lockScheme would change it to s3. ' +
      'Give lockScheme s3a again, or give s3 while nothing writes.'
    );
  if (now.Adopt === was.Adopt) return undefined;
  return was.Adopt === ''
    ? 'This stack has a lake already, which adopt would take from it. Adopt with a new stack.'
    : `This stack adopted ${was.Adopt}, and would now leave them for others. Give adopt with those names again.`;
}

/** A lake's two buckets are known by the lifecycle rules of infra/storage.ts, and their stack by its tag. */
async function inspect(
  s3: S3Client,
  Bucket: string,
): Promise<{ kind?: 'lake' | 'landing'; stackId?: string }> {
  const unlessNone = (error: unknown): undefined => {
    if (!hasErrorName(error, 'NoSuchLifecycleConfiguration', 'NoSuchTagSet'))
      throw new Error(`The bucket ${Bucket} cannot be adopted: ${messageOf(error)}`, { cause: error });
  };
  const lifecycle = await s3.send(new GetBucketLifecycleConfigurationCommand({ Bucket })).catch(unlessNone);
  const tags = await s3.send(new GetBucketTaggingCommand({ Bucket })).catch(unlessNone);
  const has = (rule: string): boolean => lifecycle?.Rules?.some(({ ID }) => ID === rule) ?? false;
  const stackId = tags?.TagSet?.find(({ Key }) => Key === 'aws:cloudformation:stack-id')?.Value;
  if (!has('unfinished-uploads')) return { stackId };
  return { kind: has('results') ? 'lake' : 'landing', stackId };
}

/** CloudFormation itself refuses what another stack still holds, but would create what does not exist. */
async function adoptionFault({ s3, dynamoDb }: GuardClients, names: string): Promise<string | undefined> {
  const [lakeBucket = '', landingBucket = '', TableName] = names.split(',');
  const [lake, landing] = [await inspect(s3, lakeBucket), await inspect(s3, landingBucket)];
  if (lake.kind !== 'lake') return `${lakeBucket} is not the bucket of a lake's tables.`;
  if (landing.kind !== 'landing') return `${landingBucket} is not a lake's landing bucket.`;
  if (lake.stackId && landing.stackId && lake.stackId !== landing.stackId)
    return `${lakeBucket} and ${landingBucket} are of different lakes: ${lake.stackId} and ${landing.stackId}.`;
  const { Table } = await dynamoDb.send(new DescribeTableCommand({ TableName }));
  return Table?.KeySchema?.[0]?.AttributeName === 'tablePath'
    ? undefined
    : `${TableName} is not a lock table.`;
}

/** Why the deployment must stop, if it must. */
export async function deploymentFault(clients: GuardClients, event: Event): Promise<string | undefined> {
  if (event.RequestType === 'Delete') return undefined;
  const now = event.ResourceProperties as unknown as Properties;
  const { Stacks: [stack] = [] } = await clients.cloudFormation.send(
    new DescribeStacksCommand({ StackName: event.StackId }),
  );
  // A rollback goes back to what was in force, and refusing it would wedge the stack.
  if (stack?.StackStatus?.includes('ROLLBACK')) return undefined;
  if (event.RequestType === 'Update')
    return changeFault(event.OldResourceProperties as unknown as Properties, now);
  // A stack from before this guard has its scheme in its outputs, which change only when the update ends.
  const LockScheme = stack?.Outputs?.find(({ OutputKey }) => OutputKey?.includes('LockScheme'))?.OutputValue;
  if (LockScheme !== undefined) return changeFault({ LockScheme, Adopt: '' }, now);
  return now.Adopt === '' ? undefined : adoptionFault(clients, now.Adopt);
}
