import { CfnOutput, Stack, Token } from 'aws-cdk-lib';
import type { HttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import type { Dashboard } from 'aws-cdk-lib/aws-cloudwatch';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IBucket } from 'aws-cdk-lib/aws-s3';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { Access, allow } from './access.ts';
import { AddedBucket, type LandingProps } from './added-landing.ts';
import { AfterCommit } from './functions/after-commit.ts';
import { AlertTopic, MailTopic } from './alert-topic.ts';
import { Api } from './functions/api.ts';
import { Athena } from './athena.ts';
import { DuckDbLayer } from './duckdb-layer.ts';
import { Definitions } from './functions/definitions.ts';
import { Guard } from './functions/guard.ts';
import { Ingest } from './functions/ingest.ts';
import { Jobs } from './functions/jobs.ts';
import type { LakeFunction, Shared } from './functions/lake-function.ts';
import { alarmOnStalledKafka, Monitoring } from './monitoring.ts';
import { type LakehouseProps, type Settings, settingsFrom } from './props.ts';
import { Storage } from './storage.ts';
import { Stream, type StreamProps } from './functions/stream.ts';
import { Watcher } from './functions/watcher.ts';
import { USER_STAGE } from '../lib/aws/user-stage.ts';

/** A whole lake: files dropped in a bucket become Delta tables, which an HTTP API reads and writes. */
export class Lakehouse extends Construct {
  /** Takes files, as `<table>/…/<file>`. */
  readonly landingBucket: IBucket;
  /** Holds each table under `tables/<schema>/<table>/`. */
  readonly lakeBucket: IBucket;
  /** Decides who commits each version. Spark can share it. */
  readonly lockTable: ITable;
  readonly httpApi: HttpApi;
  /** The API's address, with no slash at its end. */
  readonly apiUrl: string;
  /** The endpoint in recipients' profiles, where `sharing` is on. */
  readonly sharingUrl?: string;
  /** Those who have `grantCall` call the API here. */
  readonly userApiUrl: string;
  /** Gets every alarm. */
  readonly alertTopic: ITopic;
  /** Gets the digests that name rejected files and late feeds. */
  readonly digestTopic: ITopic;
  readonly dashboard: Dashboard;
  /** The name of the workgroup that `grantAthena` opens. */
  readonly athenaWorkGroup: string;

  readonly #shared: Shared;
  readonly #streams: LakeFunction[] = [];
  readonly #storage: Storage;
  readonly #api: Api;
  readonly #ingest: Ingest;
  readonly #jobs: Jobs;
  readonly #definitions?: Definitions;
  readonly #follow: LakeFunction;
  readonly #athena: Athena;
  readonly #watcher: Watcher;
  readonly #deadLetters: Record<'ingest' | 'afterCommit', IQueue>;
  /** Those outside the stack who read tables' files themselves, and whether they commit too. */
  readonly #directUsers: [may: Access, commits: boolean][] = [];
  readonly #locations: [bucket: IBucket, folder: string, isWritable: boolean][] = [];

  constructor(scope: Construct, id: string, props: LakehouseProps = {}) {
    super(scope, id);
    const settings = settingsFrom(props, this.node.path);
    this.#refuseNeighbour();

    const storage = new Storage(this, 'Storage', settings);
    storage.node.addDependency(new Guard(this, 'Guard', settings, props.lockScheme).resource);
    const athena = new Athena(this, 'Athena', storage, settings);
    const shared = {
      settings,
      storage,
      layer: new DuckDbLayer(this, 'DuckDb'),
      gluePrefix: athena.gluePrefix,
    };
    this.alertTopic = new AlertTopic(this, 'Alerts', settings);
    this.digestTopic = new MailTopic(this, 'Digests', settings);
    const ingest = new Ingest(this, 'Ingest', shared, this.digestTopic);
    const afterCommit = new AfterCommit(this, 'AfterCommit', shared);
    const api = new Api(this, 'Api', shared);
    const jobs = new Jobs(this, 'Jobs', shared);
    jobs.serve(api.read);
    jobs.serve(api.write);
    jobs.serve(afterCommit.follow);
    this.#follow = afterCommit.follow;
    jobs.serve(ingest.load);
    this.#watcher = new Watcher(this, 'Watcher', shared, this.digestTopic);
    const { watch } = this.#watcher;
    jobs.serve(watch);
    for (const { lambda } of [afterCommit.follow, watch]) athena.grantRegister(lambda);
    this.dashboard = new Monitoring(
      this,
      'Watch',
      { ingest, afterCommit, api, jobs, watch },
      this.alertTopic,
    ).dashboard;

    if (settings.definitions !== undefined) {
      const given =
        typeof settings.definitions === 'string' ? { folder: settings.definitions } : settings.definitions;
      this.#definitions = new Definitions(this, 'Definitions', shared, given, api.sharing?.url);
      jobs.serve(this.#definitions.apply);
      // Its commits must find the events and jobs that follow them in place.
      this.#definitions.resource.node.addDependency(storage, afterCommit, jobs);
    }

    this.#shared = shared;
    this.#storage = storage;
    this.#api = api;
    this.#ingest = ingest;
    this.#jobs = jobs;
    this.#athena = athena;
    this.#deadLetters = { ingest: ingest.events.deadLetters, afterCommit: afterCommit.events.deadLetters };
    this.athenaWorkGroup = athena.workGroup.name;
    this.landingBucket = storage.landingBucket;
    this.lakeBucket = storage.lakeBucket;
    this.lockTable = storage.lockTable;
    this.httpApi = api.httpApi;
    this.apiUrl = api.httpApi.apiEndpoint;
    this.userApiUrl = `${this.apiUrl}/${USER_STAGE}`;
    this.sharingUrl = api.sharing?.url;
    for (const { lambda } of [api.read, api.write, jobs.maintain]) athena.serve(lambda);
    this.#addOutputs(settings);
  }

  /** Loads a Kafka topic or a Kinesis stream into a table, each record once, by a function of its own. */
  addStream(id: string, props: StreamProps): void {
    const { consume, source } = new Stream(this, `${id}Stream`, this.#shared, this.alertTopic, props);
    if (props.kafka && this.#watcher.followKafka(source))
      alarmOnStalledKafka(this, this.#watcher.watch, this.alertTopic);
    // After a commit to a registered table, it starts the tests and long refreshes itself.
    this.#jobs.serve(consume);
    for (const location of this.#locations) consume.may.location(...location);
    this.#streams.push(consume);
  }

  /**
   * Loads the files in a folder of another bucket, those that are there and those to come, each once.
   * The lake never writes to that bucket.
   */
  addLanding(bucket: IBucket, props: LandingProps): void {
    const prefix = this.#folder('addLanding', props?.prefix ?? '');
    const id = `Added${this.node.children.filter((child) => child instanceof AddedBucket).length + 1}`;
    const { all } = new AddedBucket(this, id, this.#shared, this.#ingest, bucket, { ...props, prefix });
    const { load, sweep, events } = this.#ingest;
    for (const { lambda } of [load, sweep, this.#api.write, this.#jobs.maintain])
      lambda.addEnvironment('SILT_ADDED_LANDINGS', Stack.of(this).toJsonString(all));
    if (all.length === 1) new CfnOutput(this, 'IngestQueueArn', { value: events.queue.queueArn });
  }

  /**
   * Calling the API at `userApiUrl`, and nothing else. The grantee has the rights of the user that
   * `CREATE USER … FOR IAM` makes of it, and until then none.
   */
  grantCall(grantee: IGrantable): Grant {
    return this.#api.grantCall(grantee);
  }

  /** Reading every table: through the API, with `silt --lake aws:`, or with another engine. */
  grantRead(grantee: IGrantable): Grant {
    const may = this.#directUser(grantee, false);
    return this.#api
      .grantRead(grantee)
      .combine(may.readTables())
      .combine(may.readAudit())
      .combine(may.storeOwnCopies())
      .combine(this.#allowDeadLetters(grantee, ['sqs:GetQueueAttributes']))
      .combine(allow(grantee, ['cloudformation:DescribeStacks'], Stack.of(this).stackId));
  }

  /** Reading every table in Athena, as a BI tool does: the workgroup, its results, the Glue databases and the files. */
  grantAthena(grantee: IGrantable): Grant {
    this.#directUser(grantee, false);
    return this.#athena.grantQuery(grantee);
  }

  /** What `grantRead` allows, and changing any table through the API. */
  grantWrite(grantee: IGrantable): Grant {
    return this.grantRead(grantee).combine(this.#api.grantWrite(grantee));
  }

  /**
   * Uploading files to the landing bucket, and nothing else.
   * @param prefix A folder such as `orders/`, which confines the grantee to that table. By default, any key.
   */
  grantDrop(grantee: IGrantable, prefix = ''): Grant {
    return new Access(this.#storage, grantee).drop(this.#folder('grantDrop', prefix));
  }

  /**
   * Lets `CREATE TABLE … LOCATION` register the tables in another bucket. Whoever can read the lake can then read them.
   * @param options.prefix The folder that holds them. By default, all of the bucket.
   * @param options.writable Whether the lake may also commit to them. By default it only reads.
   */
  allowLocation(
    bucket: IBucket,
    { prefix = '', writable = false }: { prefix?: string; writable?: boolean } = {},
  ): void {
    const folder = this.#folder('allowLocation', prefix);
    const { read, write, sharing } = this.#api;
    const { load, sweep } = this.#ingest;
    for (const reader of [read, sharing?.server, sweep, this.#watcher.watch])
      reader?.may.location(bucket, folder, false);
    for (const [may, commits] of this.#directUsers) may.location(bucket, folder, commits && writable);
    this.#locations.push([bucket, folder, writable]);
    for (const { may } of this.#streams) may.location(bucket, folder, writable);
    for (const writer of [write, load, this.#follow, this.#jobs.maintain, this.#definitions?.apply])
      writer?.may.location(bucket, folder, writable);
  }

  /**
   * What `grantWrite` allows, and committing without the API, as `silt --lake aws:`, Spark and delta-rs do.
   * The grantee can delete any table's files.
   */
  grantCommit(grantee: IGrantable): Grant {
    const may = this.#directUser(grantee, true);
    const forSpark = allow(grantee, ['dynamodb:GetItem', 'dynamodb:DescribeTable'], this.lockTable.tableArn);
    return [
      may.commit(),
      may.erase(),
      may.recordAudit(),
      may.listLanding(),
      may.drop(''),
      this.#jobs.grantStart(grantee),
      this.#allowDeadLetters(grantee, [
        'sqs:ChangeMessageVisibility',
        'sqs:DeleteMessage',
        'sqs:ReceiveMessage',
      ]),
      forSpark,
    ].reduce((all, grant) => all.combine(grant), this.grantWrite(grantee));
  }

  /** Opens the buckets of registered tables to the grantee, both those allowed so far and those to come. */
  #directUser(grantee: IGrantable, commits: boolean): Access {
    const may = new Access(this.#storage, grantee);
    this.#directUsers.push([may, commits]);
    for (const [bucket, folder, isWritable] of this.#locations)
      may.location(bucket, folder, commits && isWritable);
    return may;
  }

  #allowDeadLetters(grantee: IGrantable, actions: string[]): Grant {
    return allow(grantee, actions, ...Object.values(this.#deadLetters).map(({ queueArn }) => queueArn));
  }

  #folder(method: string, prefix: string): string {
    if (prefix !== '' && !Token.isUnresolved(prefix) && /^\/|^s3:\/\/|[*?]|\$\{/.test(prefix)) {
      throw new Error(`${this.node.path}: ${method} takes a folder such as 'orders/', not '${prefix}'.`);
    }
    // Without its slash, `orders` would also open the table `orders_private`.
    return prefix === '' || prefix.endsWith('/') ? prefix : `${prefix}/`;
  }

  #refuseNeighbour(): void {
    const stack = Stack.of(this);
    const neighbour = stack.node
      .findAll()
      .find((other) => other !== this && other instanceof Lakehouse && Stack.of(other) === stack);
    if (!neighbour) return;
    throw new Error(
      `${this.node.path}: this stack already holds the lake ${neighbour.node.path}. ` +
        "Give each lake a stack of its own, since `silt` and the metrics know a lake by its stack's name.",
    );
  }

  /** `silt --lake aws:` finds those above `ApiUrl` by these words in their keys. */
  #addOutputs({ lockScheme }: Settings): void {
    const silt = `silt --lake aws:${Stack.of(this).stackName}`;
    const outputs = {
      LandingBucket: this.landingBucket.bucketName,
      LakeBucket: this.lakeBucket.bucketName,
      LockTable: this.lockTable.tableName,
      LockScheme: lockScheme,
      StateMachine: this.#jobs.stateMachine.stateMachineArn,
      GluePrefix: this.#athena.gluePrefix,
      IngestDeadLetters: this.#deadLetters.ingest.queueUrl,
      AfterCommitDeadLetters: this.#deadLetters.afterCommit.queueUrl,
      ...(this.sharingUrl && { SharingUrl: this.sharingUrl }),
      ApiUrl: this.apiUrl,
      UserEndpoint: this.userApiUrl,
      AthenaWorkGroup: this.athenaWorkGroup,
      AlertTopic: this.alertTopic.topicArn,
      DigestTopic: this.digestTopic.topicArn,
      Dashboard: this.dashboard.dashboardName,
      Step1Drop: `aws s3 cp orders.csv ${this.landingBucket.s3UrlForObject('orders/')}`,
      Step2Check: `${silt} loads orders`,
      Step3Query: `${silt} sql "SELECT * FROM orders"`,
    };
    for (const [name, value] of Object.entries(outputs)) new CfnOutput(this, name, { value });
  }
}
