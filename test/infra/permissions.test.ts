import { Stack } from 'aws-cdk-lib';
import { AccountPrincipal, AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { afterAll, describe, expect, test } from 'vitest';
import { Lakehouse } from '../../infra/index.ts';
import { flat, removeAssemblies, synthesized, testApp, testStack } from './synth.ts';

afterAll(removeAssemblies);

const SERVICES = ['ingest', 'read', 'write', 'after-commit', 'sweep', 'maintain', 'watch', 'guard'];
const LOG = ['logs:CreateLogStream', 'logs:PutLogEvents'];
const PUT = ['s3:AbortMultipartUpload', 's3:PutObject'];
const GET_AND_PUT = ['s3:AbortMultipartUpload', 's3:GetObject', 's3:PutObject'];
const CHANGE = ['s3:AbortMultipartUpload', 's3:DeleteObject', 's3:GetObject', 's3:PutObject'];
const CONSUME = [
  'sqs:ChangeMessageVisibility',
  'sqs:DeleteMessage',
  'sqs:GetQueueAttributes',
  'sqs:GetQueueUrl',
  'sqs:ReceiveMessage',
];
const AUDIT = { '<Lake>/audit/*': ['s3:GetObject', 's3:PutObject'] };
const READ_TABLES = { '<Lake>': ['s3:ListBucket'], '<Lake>/tables/*': ['s3:GetObject'] };
const COMMIT = {
  ...READ_TABLES,
  '<Lake>/tables/*': CHANGE,
  '<Lock>': ['dynamodb:PutItem', 'dynamodb:Query'],
};

const LOAD = {
  ...COMMIT,
  '<Lake>/quarantine/*': CHANGE,
  '<Landing>': ['s3:ListBucket', 's3:ListBucketVersions'],
  '<Landing>/*': ['s3:GetObject', 's3:GetObjectVersion'],
};
const START_JOBS = { '<JobsMachine>': ['states:StartExecution'] };

const MANIFESTS = {
  '<Lake>/tables/*/_symlink_format_manifest/*': CHANGE,
  '<Lake>/tables/*/_iceberg/*': CHANGE,
};
const arnOf = (service: string, resource: string) =>
  `arn:<AWS::Partition>:${service}:<AWS::Region>:<AWS::AccountId>:${resource}`;
const inGlue = (actions: string) =>
  Object.fromEntries(
    ['catalog', 'database/test__*', 'table/test__*/*'].map((resource) => [
      arnOf('glue', resource),
      actions.split(' ').map((action) => `glue:${action}`),
    ]),
  );
const REGISTER = inGlue('CreateDatabase CreateTable DeleteTable GetDatabases GetTable GetTables UpdateTable');

const newRole = (stack: Stack, id: string) => new Role(stack, id, { assumedBy: new AccountRootPrincipal() });

const stack = testStack();
const lake = new Lakehouse(stack, 'Silt');
lake.grantRead(newRole(stack, 'Reader'));
lake.grantAthena(newRole(stack, 'Dashboards'));
lake.grantWrite(newRole(stack, 'Writer'));
lake.grantCall(newRole(stack, 'Caller'));
lake.grantCommit(newRole(stack, 'Spark'));
lake.grantDrop(newRole(stack, 'Anywhere'));
lake.grantDrop(new AccountPrincipal('111122223333'), 'invoices/');
lake.grantDrop(newRole(stack, 'Supplier'), 'orders');
const { properties, permissionsOf, lambda } = synthesized(stack);

const ATHENA = {
  '<Lake>': ['s3:GetBucketLocation', 's3:ListBucket', 's3:ListBucketMultipartUploads'],
  '<Lake>/results/athena/*': [...GET_AND_PUT, 's3:ListMultipartUploadParts'].toSorted(),
  ...inGlue('GetDatabase GetDatabases GetPartition GetPartitions GetTable GetTables'),
  [arnOf('athena', 'workgroup/Test')]: [
    'GetQueryExecution',
    'GetQueryResults',
    'StartQueryExecution',
    'StopQueryExecution',
  ].map((action) => `athena:${action}`),
  [arnOf('athena', 'datacatalog/AwsDataCatalog')]: ['athena:GetDataCatalog'],
};

describe("each function's role allows exactly what it needs", () => {
  test.each(
    Object.entries({
      read: {
        '<ApiReadLogs>': LOG,
        '<Lake>/tables/.silt/jobs/records/q*': ['s3:PutObject'],
        ...START_JOBS,
        ...READ_TABLES,
        ...ATHENA,
        '<Lake>/results/*': GET_AND_PUT,
        '<Lake>/results/copies/*': CHANGE,
        ...AUDIT,
        '<Lake>/connections/*': CHANGE,
      },
      write: {
        '<ApiWriteLogs>': LOG,
        ...COMMIT,
        ...ATHENA,
        '<Lake>/results/*': CHANGE,
        ...AUDIT,
        '<Lake>/connections/*': CHANGE,
        '<Lake>/quarantine/*': CHANGE,
        '<Landing>': ['s3:ListBucket', 's3:ListBucketVersions'],
        '<Landing>/*': ['s3:GetObject', 's3:GetObjectVersion', 's3:PutObject'],
        ...START_JOBS,
      },
      maintain: {
        '<JobsMaintainLogs>': LOG,
        ...AUDIT,
        ...LOAD,
        ...START_JOBS,
        ...ATHENA,
        '<Lake>/results/*': ['s3:DeleteObject'],
      },
      ingest: {
        '<IngestLoadLogs>': LOG,
        '<Lake>/audit/*': ['s3:PutObject'],
        ...LOAD,
        ...START_JOBS,
        '<IngestEventsQueue>': [...CONSUME, 'sqs:SendMessage'],
        '<Digests>': ['sns:Publish'],
      },
      'after-commit': {
        '<AfterCommitFollowLogs>': LOG,
        ...AUDIT,
        ...COMMIT,
        ...START_JOBS,
        '<AfterCommitEventsQueue>': CONSUME,
        ...REGISTER,
      },
      watch: {
        '<WatcherLookLogs>': LOG,
        '<Lake>/audit/*': CHANGE,
        ...READ_TABLES,
        ...MANIFESTS,
        '<Lake>/tables/.silt/digest': ['s3:GetObject', 's3:PutObject'],
        ...START_JOBS,
        ...REGISTER,
        '<Digests>': ['sns:Publish'],
      },
      guard: { '<GuardCheckLogs>': LOG, '<AWS::StackId>': ['cloudformation:DescribeStacks'] },
      sweep: {
        '<IngestSweepLogs>': LOG,
        ...READ_TABLES,
        '<Landing>': ['s3:ListBucket', 's3:ListBucketVersions'],
        '<IngestEventsQueue>': ['sqs:SendMessage'],
      },
    }),
  )('%s', (service, expected) => {
    expect(permissionsOf(flat(lambda(service).Role))).toEqual(expected);
  });

  test('no role is shared, or has a managed or inline policy besides', () => {
    expect(new Set(SERVICES.map((service) => flat(lambda(service).Role))).size).toBe(SERVICES.length);
    expect(properties('AWS::IAM::Role', 'Silt').map(Object.keys)).toEqual(
      [...SERVICES, 'the state machine', 'its timer'].map(() => ['AssumeRolePolicyDocument']),
    );
  });
});

test("the state machine may follow and stop its maps' child executions", () => {
  const [{ PolicyDocument, Roles }] = properties('AWS::IAM::Policy', 'ChildExecutions');
  const [{ Action, Resource }] = PolicyDocument.Statement;
  expect([flat(Roles[0]), Action, flat(Resource)]).toEqual([
    '<SiltJobsMachineRole>',
    ['states:DescribeExecution', 'states:StopExecution'],
    arnOf('states', 'execution:<SiltJobsMachine>/*'),
  ]);
});

test('every route needs IAM, and only the writing routes reach the function that can write', () => {
  const { template } = synthesized(stack);
  const integrations = Object.entries(template.findResources('AWS::ApiGatewayV2::Integration'));
  const routes = properties('AWS::ApiGatewayV2::Route').map(({ RouteKey, AuthorizationType, Target }) => {
    const [, { Properties }] = integrations.find(([id]) => JSON.stringify(Target).includes(id))!;
    return [RouteKey, AuthorizationType, flat(Properties.IntegrationUri), Properties.PayloadFormatVersion];
  });
  expect(routes).toEqual([
    ['GET /{proxy+}', 'AWS_IAM', '<SiltApiRead>', '2.0'],
    ['POST /v1/query', 'AWS_IAM', '<SiltApiRead>', '2.0'],
    ['POST /v1/connections', 'AWS_IAM', '<SiltApiRead>', '2.0'],
    ['POST /v1/connections/{id}/cancel', 'AWS_IAM', '<SiltApiRead>', '2.0'],
    ['POST /v1/definitions/plan', 'AWS_IAM', '<SiltApiRead>', '2.0'],
    ['POST /v1/tables/{table}/dataset', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/tables/{table}/rows', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/tables/{table}/unload', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/tables/{table}/uploads', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/tables/{table}/retry', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/tables/{table}/dry-run', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/jobs/{id}/cancel', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/jobs/{id}/dismiss', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/connections/{id}/close', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/sql', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
    ['POST /v1/definitions/apply', 'AWS_IAM', '<SiltApiWrite>', '2.0'],
  ]);
});

describe('grants', () => {
  const INVOKE = ['execute-api:Invoke'];
  const READ = {
    ...READ_TABLES,
    '<Lake>/audit/*': ['s3:GetObject'],
    '<Lake>/results/callers/${aws:userid}/*': CHANGE,
    'api:GET/*': INVOKE,
    'api:POST/v1/query': INVOKE,
    'api:POST/v1/definitions/plan': INVOKE,
    'api:POST/v1/connections': INVOKE,
    'api:POST/v1/connections/*/cancel': INVOKE,
    'api:POST/v1/jobs/q*/cancel': INVOKE,
    '<IngestEventsDeadLetters>': ['sqs:GetQueueAttributes'],
    '<AfterCommitEventsDeadLetters>': ['sqs:GetQueueAttributes'],
    '<AWS::StackId>': ['cloudformation:DescribeStacks'],
  };
  const WRITE = {
    ...READ,
    'api:POST/v1/sql': INVOKE,
    'api:POST/v1/definitions/apply': INVOKE,
    'api:POST/v1/connections/*/close': INVOKE,
    'api:POST/v1/jobs/*/cancel': INVOKE,
    'api:POST/v1/jobs/*/dismiss': INVOKE,
    'api:POST/v1/tables/*/dry-run': INVOKE,
    'api:POST/v1/tables/*/retry': INVOKE,
    'api:POST/v1/tables/*/dataset': INVOKE,
    'api:POST/v1/tables/*/rows': INVOKE,
    'api:POST/v1/tables/*/unload': INVOKE,
    'api:POST/v1/tables/*/uploads': INVOKE,
  };

  test('a reader can write only copies of its own', () => expect(permissionsOf('<Reader>')).toEqual(READ));

  test('a writer changes tables only through the API', () =>
    expect(permissionsOf('<Writer>')).toEqual(WRITE));

  test("a caller reaches every route of the users' stage, and nothing else", () => {
    const routes = Object.keys(WRITE).filter(
      (resource) => resource.startsWith('api:') && !resource.includes('/q*/'),
    );
    const granted = Object.entries(permissionsOf('<Caller>'));
    expect(
      Object.fromEntries(granted.map(([resource, actions]) => [resource.split('/users/')[1], actions])),
    ).toEqual(Object.fromEntries(routes.map((route) => [route.slice('api:'.length), INVOKE])));
    expect(properties('AWS::ApiGatewayV2::Stage').map(({ StageName }) => StageName)).toEqual([
      '$default',
      'users',
    ]);
  });

  test('a committer has the files and the lock table', () => {
    expect(permissionsOf('<Spark>')).toMatchObject({
      ...WRITE,
      ...AUDIT,
      '<Lake>/tables/*': CHANGE,
      '<IngestEventsDeadLetters>': CONSUME.filter((action) => action !== 'sqs:GetQueueUrl'),
      '<AfterCommitEventsDeadLetters>': expect.arrayContaining(['sqs:ReceiveMessage']),
      '<Lock>': ['dynamodb:DescribeTable', 'dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:Query'],
    });
  });

  test("Athena's user reads this lake's databases in its workgroup, and writes only results", () => {
    expect(permissionsOf('<Dashboards>')).toEqual({
      '<Lake>': ['s3:GetBucketLocation', 's3:ListBucket', 's3:ListBucketMultipartUploads'],
      '<Lake>/tables/*': ['s3:GetObject'],
      '<Lake>/results/athena/*': expect.arrayContaining(GET_AND_PUT),
      ...inGlue('GetDatabase GetDatabases GetPartition GetPartitions GetTable GetTables'),
      [arnOf('athena', 'workgroup/Test')]: expect.arrayContaining(['athena:StartQueryExecution']),
      [arnOf('athena', 'datacatalog/AwsDataCatalog')]: expect.arrayContaining(['athena:ListDatabases']),
      '*': ['athena:ListDataCatalogs', 'athena:ListWorkGroups'],
    });
    const { ResultConfiguration } = properties('AWS::Athena::WorkGroup')[0].WorkGroupConfiguration;
    expect(flat(ResultConfiguration.OutputLocation)).toBe('s3://<SiltStorageLake>/results/athena/');
  });

  test('a dropper can only upload, and only into the whole folder named', () => {
    expect(permissionsOf('<Supplier>')).toEqual({ '<Landing>/orders/*': PUT });
    expect(permissionsOf('<Anywhere>')).toEqual({ '<Landing>/*': PUT });
  });

  test("another account can drop files, by the bucket's policy, and is refused the rest", () => {
    const { Statement } = properties('AWS::S3::BucketPolicy', 'Landing')[0].PolicyDocument;
    const { Principal, Resource } = Statement.find(({ Effect }: any) => Effect === 'Allow');
    expect([flat(Principal.AWS), flat(Resource)]).toEqual([
      'arn:<AWS::Partition>:iam::111122223333:root',
      '<SiltStorageLanding>/invoices/*',
    ]);
    expect(() => lake.grantRead(new AccountPrincipal('111122223333'))).toThrow(/could not be added/);
  });

  test.each(['/orders/', 'orders/*', 'order?/'])('the prefix %s is refused', (prefix) => {
    expect(() => lake.grantDrop(new AccountRootPrincipal(), prefix)).toThrow(/takes a folder/);
  });

  test("a role in another stack can be granted, with the lake's key, and no cycle arises", () => {
    const app = testApp();
    const [home, other] = [new Stack(app, 'Home'), new Stack(app, 'Other')];
    const encrypted = new Lakehouse(home, 'Silt', { encryptionKey: new Key(home, 'Key') });
    encrypted.grantCommit(newRole(other, 'Spark'));
    expect(JSON.stringify(synthesized(other).properties('AWS::IAM::Policy'))).toContain(
      'kms:GenerateDataKey',
    );
  });
});

test('another bucket is opened by folder, and for writing only if asked', () => {
  const home = testStack();
  const open = new Lakehouse(home, 'Silt');
  open.allowLocation(Bucket.fromBucketName(home, 'Theirs', 'theirs'), { prefix: 'gold' });
  open.allowLocation(Bucket.fromBucketName(home, 'Ours', 'ours'), { writable: true });
  const synth = synthesized(home);
  const allowed = (service: string, objects: string) =>
    Object.entries(synth.permissionsOf(flat(synth.lambda(service).Role).replace('.Arn', ''))).find(([arn]) =>
      arn.endsWith(objects),
    )?.[1];
  expect([
    allowed('write', ':theirs/gold/*'),
    allowed('write', ':ours/*'),
    allowed('read', ':ours/*'),
  ]).toEqual([['s3:GetObject'], CHANGE, ['s3:GetObject']]);
});
