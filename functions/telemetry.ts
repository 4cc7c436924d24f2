import { Logger } from '@aws-lambda-powertools/logger';
import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import { logMetrics } from '@aws-lambda-powertools/metrics/middleware';
import middy, { type MiddyfiedHandler } from '@middy/core';
import type { Context } from 'aws-lambda';

export const logger = new Logger();
// An invocation with nothing to count is no cause for a warning.
const quiet = { debug: () => undefined, info: () => undefined, warn: () => undefined, error: console.error };
const metrics = new Metrics({ defaultDimensions: { stack: process.env.SILT_STACK ?? '' }, logger: quiet });

export function count(metric: string, value = 1): void {
  if (value > 0) metrics.addMetric(metric, MetricUnit.Count, value);
}

export function reportFailure(error: unknown): void {
  count('ServerErrors');
  logger.error('A request failed', { error });
}

const lastSteps: (() => Promise<void>)[] = [];

/** Has `step` run at the end of each invocation, since Lambda then freezes the process and may never thaw it. */
export function beforeFreeze(step: () => Promise<void>): void {
  lastSteps.push(step);
}

/** A handler with logs and metrics. Middy's early timeout is off: it would leave a commit running in a frozen function. */
export function instrumented<Event, Result>(
  handler: (event: Event, context: Context) => Promise<Result>,
): MiddyfiedHandler<Event, Result> {
  return middy<Event, Result>({ timeoutEarlyInMillis: 0 })
    .use(injectLambdaContext(logger))
    .use(logMetrics(metrics))
    .handler((event, context) =>
      handler(event, context).finally(() => Promise.all(lastSteps.map((step) => step()))),
    );
}
