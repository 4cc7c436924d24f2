// The custom resource behind the prop `definitions`: it applies a folder whenever a deployment changes it.
import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import type { CloudFormationCustomResourceEvent } from 'aws-lambda';
import { type Deployment, handleDeployment } from '../lib/aws/deployment-events.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { deployedLake } from './deployed-lake.ts';
import { instrumented, logger } from './telemetry.ts';

/** The apply is stopped this long before the function is, so that CloudFormation always gets an answer. */
const ANSWER_MS = 30_000;

const deployment: Deployment = {
  definitions: deployedLake().definitions,
  async readAsset(Bucket, Key) {
    const { Body } = await new S3Client(clientSettings()).send(new GetObjectCommand({ Bucket, Key }));
    return (await Body?.transformToString()) ?? '';
  },
  async stackStatus(StackName) {
    const { Stacks } = await new CloudFormationClient(clientSettings()).send(
      new DescribeStacksCommand({ StackName }),
    );
    return Stacks?.[0]?.StackStatus;
  },
  onApplied: ({ changes, notes }) => logger.info('The definitions were applied', { changes, notes }),
};

export const handler = instrumented<CloudFormationCustomResourceEvent, void>((event, context) =>
  handleDeployment(
    deployment,
    event,
    AbortSignal.timeout(Math.max(0, context.getRemainingTimeInMillis() - ANSWER_MS)),
  ),
);
