// Answers CloudFormation's requests on the custom resource that applies a folder of definitions.
import type { CloudFormationCustomResourceEvent as Event } from 'aws-lambda';
import { hasCode, messageOf, SiltError } from '../base/errors.ts';
import type { LakeDefinitions } from '../lake/lake-definitions.ts';
import type { PlanResult } from '../sql/definitions/apply.ts';
import { answerEvent } from './custom-resource.ts';

export interface Deployment {
  definitions: LakeDefinitions;
  readAsset(bucket: string, key: string): Promise<string>;
  stackStatus(stackId: string): Promise<string | undefined>;
  onApplied(result: PlanResult): void;
}

/** CloudFormation passes every value as text. */
interface Properties {
  Bucket: string;
  Key: string;
  Name: string;
  AllowLoss: string;
  Variables?: Record<string, string>;
}

async function applyFor(deployment: Deployment, event: Event, signal: AbortSignal): Promise<void> {
  // The lake outlives the resource, as it does the stack.
  if (event.RequestType === 'Delete') return;
  // A rollback sends the old files again. Applying them would drop what the new ones made, or fail and wedge the stack.
  if (event.RequestType === 'Update' && (await deployment.stackStatus(event.StackId))?.includes('ROLLBACK'))
    return;
  const { Bucket, Key, Name, AllowLoss, Variables } = event.ResourceProperties as unknown as Properties;
  const files = JSON.parse(await deployment.readAsset(Bucket, Key)) as Record<string, string>;
  const options = {
    name: Name,
    variables: Variables,
    allowLoss: AllowLoss === 'true',
    userName: event.StackId,
    showsTokens: false,
    signal,
  };
  deployment.onApplied(await deployment.definitions.apply(files, options));
}

function reasonOf(error: unknown): string {
  if (hasCode(error, 'cancelled'))
    return 'The apply needs more time than a function has. Finish it with silt apply --name cdk, and deploy again.';
  // Such a message can quote a row, and the stack's events have other readers than the tables.
  if (error instanceof SiltError && (error.kind === 'rejected' || error.code === 'query_failed'))
    return `A definition does not fit its tables or their rows (${error.code}). silt apply --name cdk says which.`;
  return messageOf(error).replace('add --allow-loss', 'deploy with allowLoss: true');
}

export async function handleDeployment(
  deployment: Deployment,
  event: Event,
  signal: AbortSignal,
): Promise<void> {
  const refusal = await applyFor(deployment, event, signal).then(() => undefined, reasonOf);
  await answerEvent(event, 'definitions', refusal);
}
