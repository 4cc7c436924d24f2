// The custom resource that a deployment must pass before it touches the buckets or the lock table.
import { CloudFormationClient } from '@aws-sdk/client-cloudformation';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { S3Client } from '@aws-sdk/client-s3';
import type { CloudFormationCustomResourceEvent } from 'aws-lambda';
import { answerEvent } from '../lib/aws/custom-resource.ts';
import { deploymentFault } from '../lib/aws/deployment-guard.ts';
import { messageOf } from '../lib/base/errors.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';

const clients = {
  cloudFormation: new CloudFormationClient(clientSettings()),
  s3: new S3Client(clientSettings()),
  dynamoDb: new DynamoDBClient(clientSettings()),
};

export async function handler(event: CloudFormationCustomResourceEvent): Promise<void> {
  await answerEvent(event, 'guard', await deploymentFault(clients, event).catch(messageOf));
}
