// Asks CloudFormation where a deployed lake keeps its data, and STS who the caller is.
import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { SiltError } from '../../base/errors.ts';
import type { AddedLanding } from '../added-landing.ts';
import { awsFailure, hasErrorName } from './aws-failure.ts';
import { type AwsLocation, clientSettings } from './aws-storage.ts';

export interface DeployedLocation extends AwsLocation {
  apiUrl: string;
  stateMachine: string;
  gluePrefix: string;
  athenaWorkGroup: string;
  /** The queues' URLs. */
  deadLetters: { ingest: string; afterCommit: string };
}

/** Where a deployed lake keeps things, by its stack's outputs. */
export async function stackLocation(stack: string): Promise<DeployedLocation> {
  const { Stacks = [] } = await new CloudFormationClient(clientSettings())
    .send(new DescribeStacksCommand({ StackName: stack }))
    .catch((cause: unknown) => {
      if (!hasErrorName(cause, 'ValidationError')) throw awsFailure(`the stack ${stack}`, cause);
      throw new SiltError(
        'not_found',
        `There is no stack ${stack} in this account and region. AWS_PROFILE and AWS_REGION choose those.`,
        { cause },
      );
    });
  const output = (name: string): string => {
    const [found, ...others] = (Stacks[0]?.Outputs ?? []).filter(({ OutputKey }) =>
      OutputKey?.includes(name),
    );
    if (found?.OutputValue && others.length === 0) return found.OutputValue;
    throw new SiltError(
      'not_found',
      `The stack ${stack} does not hold exactly one lake: it needs one output named like ${name}.`,
    );
  };
  return {
    lakeBucket: output('LakeBucket'),
    landingBucket: output('LandingBucket'),
    addedLandings: (Stacks[0]?.Outputs ?? [])
      .filter(({ OutputKey }) => OutputKey?.includes('AddedFolder'))
      .map(({ OutputValue = '' }) => JSON.parse(OutputValue) as AddedLanding),
    lockTable: output('LockTable'),
    lockScheme: output('LockScheme'),
    apiUrl: output('ApiUrl'),
    stateMachine: output('StateMachine'),
    gluePrefix: output('GluePrefix'),
    athenaWorkGroup: output('AthenaWorkGroup'),
    sharingUrl:
      Stacks[0]?.Outputs?.find(({ OutputKey }) => OutputKey?.includes('SharingUrl'))?.OutputValue ?? '',
    deadLetters: { ingest: output('IngestDeadLetters'), afterCommit: output('AfterCommitDeadLetters') },
  };
}

export async function callerIdentity(): Promise<{ arn?: string; id?: string }> {
  const identity = await new STSClient(clientSettings())
    .send(new GetCallerIdentityCommand())
    .catch((cause: unknown) => {
      throw awsFailure('your AWS identity', cause);
    });
  return { arn: identity.Arn, id: identity.UserId };
}
