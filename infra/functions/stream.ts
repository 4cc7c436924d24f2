import { Duration, Stack, Token } from 'aws-cdk-lib';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { IStream } from 'aws-cdk-lib/aws-kinesis';
import { type IEventSourceMapping, StartingPosition } from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { parseTableName, qualified } from '../../lib/catalog/names.ts';
import { LakeFunction, type Shared } from './lake-function.ts';
import { alarmOn } from '../monitoring.ts';
import { kafkaFault, type KafkaSource, readKafka, readKinesis } from './stream-source.ts';

export interface StreamProps {
  /** The table that takes the records. It is created if need be. */
  readonly table: string;
  readonly kinesis?: IStream;
  readonly kafka?: KafkaSource;
  /** The records are Debezium envelopes, and the table is a mirror of their source. */
  readonly format?: 'debezium';
  /**
   * How long records gather before a commit, up to five minutes. Each partition commits on its own.
   * @default Duration.seconds(5)
   */
  readonly batchWindow?: Duration;
  /**
   * Leaves out what the stream held before it was attached.
   * @default false
   */
  readonly startAtLatest?: boolean;
}

const LAG_LIMIT = Duration.minutes(30);

/** One Kafka topic or Kinesis stream into one table. */
export class Stream extends Construct {
  readonly consume: LakeFunction;
  readonly source: IEventSourceMapping;
  /** Two streams that share this would take each other's offsets for their own. */
  readonly #identity: string;

  constructor(scope: Construct, id: string, shared: Shared, alertTopic: ITopic, props: StreamProps) {
    super(scope, id);
    const { kinesis, kafka, format, batchWindow = Duration.seconds(5) } = props;
    const table = Token.isUnresolved(props.table) ? props.table : qualified(parseTableName(props.table));
    this.#identity = JSON.stringify([
      table.toLowerCase(),
      kinesis?.streamArn,
      kafka?.clusterAlias,
      kafka?.topic,
    ]);
    const fault = this.#faultIn(props);
    if (fault) throw new Error(`${this.node.path}: ${fault}`);

    const service = id;
    this.consume = new LakeFunction(this, 'Consume', shared, {
      service: 'stream',
      description: `Loads the records of a stream into ${table}`,
      // The most that a Kafka source allows.
      timeout: Duration.minutes(14),
      environment: {
        POWERTOOLS_SERVICE_NAME: service,
        SILT_STREAM_TABLE: table,
        ...(format && { SILT_STREAM_FORMAT: format }),
        ...(kinesis && { SILT_KINESIS_ARN: kinesis.streamArn }),
        ...(kafka?.clusterAlias && { SILT_KAFKA_CLUSTER: kafka.clusterAlias }),
      },
    });
    const { lambda, may } = this.consume;
    may.commit();
    may.recordAudit();
    // With no limit on retries or age, a batch that fails is never dropped.
    this.source = lambda.addEventSourceMapping('Source', {
      ...(kinesis && readKinesis(lambda, kinesis)),
      ...(kafka && readKafka(lambda, kafka)),
      startingPosition: props.startAtLatest ? StartingPosition.LATEST : StartingPosition.TRIM_HORIZON,
      batchSize: 10_000,
      maxBatchingWindow: batchWindow,
    });

    const dimensionsMap = { service, stack: Stack.of(this).stackName };
    alarmOn(this, 'QuarantinedRecords', alertTopic, {
      metrics: [this.consume.metric('RecordsQuarantined').with({ dimensionsMap })],
      description: `A record did not fit ${table}. ${table}_bad_rows has it, with the reason.`,
    });
    alarmOn(this, 'StreamErrors', alertTopic, {
      metrics: [lambda.metricErrors()],
      description: `A batch for ${table} failed, and is sent again until it goes in. The stream function's log says why.`,
    });
    if (kinesis)
      alarmOn(this, 'StreamLag', alertTopic, {
        metrics: [lambda.metric('IteratorAge', { statistic: 'Maximum' })],
        threshold: LAG_LIMIT.toMilliseconds(),
        description: `${table} is half an hour behind its stream. Records that outlive its retention are lost.`,
      });
  }

  #faultIn({ kinesis, kafka, format }: StreamProps): string | undefined {
    if (!kinesis === !kafka) return 'Give either kinesis or kafka.';
    if (![undefined, 'debezium'].includes(format))
      return `format must be 'debezium' or unset, not ${format}.`;
    const twin = this.node.scope?.node.children.find(
      (other) => other !== this && #identity in other && other.#identity === this.#identity,
    );
    if (twin)
      return `${twin.node.id} already takes this stream into that table. If it is another cluster's topic, give each a clusterAlias.`;
    return kafka && kafkaFault(kafka);
  }
}
