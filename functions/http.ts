// Adapts the HTTP API to Lambda, for the read and write functions.
import type { MiddyfiedHandler } from '@middy/core';
import { type APIGatewayProxyResult, handle, type LambdaEvent } from 'hono/aws-lambda';
import { createApp } from '../lib/api/app.ts';
import { problem } from '../lib/api/problem.ts';
import { SiltError } from '../lib/base/errors.ts';
import { type Limits, MIB } from '../lib/base/limits.ts';
import { deployedLake } from './deployed-lake.ts';
import { instrumented, reportFailure } from './telemetry.ts';
import { USER_STAGE } from '../lib/aws/user-stage.ts';
import type { Lake } from '../lib/lake/lake.ts';

/** Lambda returns 6 MB, in which the body is escaped as a JSON string or as base64. */
const MAX_RESPONSE_BYTES = 2.5 * MIB;

interface Signed {
  requestContext?: { stage?: string; authorizer?: { iam?: { userArn?: string } } };
}

function arnOf({ requestContext }: Signed): string | undefined {
  return requestContext?.authorizer?.iam?.userArn;
}

function isUserCall({ requestContext }: Signed): boolean {
  return requestContext?.stage === USER_STAGE;
}

/** The gateway decodes a `text/*`, JSON or XML body as UTF-8, and puts U+FFFD in the place of any other byte. */
function hasLostBytes({ isBase64Encoded, body }: LambdaEvent): boolean {
  return !isBase64Encoded && (body?.includes('\uFFFD') ?? false);
}

async function lostBytesAnswer(): Promise<APIGatewayProxyResult> {
  const response = problem(
    new SiltError(
      'invalid_argument',
      'The body has the character U+FFFD, which API Gateway puts in the place of bytes that are not UTF-8. ' +
        'Nothing was done. Send it with Content-Type: application/octet-stream, which the gateway leaves as it is.',
    ),
  );
  const [headers, body] = [Object.fromEntries(response.headers), await response.text()];
  return { statusCode: response.status, headers, body, isBase64Encoded: false };
}

/** The gateway leaves a named stage in the path, and the API's own paths must get it back. */
async function throughUserStage(
  event: LambdaEvent & { rawPath?: string },
  serve: (event: LambdaEvent) => Promise<APIGatewayProxyResult>,
): Promise<APIGatewayProxyResult> {
  const prefix = `/${USER_STAGE}`;
  const rawPath = event.rawPath?.replace(new RegExp(`^${prefix}(/|$)`), '/');
  const result = await serve({ ...event, rawPath } as LambdaEvent);
  const { headers = {} } = result;
  if (typeof headers.location === 'string' && headers.location.startsWith('/'))
    headers.location = prefix + headers.location;
  return result;
}

/** The API behind the gateway, which has checked each caller with IAM. */
export function httpHandler(
  limits: Partial<Limits>,
  lake: Lake = deployedLake(limits),
): MiddyfiedHandler<LambdaEvent, APIGatewayProxyResult> {
  const app = createApp(lake, {
    maxResponseBytes: MAX_RESPONSE_BYTES,
    callerOf: ({ env }) => arnOf(env as Signed),
    principalOf: ({ env }) => (isUserCall(env as Signed) ? (arnOf(env as Signed) ?? 'unknown') : undefined),
    onError: reportFailure,
  });
  const serve = handle(app);
  return instrumented<LambdaEvent, APIGatewayProxyResult>((event) => {
    if (hasLostBytes(event)) return lostBytesAnswer();
    return isUserCall(event as Signed) ? throughUserStage(event, serve) : serve(event);
  });
}
