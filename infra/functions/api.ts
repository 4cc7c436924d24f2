import { Duration, Validations } from 'aws-cdk-lib';
import { AccessLogFormat } from 'aws-cdk-lib/aws-apigateway';
import {
  HttpApi,
  HttpMethod,
  HttpNoneAuthorizer,
  HttpStage,
  LogGroupLogDestination,
} from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpIamAuthorizer } from 'aws-cdk-lib/aws-apigatewayv2-authorizers';
import { HttpLambdaIntegration } from 'aws-cdk-lib/aws-apigatewayv2-integrations';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import { LogGroup } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { allow } from '../access.ts';
import { LakeFunction, type Shared } from './lake-function.ts';
import { QUERY_JOB_PREFIX } from '../../lib/jobs/query-prefix.ts';
import { USER_STAGE } from '../../lib/aws/user-stage.ts';

type Route = [method: HttpMethod, path: string];

const STAGE = '$default';
const SHARING_PATH = '/delta-sharing';
const READ_ROUTES: Route[] = [
  [HttpMethod.GET, '/{proxy+}'],
  [HttpMethod.POST, '/v1/query'],
  [HttpMethod.POST, '/v1/connections'],
  [HttpMethod.POST, '/v1/connections/{id}/cancel'],
  [HttpMethod.POST, '/v1/definitions/plan'],
];
const WRITE_ROUTES: Route[] = [
  [HttpMethod.POST, '/v1/tables/{table}/dataset'],
  [HttpMethod.POST, '/v1/tables/{table}/rows'],
  [HttpMethod.POST, '/v1/tables/{table}/unload'],
  [HttpMethod.POST, '/v1/tables/{table}/uploads'],
  [HttpMethod.POST, '/v1/tables/{table}/retry'],
  [HttpMethod.POST, '/v1/tables/{table}/dry-run'],
  [HttpMethod.POST, '/v1/jobs/{id}/cancel'],
  [HttpMethod.POST, '/v1/jobs/{id}/dismiss'],
  [HttpMethod.POST, '/v1/connections/{id}/close'],
  [HttpMethod.POST, '/v1/sql'],
  [HttpMethod.POST, '/v1/definitions/apply'],
];

const ACCESS_LOG = {
  requestId: '$context.requestId',
  time: '$context.requestTime',
  caller: '$context.identity.userArn',
  sourceIp: '$context.identity.sourceIp',
  method: '$context.httpMethod',
  path: '$context.path',
  status: '$context.status',
  bytes: '$context.responseLength',
  latencyMs: '$context.responseLatency',
  error: '$context.error.message',
  integrationError: '$context.integrationErrorMessage',
};

/** The HTTP API. Reads and writes go to different functions, so that a query runs in a role that cannot write. */
export class Api extends Construct {
  readonly httpApi: HttpApi;
  readonly read: LakeFunction;
  readonly write: LakeFunction;
  /** Absent while sharing is off. */
  readonly sharing?: { server: LakeFunction; url: string };

  constructor(scope: Construct, id: string, shared: Shared) {
    super(scope, id);
    this.read = new LakeFunction(this, 'Read', shared, {
      service: 'read',
      description: 'Answers queries',
      timeout: Duration.seconds(29),
    });
    this.read.may.readTables();
    this.read.may.submitQueries();
    this.read.may.storeResults();
    this.read.may.storeCopies();
    this.read.may.keepConnections();
    this.read.may.useAudit();

    // A write goes on after the gateway has given up, and a repeat with its key gets the answer.
    this.write = new LakeFunction(this, 'Write', shared, {
      service: 'write',
      description: 'Commits rows and statements',
      timeout: Duration.minutes(5),
    });
    this.write.may.commit();
    this.write.may.erase();
    // A retry of a marker lists its folder.
    this.write.may.listLanding();
    this.write.may.storeResults();
    this.write.may.keepConnections();
    this.write.may.useAudit();
    this.write.may.signUploads();

    this.httpApi = new HttpApi(this, 'Http', {
      apiName: scope.node.path.replaceAll('/', '-'),
      defaultAuthorizer: new HttpIamAuthorizer(),
      createDefaultStage: false,
    });
    this.#serve(READ_ROUTES, this.read);
    this.#serve(WRITE_ROUTES, this.write);
    if (shared.settings.sharing) this.sharing = this.#addSharing(shared);
    this.#addStages(shared);
  }

  get servers(): LakeFunction[] {
    return [this.read, this.write, ...(this.sharing ? [this.sharing.server] : [])];
  }

  grantRead(grantee: IGrantable): Grant {
    return this.#grant(grantee, [
      ...READ_ROUTES,
      [HttpMethod.POST, `/v1/jobs/${QUERY_JOB_PREFIX}{rest}/cancel`],
    ]);
  }

  grantWrite(grantee: IGrantable): Grant {
    return this.#grant(grantee, WRITE_ROUTES);
  }

  /**
   * The grant itself says that its holder is no owner, so the functions need no list of callers that could be out
   * of date, and the grantee may be a group or live in another stack.
   */
  grantCall(grantee: IGrantable): Grant {
    return this.#grant(grantee, [...READ_ROUTES, ...WRITE_ROUTES], USER_STAGE);
  }

  #serve(routes: Route[], { service, lambda }: LakeFunction): void {
    const integration = new HttpLambdaIntegration(service, lambda, { scopePermissionToRoute: false });
    for (const [method, path] of routes) this.httpApi.addRoutes({ methods: [method], path, integration });
  }

  /** Anyone can call these routes, so they go to a function that serves nothing else and can change no table. */
  #addSharing(shared: Shared): Api['sharing'] {
    const server = new LakeFunction(this, 'Sharing', shared, {
      service: 'sharing',
      description: 'Serves Delta Sharing',
      timeout: Duration.seconds(29),
    });
    server.may.readTables();
    server.may.storeCopies();
    server.may.recordAudit();
    const routes = this.httpApi.addRoutes({
      methods: [HttpMethod.GET, HttpMethod.HEAD, HttpMethod.POST],
      path: `${SHARING_PATH}/{proxy+}`,
      integration: new HttpLambdaIntegration(server.service, server.lambda, {
        scopePermissionToRoute: false,
      }),
      authorizer: new HttpNoneAuthorizer(),
    });
    for (const route of routes)
      Validations.of(route).acknowledge({
        id: 'AwsSolutions-APIG4',
        reason: "Delta Sharing's clients send a bearer token, which the function checks on every request.",
      });
    const url = this.httpApi.apiEndpoint + SHARING_PATH;
    this.write.lambda.addEnvironment('SILT_SHARING_URL', url);
    return { server, url };
  }

  #addStages({ settings }: Shared): void {
    const { apiRateLimit, apiBurstLimit, logRetention, removalPolicy } = settings;
    const accessLog = new LogGroup(this, 'AccessLog', { retention: logRetention, removalPolicy });
    for (const [id, stageName] of Object.entries({ Stage: STAGE, UserStage: USER_STAGE }))
      new HttpStage(this, id, {
        httpApi: this.httpApi,
        stageName,
        autoDeploy: true,
        throttle: { rateLimit: apiRateLimit, burstLimit: apiBurstLimit },
        accessLogSettings: {
          destination: new LogGroupLogDestination(accessLog),
          format: AccessLogFormat.custom(JSON.stringify(ACCESS_LOG)),
        },
      });
  }

  /** Names the stage: a `*` there spans slashes, so a reader could POST rows to a table named GET. */
  #grant(grantee: IGrantable, routes: Route[], stage = STAGE): Grant {
    const arns = routes.map(([method, path]) =>
      this.httpApi.arnForExecuteApi(method, path.replaceAll(/\{.+?\}/g, '*'), stage),
    );
    return allow(grantee, ['execute-api:Invoke'], ...arns);
  }
}
