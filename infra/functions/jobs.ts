import { ArnFormat, Duration, Stack, Validations } from 'aws-cdk-lib';
import { Rule, RuleTargetInput, Schedule } from 'aws-cdk-lib/aws-events';
import { SfnStateMachine } from 'aws-cdk-lib/aws-events-targets';
import { type Grant, type IGrantable, type IRole, Policy } from 'aws-cdk-lib/aws-iam';
import { RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import { DefinitionBody, StateMachine } from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { allow } from '../access.ts';
import { JobStates } from './job-states.ts';
import { LakeFunction, type Shared } from './lake-function.ts';

/** Work beyond one function, and the schedule that looks after the tables. */
export class Jobs extends Construct {
  readonly maintain: LakeFunction;
  readonly stateMachine: StateMachine;

  constructor(scope: Construct, id: string, shared: Shared) {
    super(scope, id);
    const { jobConcurrency, maintenanceSchedule } = shared.settings;
    this.maintain = new LakeFunction(this, 'Maintain', shared, {
      service: 'maintain',
      description: 'Plans jobs, runs their tasks and commits them',
      timeout: Duration.minutes(15),
      // A job's commit can start the job of the next derived table, and so on down a pipeline.
      recursiveLoop: RecursiveLoop.ALLOW,
    });
    this.maintain.may.commit();
    this.maintain.may.useAudit();
    this.maintain.may.erase();
    this.maintain.may.listLanding();

    this.stateMachine = new StateMachine(this, 'Machine', {
      definitionBody: DefinitionBody.fromChainable(
        new JobStates(this, this.maintain.lambda, jobConcurrency).definition(),
      ),
    });
    // A backfill starts a job for each very large file. In the role's own policy, the machine's ARN would be a cycle.
    this.grantStart(new Policy(this, 'StartJobs', { roles: [this.maintain.lambda.role as IRole] }));
    this.#allowChildExecutions();
    new Rule(this, 'Timer', {
      schedule: maintenanceSchedule ?? Schedule.cron({ hour: '1/6', minute: '43' }),
      targets: [new SfnStateMachine(this.stateMachine, { input: RuleTargetInput.fromObject({}) })],
    });

    Validations.of(this.stateMachine).acknowledge(
      {
        id: 'AwsSolutions-IAM5',
        reason: "It calls any version of its one function, and runs its own maps' executions.",
      },
      {
        id: 'AwsSolutions-SF1',
        reason: 'Step Functions keeps each history for 90 days, and the function logs each failure.',
      },
      {
        id: 'AwsSolutions-SF2',
        reason: 'It calls one function, so a trace would add nothing to the history.',
      },
    );
  }

  grantStart(grantee: IGrantable): Grant {
    return allow(grantee, ['states:StartExecution'], this.stateMachine.stateMachineArn);
  }

  /** Lets a function hand over the work that is too much for it. */
  serve({ lambda }: LakeFunction): void {
    this.grantStart(lambda);
    lambda.addEnvironment('SILT_STATE_MACHINE_ARN', this.stateMachine.stateMachineArn);
  }

  /** A map's children are `execution:MACHINE/LABEL:ID`, and CDK grants these two on `execution:MACHINE:*` only. */
  #allowChildExecutions(): void {
    const { role, stateMachineName } = this.stateMachine;
    const children = Stack.of(this).formatArn({
      service: 'states',
      resource: 'execution',
      resourceName: `${stateMachineName}/*`,
      arnFormat: ArnFormat.COLON_RESOURCE_NAME,
    });
    const policy = new Policy(this.stateMachine, 'ChildExecutions', { roles: [role] });
    allow(policy, ['states:DescribeExecution', 'states:StopExecution'], children);
  }
}
