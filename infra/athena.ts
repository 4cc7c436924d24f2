import { Names, Stack, Token } from 'aws-cdk-lib';
import { CfnWorkGroup } from 'aws-cdk-lib/aws-athena';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { Access, allow } from './access.ts';
import type { Settings } from './props.ts';
import type { Storage } from './storage.ts';

const RUN_ACTIONS = ['GetQueryExecution', 'GetQueryResults', 'StartQueryExecution', 'StopQueryExecution'];
const WORKGROUP_ACTIONS = [
  ...RUN_ACTIONS,
  'BatchGetQueryExecution',
  'CreatePreparedStatement',
  'DeletePreparedStatement',
  'GetPreparedStatement',
  'GetQueryResultsStream',
  'GetWorkGroup',
  'ListQueryExecutions',
];
const BROWSE_ACTIONS = [
  'GetDataCatalog',
  'GetDatabase',
  'GetTableMetadata',
  'ListDatabases',
  'ListTableMetadata',
];
const GLUE_READ = ['GetDatabase', 'GetDatabases', 'GetPartition', 'GetPartitions', 'GetTable', 'GetTables'];
const GLUE_WRITE = [
  'CreateDatabase',
  'CreateTable',
  'DeleteTable',
  'GetDatabases',
  'GetTable',
  'GetTables',
  'UpdateTable',
];

const of = (service: string, actions: string[]): string[] => actions.map((action) => `${service}:${action}`);

/** The lake's databases in Glue, which its functions fill, and a workgroup that queries them. */
export class Athena extends Construct {
  readonly workGroup: CfnWorkGroup;
  /** A database's name is this and a schema. With one underscore, `siltlake_*` would cover the stage `siltlake_dev`. */
  readonly gluePrefix: string;
  readonly #storage: Storage;

  constructor(scope: Construct, id: string, storage: Storage, { encryptionKey }: Settings) {
    super(scope, id);
    const { stackName } = Stack.of(this);
    // A nested stack has no name until it is deployed.
    const name = Token.isUnresolved(stackName)
      ? Names.uniqueResourceName(this, { maxLength: 100 })
      : stackName;
    this.gluePrefix = `${name.toLowerCase().split('-').filter(Boolean).join('_')}__`;
    this.#storage = storage;
    this.workGroup = new CfnWorkGroup(this, 'WorkGroup', {
      name,
      description: `Queries the databases ${this.gluePrefix}*`,
      // A workgroup that has run a query is not empty.
      recursiveDeleteOption: true,
      workGroupConfiguration: {
        enforceWorkGroupConfiguration: true,
        engineVersion: { selectedEngineVersion: 'Athena engine version 3' },
        resultConfiguration: {
          outputLocation: storage.lakeBucket.s3UrlForObject('results/athena/'),
          encryptionConfiguration: encryptionKey
            ? { encryptionOption: 'SSE_KMS', kmsKey: encryptionKey.keyArn }
            : { encryptionOption: 'SSE_S3' },
        },
      },
    });
  }

  grantRegister(grantee: IGrantable): Grant {
    return this.#glue(grantee, GLUE_WRITE);
  }

  /** Lets a function that reads the tables and stores results run a query for `--engine athena`. */
  serve(lambda: LambdaFunction): void {
    const { name } = this.workGroup;
    lambda.addEnvironment('SILT_ATHENA_WORK_GROUP', name);
    new Access(this.#storage, lambda).athenaResults();
    this.#glue(lambda, GLUE_READ);
    allow(lambda, of('athena', RUN_ACTIONS), this.#arn('athena', `workgroup/${name}`));
    allow(lambda, ['athena:GetDataCatalog'], this.#arn('athena', 'datacatalog/AwsDataCatalog'));
  }

  grantQuery(grantee: IGrantable): Grant {
    const may = new Access(this.#storage, grantee);
    return [
      may.athenaResults(),
      this.#glue(grantee, GLUE_READ),
      allow(
        grantee,
        of('athena', WORKGROUP_ACTIONS),
        this.#arn('athena', `workgroup/${this.workGroup.name}`),
      ),
      allow(grantee, of('athena', BROWSE_ACTIONS), this.#arn('athena', 'datacatalog/AwsDataCatalog')),
      // These two take no resource.
      allow(grantee, of('athena', ['ListDataCatalogs', 'ListWorkGroups']), '*'),
    ].reduce((all, grant) => all.combine(grant), may.readTables());
  }

  #glue(grantee: IGrantable, actions: string[]): Grant {
    const resources = ['catalog', `database/${this.gluePrefix}*`, `table/${this.gluePrefix}*/*`];
    return allow(grantee, of('glue', actions), ...resources.map((resource) => this.#arn('glue', resource)));
  }

  #arn(service: string, resource: string): string {
    return Stack.of(this).formatArn({ service, resource });
  }
}
