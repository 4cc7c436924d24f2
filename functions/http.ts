// Adapts the HTTP API to Lambda, for the read and write functions.
import type { MiddyfiedHandler } from '@middy/core';
import { type APIGatewayProxyResult, handle, type LambdaEvent } from 'hono/aws-lambda';
import { createApp } from '../lib/api/app.ts';
import { type Limits, MIB } from '../lib/base/limits.ts';
import { deployedLake } from './deployed-lake.ts';
import { instrumented, reportFailure } from './telemetry.ts';

/** Lambda returns 6 MB, in which the body is escaped as a JSON string or as base64. */
const MAX_RESPONSE_BYTES = 2.5 * MIB;

interface Signed {
  requestContext?: { authorizer?: { iam?: { userArn?: string } } };
}

/** The API behind the gateway, which has checked each caller with IAM. */
export function httpHandler(limits: Partial<Limits>): MiddyfiedHandler<LambdaEvent, APIGatewayProxyResult> {
  const app = createApp(deployedLake(limits), {
    maxResponseBytes: MAX_RESPONSE_BYTES,
    callerOf: ({ env }) => (env as Signed).requestContext?.authorizer?.iam?.userArn,
    onError: reportFailure,
  });
  const serve = handle(app);
  return instrumented<LambdaEvent, APIGatewayProxyResult>((event) => serve(event));
}
