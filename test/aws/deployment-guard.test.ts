import { CloudFormationClient } from '@aws-sdk/client-cloudformation';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import {
  GetBucketLifecycleConfigurationCommand,
  GetBucketTaggingCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, test } from 'vitest';
import { deploymentFault } from '../../lib/aws/deployment-guard.ts';
import { messageOf } from '../../lib/base/errors.ts';
import { awsError, OFFLINE } from '../support/fake-aws.ts';

const RULES: Record<string, string[]> = {
  lake: ['unfinished-uploads', 'results'],
  landing: ['unfinished-uploads'],
  'other-landing': ['unfinished-uploads'],
  photos: [],
};
const NAMES = 'lake,landing,Lock';

/** Settings are `[lockScheme, adopt]`. With no `was`, the guard is new to its stack. */
function faultOf(was: string[] | undefined, now: string[], stack: object = {}) {
  const [cloudFormation, s3, dynamoDb] = [
    new CloudFormationClient(OFFLINE),
    new S3Client(OFFLINE),
    new DynamoDBClient(OFFLINE),
  ];
  mockClient(cloudFormation).callsFake(() => ({ Stacks: [stack] }));
  mockClient(dynamoDb).callsFake(({ TableName }) => ({
    Table: { KeySchema: [{ AttributeName: TableName === 'Lock' ? 'tablePath' : 'id' }] },
  }));
  mockClient(s3)
    .on(GetBucketLifecycleConfigurationCommand)
    .callsFake(async ({ Bucket }) => {
      if (!RULES[Bucket]) throw awsError('NoSuchBucket', 404);
      return { Rules: RULES[Bucket].map((ID) => ({ ID })) };
    })
    .on(GetBucketTaggingCommand)
    .callsFake(async ({ Bucket }) => ({
      TagSet: [{ Key: 'aws:cloudformation:stack-id', Value: Bucket.startsWith('other') ? 'two' : 'one' }],
    }));
  const properties = ([LockScheme = '', Adopt = '']: string[]) => ({ LockScheme, Adopt });
  const event = {
    RequestType: was ? 'Update' : 'Create',
    ResourceProperties: properties(now),
    OldResourceProperties: was && properties(was),
  };
  return deploymentFault({ cloudFormation, s3, dynamoDb }, event as any).catch(messageOf);
}

const older = (OutputValue: string) => ({ Outputs: [{ OutputKey: 'SiltLockScheme1A', OutputValue }] });

test.each<[string, string[] | undefined, string[], object?]>([
  ['a new lake', undefined, []],
  ['a change of scheme that is asked for', ['s3a'], ['s3']],
  ['leaving out the default', ['s3'], []],
  ['the upgrade of an older stack', undefined, [], older('s3')],
  ['an adoption', undefined, ['s3', NAMES]],
  ['a rollback', ['s3a'], [], { StackStatus: 'UPDATE_ROLLBACK_IN_PROGRESS' }],
])('%s passes', async (_, was, now, stack) => expect(await faultOf(was, now, stack)).toBeUndefined());

test.each<[string, string[] | undefined, string[], object?]>([
  ['has the lock scheme s3a', ['s3a'], []],
  ['has the lock scheme s3a', undefined, [], older('s3a')],
  ['Give adopt with those names again', ['s3', NAMES], ['s3']],
  ['has a lake already', [], ['s3', NAMES]],
  ['has a lake already', undefined, ['s3', NAMES], older('s3')],
  ['landing is not the bucket of a lake', undefined, ['s3', 'landing,lake,Lock']],
  ["photos is not a lake's landing", undefined, ['s3', 'lake,photos,Lock']],
  ['typo cannot be adopted', undefined, ['s3', 'typo,landing,Lock']],
  ['different lakes', undefined, ['s3', 'lake,other-landing,Lock']],
  ['Users is not a lock table', undefined, ['s3', 'lake,landing,Users']],
])('a deployment is stopped with: %s', async (reason, was, now, stack) =>
  expect(await faultOf(was, now, stack)).toContain(reason),
);
