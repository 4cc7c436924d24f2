// What Lambda's poller needs of each kind of stream. CDK's own event sources add managed policies, so it is spelled out.
import { Fn } from 'aws-cdk-lib';
import type { ISecurityGroup, ISubnet } from 'aws-cdk-lib/aws-ec2';
import type { IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IStream } from 'aws-cdk-lib/aws-kinesis';
import { type EventSourceMappingOptions, SourceAccessConfigurationType } from 'aws-cdk-lib/aws-lambda';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import { allow } from '../access.ts';

export interface KafkaSource {
  readonly topic: string;
  /** An MSK cluster. With no `secret`, it is read with IAM authentication. */
  readonly clusterArn?: string;
  /** A self-managed cluster, as `host:port`. It needs a `secret`, a `network` or both. */
  readonly bootstrapServers?: string[];
  /** The credentials, in the form that Lambda asks for. */
  readonly secret?: ISecret;
  /**
   * What `secret` is for.
   * @default 'SASL_SCRAM_512_AUTH'
   */
  readonly authentication?:
    | 'SASL_SCRAM_512_AUTH'
    | 'SASL_SCRAM_256_AUTH'
    | 'BASIC_AUTH'
    | 'CLIENT_CERTIFICATE_TLS_AUTH';
  /** For self-managed brokers whose certificate a private authority signed. */
  readonly rootCertificate?: ISecret;
  /** For self-managed brokers that are reached through a VPC. */
  readonly network?: { readonly subnets: ISubnet[]; readonly securityGroup: ISecurityGroup };
  /** @default - one that Lambda makes up */
  readonly consumerGroupId?: string;
  /**
   * Keeps the offsets apart where one table takes topics of one name from several clusters. Never change it.
   * @default - none, so offsets outlast a change of brokers
   */
  readonly clusterAlias?: string;
}

/** EC2 takes no resource for most of these. */
const NETWORK = [
  'ec2:CreateNetworkInterface',
  'ec2:DeleteNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSecurityGroups',
  'ec2:DescribeSubnets',
  'ec2:DescribeVpcs',
];

export function readKinesis(reader: IGrantable, stream: IStream): EventSourceMappingOptions {
  const actions = [
    'DescribeStream',
    'DescribeStreamSummary',
    'GetRecords',
    'GetShardIterator',
    'ListShards',
    'ListStreams',
  ];
  allow(
    reader,
    actions.map((action) => `kinesis:${action}`),
    stream.streamArn,
  );
  stream.encryptionKey?.grant(reader, 'kms:Decrypt');
  // A shard's batches must come one after another, since one number says how far it was read.
  return { eventSourceArn: stream.streamArn, parallelizationFactor: 1 };
}

export function kafkaFault({
  topic,
  clusterArn,
  bootstrapServers,
  secret,
  network,
  rootCertificate,
}: KafkaSource): string | undefined {
  if (!topic) return 'kafka needs a topic.';
  if (!clusterArn === !bootstrapServers?.length) return 'kafka needs either clusterArn or bootstrapServers.';
  if (clusterArn)
    return (
      (network ?? rootCertificate) && 'network and rootCertificate are for self-managed brokers, not for MSK.'
    );
  return (secret ?? network)
    ? undefined
    : 'Brokers outside a VPC need a secret. For those inside one, give network.';
}

function allowMsk(
  reader: IGrantable,
  clusterArn: string,
  { topic, secret, consumerGroupId = '*' }: KafkaSource,
): void {
  allow(
    reader,
    ['kafka:DescribeCluster', 'kafka:DescribeClusterV2', 'kafka:GetBootstrapBrokers'],
    clusterArn,
  );
  if (secret) return void allow(reader, ['kafka:ListScramSecrets'], clusterArn);
  const within = (kind: string, name: string): string =>
    `${Fn.join(`:${kind}/`, Fn.split(':cluster/', clusterArn))}/${name}`;
  allow(reader, ['kafka-cluster:Connect', 'kafka-cluster:DescribeClusterDynamicConfiguration'], clusterArn);
  allow(reader, ['kafka-cluster:DescribeTopic', 'kafka-cluster:ReadData'], within('topic', topic));
  allow(
    reader,
    ['kafka-cluster:AlterGroup', 'kafka-cluster:DescribeGroup'],
    within('group', consumerGroupId),
  );
}

export function readKafka(reader: IGrantable, source: KafkaSource): EventSourceMappingOptions {
  const { clusterArn, secret, rootCertificate, network, authentication = 'SASL_SCRAM_512_AUTH' } = source;
  if (clusterArn) allowMsk(reader, clusterArn, source);
  if (clusterArn ?? network) allow(reader, NETWORK, '*');
  for (const own of [secret, rootCertificate]) own?.grantRead(reader);
  const access = [
    [authentication, secret?.secretArn],
    ['SERVER_ROOT_CA_CERTIFICATE', rootCertificate?.secretArn],
    ['VPC_SECURITY_GROUP', network?.securityGroup.securityGroupId],
    ...(network?.subnets ?? []).map(({ subnetId }) => ['VPC_SUBNET', subnetId]),
  ].flatMap(([type = '', uri]) => (uri ? [{ type: SourceAccessConfigurationType.of(type), uri }] : []));
  return {
    eventSourceArn: clusterArn,
    kafkaBootstrapServers: source.bootstrapServers,
    kafkaTopic: source.topic,
    kafkaConsumerGroupId: source.consumerGroupId,
    sourceAccessConfigurations: access.length > 0 ? access : undefined,
  };
}
