// What the stack's custom resources share: CloudFormation waits for an answer at a URL of its own.
import type { CloudFormationCustomResourceEvent as Event } from 'aws-lambda';

/** An answer may have 4,096 bytes in all, and JSON takes up to three for a character of a message. */
const MAX_REASON_LENGTH = 1000;

/**
 * Tells CloudFormation of a success, or with a `refusal` of a failure. `id` names a new resource.
 * If the answer cannot be sent, this throws, and Lambda runs the function again.
 */
export async function answerEvent(event: Event, id: string, refusal: string | undefined): Promise<void> {
  const outcome =
    refusal === undefined
      ? { Status: 'SUCCESS' }
      : { Status: 'FAILED', Reason: refusal.slice(0, MAX_REASON_LENGTH) };
  const { StackId, RequestId, LogicalResourceId, ResponseURL } = event;
  const PhysicalResourceId = 'PhysicalResourceId' in event ? event.PhysicalResourceId : id;
  // The URL is signed for a request with no content type, which fetch would add to a string.
  const body = Buffer.from(
    JSON.stringify({ ...outcome, StackId, RequestId, LogicalResourceId, PhysicalResourceId }),
  );
  const response = await fetch(ResponseURL, { method: 'PUT', body });
  if (!response.ok) throw new Error(`CloudFormation did not take the answer: status ${response.status}.`);
}
