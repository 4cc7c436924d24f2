import { type APIGatewayProxyResult, handle, type LambdaEvent } from 'hono/aws-lambda';
import { sharingApp } from '../lib/api/sharing/app.ts';
import { MIB } from '../lib/base/limits.ts';
import { deployedLake } from './deployed-lake.ts';
import { instrumented, logger, reportFailure } from './telemetry.ts';

const serve = handle(
  sharingApp(deployedLake(), {
    // Lambda returns 6 MB, in which the body is base64.
    maxResponseBytes: 4 * MIB,
    onAccess: (access) => logger.info('A sharing request', { ...access }),
    onError: reportFailure,
  }),
);

export const handler = instrumented<LambdaEvent, APIGatewayProxyResult>((event) => serve(event));
