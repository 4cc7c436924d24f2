import { SecurityGroup, Subnet } from 'aws-cdk-lib/aws-ec2';
import { Stream } from 'aws-cdk-lib/aws-kinesis';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { AwsSolutionsChecks } from 'cdk-nag';
import { afterAll, expect, test } from 'vitest';
import { Lakehouse } from '../../infra/index.ts';
import { flat, removeAssemblies, synthesized, testStack } from './synth.ts';

afterAll(removeAssemblies);

const arn = (service: string, resource: string) => `arn:aws:${service}:us-east-1:111111111111:${resource}`;
const [CLICKS, CLUSTER, SECRET] = [
  arn('kinesis', 'stream/clicks'),
  arn('kafka', 'cluster/main/1a-2'),
  arn('secretsmanager', 'secret:kafka-AbCdEf'),
];

const stack = testStack();
const lake = new Lakehouse(stack, 'Silt');
const kinesis = Stream.fromStreamArn(stack, 'Source', CLICKS);
const secret = Secret.fromSecretCompleteArn(stack, 'Secret', SECRET);
const network = {
  subnets: [Subnet.fromSubnetId(stack, 'Subnet', 'subnet-1')],
  securityGroup: SecurityGroup.fromSecurityGroupId(stack, 'Group', 'sg-1'),
};
lake.addStream('Clicks', { table: 'clicks', kinesis });
lake.addStream('Orders', {
  table: 'orders',
  format: 'debezium',
  kafka: { topic: 'orders', clusterArn: CLUSTER },
});
lake.addStream('Own', {
  table: 'own',
  kafka: { topic: 'own', bootstrapServers: ['broker.example:9093'], secret, network },
});
const { properties, permissionsOf, lambda } = synthesized(stack);

/** What a stream's function may do beyond its log and the lake's tables. */
function sourcePermissions(id: string) {
  const all = Object.entries(permissionsOf(flat(properties('AWS::Lambda::Function', id)[0].Role)));
  expect(
    all
      .map(([name]) => name)
      .filter((name) => name.startsWith('<') && !name.includes('Logs'))
      .toSorted(),
  ).toEqual(['<JobsMachine>', '<Lake>', '<Lake>/audit/*', '<Lake>/tables/*', '<Lock>']);
  return Object.fromEntries(
    all
      .filter(([name]) => !name.startsWith('<'))
      .map(([name, actions]) => [name, actions.map((action) => action.split(':')[1]).join(' ')]),
  );
}

const NETWORK =
  'CreateNetworkInterface DeleteNetworkInterface DescribeNetworkInterfaces DescribeSecurityGroups DescribeSubnets DescribeVpcs';

test('each function may read its own source and no other', () => {
  expect(sourcePermissions('Clicks')).toEqual({
    [CLICKS]: 'DescribeStream DescribeStreamSummary GetRecords GetShardIterator ListShards ListStreams',
  });
  expect(sourcePermissions('Orders')).toEqual({
    [CLUSTER]:
      'Connect DescribeClusterDynamicConfiguration DescribeCluster DescribeClusterV2 GetBootstrapBrokers',
    [arn('kafka', 'topic/main/1a-2/orders')]: 'DescribeTopic ReadData',
    [arn('kafka', 'group/main/1a-2/*')]: 'AlterGroup DescribeGroup',
    '*': NETWORK,
  });
  expect(sourcePermissions('Own')).toEqual({ [SECRET]: 'DescribeSecret GetSecretValue', '*': NETWORK });
  expect(new AwsSolutionsChecks().validateScope(stack).violations).toEqual([]);
});

test('a stream is read from its start, in order, and no batch is given up on', () => {
  const mapping = (id: string) => properties('AWS::Lambda::EventSourceMapping', id)[0];
  const common = {
    FunctionName: expect.anything(),
    BatchSize: 10_000,
    MaximumBatchingWindowInSeconds: 5,
    StartingPosition: 'TRIM_HORIZON',
  };
  expect(mapping('Clicks')).toEqual({ ...common, EventSourceArn: CLICKS, ParallelizationFactor: 1 });
  expect(mapping('Orders')).toEqual({ ...common, EventSourceArn: CLUSTER, Topics: ['orders'] });
  expect(mapping('Own')).toEqual({
    ...common,
    Topics: ['own'],
    SelfManagedEventSource: { Endpoints: { KafkaBootstrapServers: ['broker.example:9093'] } },
    SourceAccessConfigurations: [
      { Type: 'SASL_SCRAM_512_AUTH', URI: SECRET },
      { Type: 'VPC_SECURITY_GROUP', URI: 'sg-1' },
      { Type: 'VPC_SUBNET', URI: 'subnet-1' },
    ],
  });
});

test("the alarms watch the stream's own metrics, and reach the topic", () => {
  const alarms = properties('AWS::CloudWatch::Alarm', 'Clicks');
  expect(alarms.map(({ AlarmActions }) => flat(AlarmActions[0]))).toEqual(
    Array.from({ length: 3 }, () => '<SiltAlerts>'),
  );
  const { POWERTOOLS_SERVICE_NAME: service } = properties('AWS::Lambda::Function', 'Clicks')[0].Environment
    .Variables;
  expect(JSON.stringify(alarms)).toMatch(
    new RegExp(`"Value":"${service}".*RecordsQuarantined.*Errors.*IteratorAge`),
  );
});

test('one alarm covers every Kafka topic that Lambda has stopped reading', () => {
  const { Environment, Role } = lambda('watch');
  expect(flat(Environment.Variables.SILT_KAFKA_MAPPINGS)).toMatch(/^<SiltOrders\w+>,<SiltOwn\w+>$/);
  const asked = Object.values(permissionsOf(flat(Role))).flat();
  expect(asked.filter((action) => action === 'lambda:GetEventSourceMapping')).toHaveLength(2);
  const alarms = properties('AWS::CloudWatch::Alarm', 'KafkaStalled');
  expect(alarms.map((alarm) => JSON.stringify(alarm))).toEqual([
    expect.stringMatching(/Alerts.*StalledStreams/),
  ]);
});

test.each([
  [{}, /either kinesis or kafka/],
  [{ kafka: { topic: 'a' } }, /either clusterArn or bootstrapServers/],
  [{ kafka: { topic: 'a', bootstrapServers: ['b:1'] } }, /need a secret/],
  [{ table: 'a/b', kafka: { topic: 'a', clusterArn: CLUSTER } }, /not a table name/],
  [{ table: 'Main.Orders', kafka: { topic: 'orders', clusterArn: `${CLUSTER}0` } }, /clusterAlias/],
])('%j is refused', (props, message) => {
  const own = new Lakehouse(testStack(), 'Silt');
  own.addStream('First', { table: 'orders', kafka: { topic: 'orders', clusterArn: CLUSTER } });
  expect(() => own.addStream('Second', { table: 't', ...props })).toThrow(message);
});
