import { Duration } from 'aws-cdk-lib';
import {
  Alarm,
  AlarmStatusWidget,
  ComparisonOperator,
  Dashboard,
  GraphWidget,
  type IMetric,
  LogQueryWidget,
  MathExpression,
  type Metric,
  TreatMissingData,
} from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import type { AfterCommit } from './functions/after-commit.ts';
import type { Api } from './functions/api.ts';
import type { Ingest } from './functions/ingest.ts';
import type { Jobs } from './functions/jobs.ts';
import type { LakeFunction } from './functions/lake-function.ts';
import { WATCH_INTERVAL } from './functions/watcher.ts';

interface Parts {
  readonly ingest: Ingest;
  readonly api: Api;
  readonly watch: LakeFunction;
  readonly jobs: Jobs;
  readonly afterCommit: AfterCommit;
}

interface Watch {
  readonly metrics: Metric[];
  /** The least sum of the metrics, over their period, that sets the alarm off. */
  readonly threshold?: number;
  readonly description: string;
}

const QUEUE_AGE_LIMIT = Duration.minutes(30);
/** Two looks long, so that no period falls between them and clears the alarm. */
const WATCH_PERIOD = WATCH_INTERVAL.plus(WATCH_INTERVAL);

/** The alarms by name. docs/aws.md has a row for each. */
function watches({ ingest, api, afterCommit, watch, jobs }: Parts): Record<string, Watch> {
  return {
    RejectedFiles: {
      metrics: [ingest.load.metric('FilesRejected')],
      description: 'A file was rejected. `silt loads --status rejected` says why and what mends it.',
    },
    LateFeeds: {
      metrics: [watch.metric('LateFeeds').with({ period: WATCH_PERIOD })],
      description:
        'A table has had no file for longer than its silt.ingest.expectEvery. `silt status` names it.',
    },
    StaleCatalog: {
      metrics: [watch.metric('StaleCatalog').with({ period: WATCH_PERIOD })],
      description: "A table's Glue entry or manifests cannot be updated. The watch function's log says why.",
    },
    IngestDeadLetters: {
      metrics: [ingest.events.deadLetters.metricApproximateNumberOfMessagesVisible()],
      description: "A load failed ten times. Read the ingest function's log, then run `silt retry`.",
    },
    IngestQueueAge: {
      metrics: [ingest.events.queue.metricApproximateAgeOfOldestMessage()],
      threshold: QUEUE_AGE_LIMIT.toSeconds(),
      description: 'A landed file has waited for half an hour. Loads are failing, throttled or too few.',
    },
    AfterCommitDeadLetters: {
      metrics: [afterCommit.events.deadLetters.metricApproximateNumberOfMessagesVisible()],
      description: "A checkpoint failed ten times. Read the after-commit function's log. No data is lost.",
    },
    FailedRefreshes: {
      metrics: [afterCommit.follow.metric('RefreshesFailed')],
      description:
        'A streaming table or materialized view could not follow its sources. `silt status` says why.',
    },
    FailedTests: {
      metrics: [afterCommit.follow, jobs.maintain, api.write].map((tester) => tester.metric('TestsFailed')),
      description: 'A data test found rows, or could not run. `silt status` shows them.',
    },
    FailedJobs: {
      metrics: [
        jobs.maintain.metric('JobsFailed'),
        jobs.stateMachine.metricFailed(),
        watch.metric('TimersFailed'),
      ],
      description: "A job, a schedule or one table's maintenance failed. `silt status` says why.",
    },
    FunctionErrors: {
      metrics: [ingest.load, ingest.sweep, watch, afterCommit.follow, jobs.maintain].map(({ lambda }) =>
        lambda.metricErrors(),
      ),
      description:
        'The ingest, sweep, watch, after-commit or maintain function crashed or ran out of time or memory.',
    },
    // Each metric is billed. The API's throttles are 5xx answers, and Lambda repeats a scheduled call for hours.
    Throttles: {
      metrics: [ingest.load, afterCommit.follow, jobs.maintain].map(({ lambda }) => lambda.metricThrottles()),
      description: "Lambda refused to run a function. Raise the account's quota of concurrent executions.",
    },
    ApiErrors: {
      metrics: [api.httpApi.metricServerError({ statistic: 'Sum' })],
      description: 'The API answered with a 5xx status. Its access log names the request.',
    },
    UnlockedWriter: {
      metrics: [ingest.load, api.write, jobs.maintain, afterCommit.follow].map((writer) =>
        writer.metric('UnlockedWriter'),
      ),
      description: 'A writer that takes no lock committed to a table. Beside Spark, that can lose commits.',
    },
  };
}

function sumOf(metrics: Metric[]): IMetric {
  const [only] = metrics;
  if (only && metrics.length === 1) return only;
  const usingMetrics = Object.fromEntries(metrics.map((metric, index) => [`m${index}`, metric]));
  return new MathExpression({ expression: `SUM([${Object.keys(usingMetrics).join(', ')}])`, usingMetrics });
}

function graphs({ ingest, api, afterCommit }: Parts, functions: LakeFunction[]): Record<string, IMetric[]> {
  const queues = Object.entries({ ingest: ingest.events, 'after-commit': afterCommit.events });
  return {
    Files: [
      ...['FilesCommitted', 'FilesRejected', 'LoadFaults'].map((name) => ingest.load.metric(name)),
      ingest.sweep.metric('FilesFound'),
    ],
    Rows: [ingest.load.metric('RowsLoaded')],
    Checkpoints: [afterCommit.follow.metric('Checkpoints')],
    'Oldest message (s)': queues.map(([label, { queue }]) =>
      queue.metricApproximateAgeOfOldestMessage({ label }),
    ),
    'Dead letters': queues.map(([label, { deadLetters }]) =>
      deadLetters.metricApproximateNumberOfMessagesVisible({ label }),
    ),
    Requests: [
      api.httpApi.metricCount({ label: 'all', statistic: 'Sum' }),
      api.httpApi.metricClientError({ label: '4xx', statistic: 'Sum' }),
      api.httpApi.metricServerError({ label: '5xx', statistic: 'Sum' }),
      ...api.servers.map((server) => server.metric('ServerErrors')),
    ],
    'Run time, p95 (ms)': functions.map(({ lambda, service }) =>
      lambda.metricDuration({ label: service, statistic: 'p95' }),
    ),
    Crashes: functions.map(({ lambda, service }) => lambda.metricErrors({ label: service })),
    Throttles: functions.map(({ lambda, service }) => lambda.metricThrottles({ label: service })),
  };
}

export function alarmOn(
  scope: Construct,
  name: string,
  alertTopic: ITopic,
  { metrics, threshold = 1, description }: Watch,
): Alarm {
  const alarm = new Alarm(scope, name, {
    alarmDescription: description,
    metric: sumOf(metrics),
    threshold,
    comparisonOperator: ComparisonOperator.GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
    evaluationPeriods: 1,
    treatMissingData: TreatMissingData.NOT_BREACHING,
  });
  alarm.addAlarmAction(new SnsAction(alertTopic));
  return alarm;
}

/** One alarm serves all of a lake's Kafka streams. */
export function alarmOnStalledKafka(scope: Construct, watch: LakeFunction, alertTopic: ITopic): void {
  alarmOn(scope, 'KafkaStalled', alertTopic, {
    metrics: [watch.metric('StalledStreams').with({ period: WATCH_PERIOD })],
    description: "Lambda cannot read a Kafka topic. The watch function's log names it, with Lambda's reason.",
  });
}

export class Monitoring extends Construct {
  readonly dashboard: Dashboard;

  constructor(scope: Construct, id: string, parts: Parts, alertTopic: ITopic) {
    super(scope, id);
    const alarms = Object.entries(watches(parts)).map(([name, watch]) =>
      alarmOn(this, name, alertTopic, watch),
    );

    const { ingest, api, afterCommit, jobs } = parts;
    const functions = [
      ingest.load,
      ingest.sweep,
      ...api.servers,
      parts.watch,
      afterCommit.follow,
      jobs.maintain,
    ];
    this.dashboard = new Dashboard(this, 'Dashboard', {
      widgets: [
        [new AlarmStatusWidget({ title: 'Alarms', alarms, width: 24 })],
        Object.entries(graphs(parts, functions)).map(
          ([title, left]) => new GraphWidget({ title, left, width: 8 }),
        ),
        [
          new LogQueryWidget({
            title: 'Warnings and errors',
            logGroupNames: functions.map(({ logGroup }) => logGroup.logGroupName),
            queryLines: [
              'fields @timestamp, service, message, error.message',
              'filter level in ["WARN", "ERROR"]',
              'sort @timestamp desc',
              'limit 100',
            ],
            width: 24,
          }),
        ],
      ],
    });
  }
}
