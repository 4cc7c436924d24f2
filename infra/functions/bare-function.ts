import { join } from 'node:path';
import { type Duration, Validations } from 'aws-cdk-lib';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Architecture, Code, Function, type FunctionOptions } from 'aws-cdk-lib/aws-lambda';
import { LogGroup } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { allow } from '../access.ts';
import { DIST, RUNTIME } from '../duckdb-layer.ts';
import type { Settings } from '../props.ts';

export interface BareFunctionProps extends FunctionOptions {
  /** The name of its file in `functions/`, and its `service` in logs and metrics. */
  readonly service: string;
  readonly description: string;
  readonly timeout: Duration;
}

/** One function, with a log group and a role of its own. The role starts with nothing but that log. */
export class BareFunction extends Construct {
  readonly service: string;
  readonly lambda: Function;
  readonly logGroup: LogGroup;
  protected readonly role: Role;

  constructor(scope: Construct, id: string, settings: Settings, { service, ...options }: BareFunctionProps) {
    super(scope, id);
    this.service = service;
    this.logGroup = new LogGroup(this, 'Logs', {
      retention: settings.logRetention,
      removalPolicy: settings.removalPolicy,
    });
    this.role = new Role(this, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
    allow(this.role, ['logs:CreateLogStream', 'logs:PutLogEvents'], this.logGroup.logGroupArn);
    this.lambda = new Function(this, 'Default', {
      code: Code.fromAsset(join(DIST, 'functions')),
      handler: `${service}.handler`,
      runtime: RUNTIME,
      architecture: Architecture.ARM_64,
      role: this.role,
      logGroup: this.logGroup,
      ...options,
    });
    Validations.of(this.lambda).acknowledge({
      id: 'AwsSolutions-L1',
      reason: 'This is the newest runtime that CDK knows to be in every region (Runtime.NODEJS_LATEST).',
    });
  }
}
