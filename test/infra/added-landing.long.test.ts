import { Stack } from 'aws-cdk-lib';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { AwsSolutionsChecks } from 'cdk-nag';
import { afterAll, describe, expect, test } from 'vitest';
import { Lakehouse, type LandingProps } from '../../infra/index.ts';
import { flat, removeAssemblies, synthesized, testApp, testStack } from './synth.ts';

afterAll(removeAssemblies);

const HOME = { account: '111111111111', region: 'us-east-1' };
const KEY = 'arn:aws:kms:us-east-1:222222222222:key/1';
const abroad = (stack: Stack) =>
  Bucket.fromBucketAttributes(stack, 'Audit', {
    bucketArn: 'arn:aws:s3:::audit',
    account: '222222222222',
    encryptionKey: Key.fromKeyArn(stack, 'Key', KEY),
  });

describe('a lake with two added buckets', () => {
  const stack = new Stack(testApp(), 'Test', { env: HOME });
  const lake = new Lakehouse(stack, 'Silt');
  const role = (id: string) => new Role(stack, id, { assumedBy: new AccountRootPrincipal() });
  const logs = Bucket.fromBucketArn(stack, 'Logs', 'arn:aws:s3:::logs');
  lake.addLanding(logs, { prefix: 'web', table: 'raw.Web' });
  lake.addLanding(abroad(stack), { table: 'trail' });
  const violations = new AwsSolutionsChecks().validateScope(stack).violations;
  lake.grantCommit(role('Operator'));
  lake.grantWrite(role('Writer'));
  const { template, properties, permissionsOf, lambda } = synthesized(stack);
  const outside = (name: string) =>
    Object.fromEntries(Object.entries(permissionsOf(name)).filter(([arn]) => /^arn:aws:(s3|kms)/.test(arn)));

  const GET = ['s3:GetObject', 's3:GetObjectVersion'];
  const onBuckets = (actions: string[]) => ({ 'arn:aws:s3:::logs': actions, 'arn:aws:s3:::audit': actions });
  const OBJECTS = { 'arn:aws:s3:::logs/web/*': GET, 'arn:aws:s3:::audit/*': GET, [KEY]: ['kms:Decrypt'] };
  const LOAD = { ...OBJECTS, ...onBuckets(['s3:ListBucket', 's3:ListBucketVersions']) };

  test.each([
    ['ingest', LOAD],
    ['maintain', LOAD],
    ['write', LOAD],
    ['sweep', onBuckets(['s3:ListBucketVersions'])],
    ['read', {}],
    ['after-commit', {}],
    ['watch', {}],
  ])('the %s function may read or list there only as it does in landing', (service, expected) => {
    const { Role: own, Environment } = lambda(service);
    expect(outside(flat(own))).toEqual(expected);
    expect(JSON.parse(Environment.Variables.SILT_ADDED_LANDINGS ?? '[]')).toEqual(
      Object.keys(expected).length === 0
        ? []
        : [
            { bucket: 'logs', prefix: 'web/', table: 'raw.web' },
            { bucket: 'audit', prefix: '', table: 'trail' },
          ],
    );
  });

  test('of the grants to others, only grantCommit reaches them', () => {
    expect([outside('<Operator>'), outside('<Writer>')]).toEqual([LOAD, {}]);
  });

  test('the sweep may list the added folder alone, and cdk-nag finds nothing', () => {
    const [{ PolicyDocument }] = properties('AWS::IAM::Policy', 'IngestSweep');
    expect(
      PolicyDocument.Statement.filter(({ Resource }: any) => Resource === 'arn:aws:s3:::logs'),
    ).toMatchObject([{ Condition: { StringLike: { 's3:prefix': 'web/*' } } }]);
    expect(violations).toEqual([]);
  });

  test('the bucket of this account gets a notification beside its others, and both may send events', () => {
    const notifications = properties('Custom::S3BucketNotifications').filter(
      ({ BucketName }) => typeof BucketName === 'string',
    );
    expect(notifications).toMatchObject([{ BucketName: 'logs', Managed: false }]);
    expect(notifications[0].NotificationConfiguration.QueueConfigurations).toMatchObject([
      { Filter: { Key: { FilterRules: [{ Name: 'prefix', Value: 'web/' }] } } },
    ]);
    const [{ PolicyDocument }] = properties('AWS::SQS::QueuePolicy', 'IngestEventsQueue');
    expect(
      PolicyDocument.Statement.filter(({ Effect }: any) => Effect === 'Allow').map(({ Condition }: any) =>
        flat(Condition.ArnEquals['aws:SourceArn']),
      ),
    ).toEqual(['<SiltStorageLanding>', 'arn:aws:s3:::logs', 'arn:aws:s3:::audit']);
    expect(
      Object.keys(template.findOutputs('*')).filter((key) => /AddedFolder|IngestQueueArn/.test(key)),
    ).toHaveLength(3);
  });

  test('each is swept by itself, every hour where no event is to be expected', () => {
    expect(
      properties('AWS::Events::Rule', 'Added').map((rule) => [
        rule.ScheduleExpression,
        rule.Targets[0].Input,
      ]),
    ).toEqual([
      ['cron(17 3 * * ? *)', '{"folder":"raw.web/logs/web/"}'],
      ['cron(47 * * * ? *)', '{"folder":"trail/audit/"}'],
    ]);
  });
});

test('a bucket of another stack of the app makes no cycle', () => {
  const app = testApp();
  const bucket = new Bucket(new Stack(app, 'Logs'), 'Logs');
  const stack = new Stack(app, 'Lake');
  new Lakehouse(stack, 'Silt').addLanding(bucket, { table: 'logs' });
  expect(synthesized(stack).properties('Custom::S3BucketNotifications', 'Added')).toHaveLength(1);
});

test.each<[Partial<LandingProps>, RegExp]>([
  [{}, /needs a table's name/],
  [{ table: 'a.b.c' }, /cannot load into 'a.b.c'/],
  [{ table: '_hidden' }, /cannot load into '_hidden'/],
  [{ table: 't', prefix: '/logs' }, /takes a folder such as/],
  [{ table: 't', prefix: 'logs/*' }, /takes a folder such as/],
  [{ table: 't', prefix: 's3://audit/logs/' }, /takes a folder such as/],
  [{ table: 't', prefix: '_logs/' }, /would pass over every file/],
  [{ table: 't', prefix: 'taken/2026/' }, /already reads 'taken\/'/],
  [{ table: 't' }, /already reads 'taken\/'/],
  [{ table: 't', prefix: 'logs/', notify: true }, /another account or region/],
  [{ table: 't', prefix: 'x'.repeat(3000) }, /more folders than/],
])('%j is refused at synth', (props, message) => {
  const stack = new Stack(testApp(), 'Test', { env: HOME });
  const [lake, bucket] = [new Lakehouse(stack, 'Silt'), abroad(stack)];
  lake.addLanding(bucket, { table: 'first', prefix: 'taken/' });
  expect(() => lake.addLanding(bucket, props as LandingProps)).toThrow(message);
});

test("the lake's own buckets are refused", () => {
  const lake = new Lakehouse(testStack(), 'Silt');
  for (const bucket of [lake.landingBucket, lake.lakeBucket])
    expect(() => lake.addLanding(bucket, { table: 't', prefix: 'x/' })).toThrow("other than the lake's own");
});
