import { readFileSync } from 'node:fs';
import { Duration, RemovalPolicy, type Stack } from 'aws-cdk-lib';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { AwsSolutionsChecks } from 'cdk-nag';
import { afterAll, describe, expect, test } from 'vitest';
import { Lakehouse } from '../../infra/index.ts';
import { addLakeStack } from '../../infra/stack.ts';
import { flat, removeAssemblies, synthesized, testApp, testStack } from './synth.ts';

afterAll(removeAssemblies);

const ADOPT = { lakeBucket: 'lake', landingBucket: 'landing', lockTable: 'Lock' };
const nagFindings = (stack: Stack) => new AwsSolutionsChecks().validateScope(stack).violations;

describe('with no settings', () => {
  const stack = addLakeStack(testApp());
  const { template, resources, properties, lambda } = synthesized(stack);

  test('the data outlives the stack, under logical ids that must never change', () => {
    const stateful = ['AWS::S3::Bucket', 'AWS::DynamoDB::Table'].flatMap((type) =>
      Object.entries(template.findResources(type)),
    );
    expect(
      stateful.map(([id, { DeletionPolicy, UpdateReplacePolicy }]) => [
        id,
        DeletionPolicy,
        UpdateReplacePolicy,
      ]),
    ).toMatchInlineSnapshot(`
      [
        [
          "SiltStorageLanding83D9D5B9",
          "Retain",
          "Retain",
        ],
        [
          "SiltStorageLake2268D0B7",
          "Retain",
          "Retain",
        ],
        [
          "SiltStorageLock0D3C3817",
          "Retain",
          "Retain",
        ],
      ]
    `);
  });

  test('buckets are private and encrypted, and landing keeps every version', () => {
    for (const bucket of properties('AWS::S3::Bucket')) {
      expect(Object.values(bucket.PublicAccessBlockConfiguration)).toEqual([true, true, true, true]);
      expect(bucket.BucketEncryption).toBeDefined();
    }
    expect(properties('AWS::S3::Bucket', 'Landing')[0].VersioningConfiguration).toEqual({
      Status: 'Enabled',
    });
  });

  test('only results, connections and unfinished uploads expire', () => {
    const abort = {
      Id: 'unfinished-uploads',
      Status: 'Enabled',
      AbortIncompleteMultipartUpload: { DaysAfterInitiation: 3 },
    };
    expect(properties('AWS::S3::Bucket').map((bucket) => bucket.LifecycleConfiguration.Rules)).toEqual([
      [abort],
      [
        abort,
        { Id: 'results', Status: 'Enabled', Prefix: 'results/', ExpirationInDays: 1 },
        { Id: 'connections', Status: 'Enabled', Prefix: 'connections/', ExpirationInDays: 1 },
      ],
    ]);
  });

  test('every bucket, queue, topic and table denies requests without TLS', () => {
    const policies = [
      ...['S3::Bucket', 'SQS::Queue', 'SNS::Topic'].flatMap((type) => properties(`AWS::${type}Policy`)),
      properties('AWS::DynamoDB::Table')[0].ResourcePolicy,
    ];
    expect(policies).toHaveLength(2 + 4 + 2 + 1);
    for (const { PolicyDocument } of policies) {
      expect(PolicyDocument.Statement).toContainEqual(
        expect.objectContaining({ Effect: 'Deny', Condition: { Bool: { 'aws:SecureTransport': 'false' } } }),
      );
    }
  });

  test("the lock table has Spark's layout", () => {
    expect(properties('AWS::DynamoDB::Table')[0]).toMatchObject({
      KeySchema: [
        { AttributeName: 'tablePath', KeyType: 'HASH' },
        { AttributeName: 'fileName', KeyType: 'RANGE' },
      ],
      TimeToLiveSpecification: { AttributeName: 'expireTime', Enabled: true },
      BillingMode: 'PAY_PER_REQUEST',
      DeletionProtectionEnabled: true,
    });
  });

  test.each(
    Object.entries({ ingest: 900, read: 29, write: 300, 'after-commit': 300, sweep: 900, maintain: 900 }),
  )('%s fits a new account, and knows its lake', (service, timeoutSeconds) => {
    const { Environment, MemorySize, ReservedConcurrentExecutions, ...rest } = lambda(service);
    expect(rest).toMatchObject({
      Architectures: ['arm64'],
      Runtime: 'nodejs24.x',
      Timeout: timeoutSeconds,
    });
    expect(rest.Layers.map(flat)).toEqual(['<SiltDuckDb>']);
    expect([MemorySize <= 3008, ReservedConcurrentExecutions]).toEqual([true, undefined]);
    expect(Environment.Variables).toMatchObject({
      SILT_STACK: 'Siltlake',
      SILT_LOCK_SCHEME: 's3',
      POWERTOOLS_SERVICE_NAME: service,
    });
  });

  test('a lone file is not kept waiting, and work handed back is not taken for a loop', () => {
    const [mapping] = properties('AWS::Lambda::EventSourceMapping', 'Ingest');
    expect(mapping).toMatchObject({
      BatchSize: 10,
      FunctionResponseTypes: ['ReportBatchItemFailures'],
      ScalingConfig: { MaximumConcurrency: 2 },
    });
    expect(mapping.MaximumBatchingWindowInSeconds).toBeUndefined();
    expect(lambda('ingest')).toMatchObject({ RecursiveLoop: 'Allow', EphemeralStorage: { Size: 10_240 } });
  });

  test.each([
    ['Ingest', 'ingest'],
    ['AfterCommit', 'after-commit'],
  ])('the %s queue outwaits its function, and its dead letters outlive it', (part, service) => {
    const [deadLetters, queue] = properties('AWS::SQS::Queue', part);
    expect(queue.VisibilityTimeout).toBeGreaterThan(lambda(service).Timeout);
    expect(queue.RedrivePolicy.maxReceiveCount).toBe(10);
    expect(deadLetters.MessageRetentionPeriod).toBeGreaterThan(queue.MessageRetentionPeriod);
  });

  test('a function whose commits set it off again is not taken for a loop', () => {
    expect(['after-commit', 'maintain'].map((service) => lambda(service).RecursiveLoop)).toEqual([
      'Allow',
      'Allow',
    ]);
  });

  test("all that runs by itself leaves two of a new account's ten functions to the API, and a throttle is an alarm", () => {
    const { States } = JSON.parse(flat(properties('AWS::StepFunctions::StateMachine')[0].DefinitionString));
    const tables = States['Each table'];
    const counts = [
      ...properties('AWS::Lambda::EventSourceMapping').map(
        ({ ScalingConfig }) => ScalingConfig.MaximumConcurrency,
      ),
      tables.MaxConcurrency * tables.ItemProcessor.States['Table tasks'].MaxConcurrency,
      properties('AWS::Events::Rule').filter(({ Targets }) => !flat(Targets[0].Arn).includes('Machine'))
        .length,
    ];
    expect(counts.reduce((sum, count) => sum + count)).toBe(8);
    expect(JSON.stringify(properties('AWS::CloudWatch::Alarm', 'Throttles'))).toContain(
      '"MetricName":"Throttles"',
    );
  });

  test('the storage waits for the guard, which can tell that no lockScheme was given', () => {
    expect(properties('Custom::SiltGuard')).toMatchObject([{ LockScheme: '', Adopt: '' }]);
    for (const { DependsOn } of [...resources('AWS::S3::Bucket'), ...resources('AWS::DynamoDB::Table')])
      expect(DependsOn).toContainEqual(expect.stringContaining('Guard'));
  });

  test('the API is throttled, logs its callers, and no log is kept for ever', () => {
    const [{ DefaultRouteSettings, AccessLogSettings }] = properties('AWS::ApiGatewayV2::Stage');
    expect(DefaultRouteSettings).toEqual({ ThrottlingRateLimit: 50, ThrottlingBurstLimit: 100 });
    expect(JSON.parse(AccessLogSettings.Format).caller).toBe('$context.identity.userArn');
    expect(properties('AWS::Logs::LogGroup').map((group) => group.RetentionInDays)).toEqual(
      Array(9).fill(90),
    );
  });

  test('each alarm may publish to the topic, and has its row in the manual', () => {
    const manual = readFileSync('docs/aws.md', 'utf8');
    for (const [id, alarm] of Object.entries(template.findResources('AWS::CloudWatch::Alarm'))) {
      expect(alarm.Properties.AlarmActions.map(flat)).toEqual(['<SiltAlerts>']);
      expect(manual).toContain(`| \`${id.slice('SiltWatch'.length, -8)}\` |`);
    }
    expect(properties('AWS::SNS::TopicPolicy')[0].PolicyDocument.Statement).toContainEqual(
      expect.objectContaining({ Effect: 'Allow', Principal: { Service: 'cloudwatch.amazonaws.com' } }),
    );
    expect(resources('AWS::CloudWatch::Dashboard')).toHaveLength(1);
  });

  test('it uses no service that runs a server, and no key', () => {
    const types = Object.values<any>(template.toJSON().Resources).map(({ Type }) => Type.split('::')[1]);
    expect([...new Set<string>(types)].toSorted().join(' ')).toBe(
      'ApiGatewayV2 Athena CloudWatch DynamoDB Events IAM Lambda Logs S3 S3BucketNotifications SNS SQS SiltGuard StepFunctions',
    );
  });

  test.each(['LandingBucket', 'LakeBucket', 'LockTable', 'LockScheme', 'StateMachine', 'ApiUrl'])(
    'one output names %s',
    (word) => {
      expect(Object.keys(template.findOutputs('*')).filter((key) => key.includes(word))).toHaveLength(1);
    },
  );

  test('cdk-nag finds nothing', () => expect(nagFindings(stack)).toEqual([]));
});

test('a stage is a stack of its own, with no name that could clash with another', () => {
  const stack = addLakeStack(testApp({ stage: 'dev', alarmEmail: 'a@example.com', memorySize: '2048' }));
  const { template, lambda, properties } = synthesized(stack);
  expect(lambda('read')).toMatchObject({
    MemorySize: 2048,
    Environment: { Variables: { SILT_STACK: 'Siltlake-dev', SILT_GLUE_PREFIX: 'siltlake_dev__' } },
  });
  expect(properties('AWS::SNS::Subscription')).toMatchObject([
    { Protocol: 'email', Endpoint: 'a@example.com', TopicArn: { Ref: expect.stringContaining('Alerts') } },
    { Protocol: 'email', Endpoint: 'a@example.com', TopicArn: { Ref: expect.stringContaining('Digests') } },
  ]);
  expect(JSON.stringify(template)).not.toMatch(
    /"((Bucket|Table|Queue|Topic|Function|Role|Layer|LogGroup|Alarm|Dashboard)Name":"|Export")/,
  );
  expect(() => addLakeStack(testApp({ stage: 'my_stage' }))).toThrow(/letters, digits and hyphens/);
});

test.each([
  [{ landingRetention: 30 }, [30, 1]],
  [{ landingVersionRetention: '7' }, [undefined, 7]],
])('with %j, the old versions of landing files expire too', (context, [files, versions]) => {
  const { properties } = synthesized(addLakeStack(testApp({ ...context, quarantineRetention: 14 })));
  const [landing, lake] = properties('AWS::S3::Bucket').map(({ LifecycleConfiguration }) =>
    Object.fromEntries(LifecycleConfiguration.Rules.map((rule: any) => [rule.Id, rule])),
  );
  expect(landing!.files?.ExpirationInDays).toBe(files);
  expect(landing!['old-versions']).toMatchObject({
    NoncurrentVersionExpiration: { NoncurrentDays: versions },
    ExpiredObjectDeleteMarker: true,
  });
  expect(lake!.quarantine).toMatchObject({ Prefix: 'quarantine/', ExpirationInDays: 14 });
});

test('every map of the state machine is capped and keeps no results, and every call is retried', () => {
  const { properties } = synthesized(addLakeStack(testApp({ jobConcurrency: 7 })));
  const definition = JSON.parse(flat(properties('AWS::StepFunctions::StateMachine')[0].DefinitionString));
  const statesOf = ({ States }: any): any[] =>
    Object.values<any>(States).flatMap((state) => [
      state,
      ...(state.ItemProcessor ? statesOf(state.ItemProcessor) : []),
    ]);
  // With no `job` in its input, the machine maintains every table.
  expect(properties('AWS::Events::Rule', 'Jobs')).toMatchObject([
    {
      ScheduleExpression: 'cron(43 1/6 * * ? *)',
      Targets: [{ Arn: { Ref: expect.stringContaining('Machine') }, Input: '{}' }],
    },
  ]);
  const ofType = (type: string) => statesOf(definition).filter(({ Type }) => Type === type);
  const maps = ofType('Map').map(
    (map) => `${map.ItemProcessor.ProcessorConfig.Mode} ${map.MaxConcurrency} ${map.ResultPath}`,
  );
  expect(maps.toSorted()).toEqual(['DISTRIBUTED 1 null', 'DISTRIBUTED 4 null', 'DISTRIBUTED 7 null']);
  for (const { Retry } of ofType('Task'))
    expect(Retry.at(-1)).toMatchObject({ ErrorEquals: ['States.ALL'], MaxAttempts: 3 });
});

test('a key encrypts all that holds data, and whatever touches that may use it', () => {
  const stack = testStack();
  const encryptionKey = new Key(stack, 'Key', { enableKeyRotation: true });
  new Lakehouse(stack, 'Silt', { encryptionKey });
  const { properties, permissionsOf, lambda } = synthesized(stack);
  const keys = [
    ...properties('AWS::S3::Bucket').map(
      (bucket) =>
        bucket.BucketEncryption.ServerSideEncryptionConfiguration[0].ServerSideEncryptionByDefault
          .KMSMasterKeyID,
    ),
    ...['AWS::SQS::Queue', 'AWS::SNS::Topic']
      .flatMap((type) => properties(type))
      .map((each) => each.KmsMasterKeyId),
    properties('AWS::DynamoDB::Table')[0].SSESpecification.KMSMasterKeyId,
  ];
  expect(keys.map(flat)).toEqual(Array(9).fill('<Key>'));
  for (const service of ['ingest', 'read', 'write', 'after-commit', 'sweep', 'maintain']) {
    expect(permissionsOf(flat(lambda(service).Role))['<Key>']).toEqual([
      'kms:Decrypt',
      'kms:GenerateDataKey',
    ]);
  }
  const policy = JSON.stringify(properties('AWS::KMS::Key'));
  for (const service of ['s3', 'cloudwatch']) expect(policy).toContain(`${service}.amazonaws.com`);
  expect(nagFindings(stack)).toEqual([]);
});

test('a lake for trials goes with its stack, and S3 access logs go where they are told', () => {
  const stack = testStack();
  const accessLogsBucket = new Bucket(stack, 'Audit');
  new Lakehouse(stack, 'Silt', { removalPolicy: RemovalPolicy.DESTROY, accessLogsBucket });
  const { template, properties } = synthesized(stack);
  const kept = Object.entries<any>(template.toJSON().Resources).filter(
    ([, each]) => each.DeletionPolicy === 'Retain',
  );
  expect(kept.map(([id]) => id.slice(0, -8))).toEqual(['Audit']);
  expect(properties('AWS::DynamoDB::Table')[0].DeletionProtectionEnabled).toBe(false);
  expect(
    properties('AWS::S3::Bucket', 'Silt').map((bucket) => bucket.LoggingConfiguration.LogFilePrefix),
  ).toEqual(['landing/', 'lake/']);
});

test.each<[any, string]>([
  [{ alarmEmail: 'a@example.com, b@example.com' }, 'alarmEmail must be one email address'],
  [{ memorySize: 128 }, 'memorySize must be a whole number from 1024 to 10240, not 128'],
  [{ ingestConcurrency: 1 }, 'ingestConcurrency must be a whole number from 2'],
  [{ apiRateLimit: 0, apiBurstLimit: 1.5 }, 'not 0. apiBurstLimit must be'],
  [{ landingRetention: Duration.hours(36) }, 'landingRetention must be a Duration of one or more whole days'],
  [{ quarantineRetention: 30 }, 'quarantineRetention must be a Duration'],
  [{ lockScheme: 's3n' }, "lockScheme must be 's3' or 's3a'"],
  [{ adopt: 'lake,landing', lockScheme: 's3' }, 'adopt must be the plain names'],
  [{ adopt: ADOPT }, 'adopt needs the lockScheme'],
  [{ adopt: ADOPT, lockScheme: 's3', removalPolicy: RemovalPolicy.DESTROY }, 'does not go with DESTROY'],
  [{ logRetention: 2 }, 'logRetention must be one of RetentionDays'],
  [{ removalPolicy: RemovalPolicy.SNAPSHOT }, 'removalPolicy must be'],
  [{ encryptionKey: 'alias/mine' }, 'encryptionKey must be a KMS key'],
  [{ alarmMail: 'a@example.com' }, 'There is no prop alarmMail'],
])('%j is refused', (props, message) => {
  expect(() => new Lakehouse(testStack(), 'Silt', props)).toThrow(message);
});

test('an adopted lake has plain names on all that was retained, so that CloudFormation can import it', () => {
  const { properties } = synthesized(
    addLakeStack(testApp({ adopt: 'lake,landing,Lock', lockScheme: 's3a' })),
  );
  expect([
    properties('AWS::S3::Bucket').map(({ BucketName }) => BucketName),
    properties('AWS::S3::BucketPolicy').map((policy) => policy.Bucket),
    properties('AWS::DynamoDB::Table')[0].TableName,
  ]).toEqual([['landing', 'lake'], ['landing', 'lake'], 'Lock']);
  expect(properties('Custom::SiltGuard')).toMatchObject([{ LockScheme: 's3a', Adopt: 'lake,landing,Lock' }]);
});

test('a second lake in one stack is refused', () => {
  const stack = testStack();
  new Lakehouse(stack, 'One');
  expect(() => new Lakehouse(stack, 'Two')).toThrow('already holds the lake Test/One');
});

test('sharing opens only its own routes, to a function that can change no table', () => {
  const stack = testStack();
  const lake = new Lakehouse(stack, 'Silt', { sharing: true });
  lake.allowLocation(Bucket.fromBucketName(stack, 'Theirs', 'theirs'), { writable: true });
  const { properties, permissionsOf, lambda, template } = synthesized(stack);
  expect(permissionsOf(flat(lambda('sharing').Role))).toEqual({
    '<ApiSharingLogs>': ['logs:CreateLogStream', 'logs:PutLogEvents'],
    '<Lake>': ['s3:ListBucket'],
    '<Lake>/tables/*': ['s3:GetObject'],
    '<Lake>/audit/*': ['s3:PutObject'],
    '<Lake>/results/copies/*': ['s3:AbortMultipartUpload', 's3:DeleteObject', 's3:GetObject', 's3:PutObject'],
    'arn:<AWS::Partition>:s3:::theirs': ['s3:ListBucket'],
    'arn:<AWS::Partition>:s3:::theirs/*': ['s3:GetObject'],
  });
  const integrations = template.findResources('AWS::ApiGatewayV2::Integration');
  const open = properties('AWS::ApiGatewayV2::Route')
    .filter(({ AuthorizationType }) => AuthorizationType !== 'AWS_IAM')
    .map(({ RouteKey, Target }) => [
      RouteKey,
      flat(integrations[Target['Fn::Join'][1][1].Ref]!.Properties.IntegrationUri),
    ]);
  expect(open).toEqual(
    ['GET', 'HEAD', 'POST'].map((method) => [`${method} /delta-sharing/{proxy+}`, '<SiltApiSharing>']),
  );
  expect(flat(lambda('write').Environment.Variables.SILT_SHARING_URL)).toBe('<SiltApiHttp>/delta-sharing');
  expect(nagFindings(stack)).toEqual([]);
});
