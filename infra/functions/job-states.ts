// The state machine. It carries only ids and task numbers: plans and results lie in the lake, clear of its 256 KiB.
import { Duration } from 'aws-cdk-lib';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import {
  Choice,
  Condition,
  DistributedMap,
  Errors,
  type IChainable,
  JitterType,
  JsonPath,
  Pass,
  Succeed,
  TaskInput,
  type TaskStateBase,
  Wait,
  WaitTime,
} from 'aws-cdk-lib/aws-stepfunctions';
import { LambdaInvoke } from 'aws-cdk-lib/aws-stepfunctions-tasks';
import type { Construct } from 'constructs';

export class JobStates {
  readonly #scope: Construct;
  readonly #maintain: IFunction;
  readonly #concurrency: number;

  constructor(scope: Construct, maintain: IFunction, concurrency: number) {
    this.#scope = scope;
    this.#maintain = maintain;
    this.#concurrency = concurrency;
  }

  /** An input with `job` runs that job, and one with `timer` wakes a schedule. Any other maintains every table. */
  definition(): IChainable {
    return new Choice(this.#scope, 'What')
      .when(Condition.isPresent('$.job'), this.#job('Job', this.#concurrency))
      .when(Condition.isPresent('$.timer'), this.#timer())
      .otherwise(this.#schedule());
  }

  #timer(): IChainable {
    const wake = { action: 'wake', 'schedule.$': '$.timer.schedule', 'at.$': '$.timer.at' };
    return new Wait(this.#scope, 'Until due', { time: WaitTime.timestampPath('$.timer.at') }).next(
      this.#call('Wake schedule', wake, JsonPath.DISCARD, JsonPath.DISCARD),
    );
  }

  #schedule(): IChainable {
    const scope = this.#scope;
    const start = new Pass(scope, 'Schedule', { parameters: { page: { next: '' } } });
    const list = this.#call('List tables', { action: 'tables', 'after.$': '$.page.next' }, '$.page');
    const open = this.#call(
      'Open table job',
      { action: 'open', 'table.$': '$.table', 'run.$': '$.run' },
      '$.job',
    );
    // A new account runs ten functions at once, and the two queues may take four. Upkeep can wait, so it takes few.
    const job = this.#job('Table', Math.ceil(this.#concurrency / 2));
    const tables = new DistributedMap(scope, 'Each table', {
      itemsPath: '$.page.tables',
      itemSelector: { 'table.$': '$$.Map.Item.Value', 'run.$': '$.page.run' },
      maxConcurrency: 1,
      // A table's failure has its own alarm, and must not stop the rest.
      toleratedFailurePercentage: 100,
      resultPath: JsonPath.DISCARD,
    }).itemProcessor(open.next(job));
    const more = new Choice(scope, 'More tables')
      .when(
        Condition.stringEquals('$.page.next', ''),
        new Succeed(scope, 'Maintained', { outputPath: JsonPath.DISCARD }),
      )
      .otherwise(list);
    return start.next(list).next(tables).next(more);
  }

  /** Steps, with a round of tasks wherever a step asks for one. lib/jobs/pool.ts does the same in one process. */
  #job(name: string, maxConcurrency: number): IChainable {
    const scope = this.#scope;
    const giveUp = (id: string): TaskStateBase =>
      this.#call(
        id,
        { action: 'fail', 'job.$': '$.job', 'failure.$': '$.failure' },
        JsonPath.DISCARD,
        JsonPath.DISCARD,
      );
    const failed = giveUp(`${name} failed`);
    const caught = { resultPath: '$.failure' };

    const step = this.#call(`${name} step`, { action: 'step', 'job.$': '$.job' }, '$.step').addCatch(
      failed,
      caught,
    );
    const task = this.#call(
      `${name} task`,
      { action: 'task', 'job.$': '$.job', 'stage.$': '$.stage', 'task.$': '$.task' },
      JsonPath.DISCARD,
      JsonPath.DISCARD,
    ).addCatch(giveUp(`${name} task failed`), caught);
    const tasks = new DistributedMap(scope, `${name} tasks`, {
      itemsPath: '$.step.tasks',
      itemSelector: { 'job.$': '$.job', 'stage.$': '$.step.stage', 'task.$': '$$.Map.Item.Value' },
      maxConcurrency,
      resultPath: JsonPath.DISCARD,
    })
      .itemProcessor(task)
      .addCatch(failed, caught);
    return step.next(
      new Choice(scope, `${name} needs`)
        .when(Condition.stringEquals('$.step.status', 'tasks'), tasks.next(step))
        .when(Condition.stringEquals('$.step.status', 'again'), step)
        .otherwise(new Succeed(scope, `${name} ended`, { outputPath: JsonPath.DISCARD })),
    );
  }

  #call(id: string, event: Record<string, string>, resultPath: string, outputPath?: string): TaskStateBase {
    const pause = {
      interval: Duration.seconds(2),
      maxDelay: Duration.minutes(1),
      jitterStrategy: JitterType.FULL,
    };
    return (
      new LambdaInvoke(this.#scope, id, {
        lambdaFunction: this.#maintain,
        payload: TaskInput.fromObject({ ...event, 'machine.$': '$$.StateMachine.Id' }),
        payloadResponseOnly: true,
        retryOnServiceExceptions: false,
        resultPath,
        outputPath,
      })
        // A full quota is no fault of the job, and may last as long as another function's run.
        .addRetry({ ...pause, errors: ['Lambda.TooManyRequestsException'], maxAttempts: 60 })
        .addRetry({ ...pause, errors: [Errors.ALL], maxAttempts: 3, backoffRate: 4 })
    );
  }
}
