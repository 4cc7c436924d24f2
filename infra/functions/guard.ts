import { CustomResource, Duration, Stack } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { allow } from '../access.ts';
import type { AdoptProps, Settings } from '../props.ts';
import { BareFunction } from './bare-function.ts';

/**
 * Fails a deployment that forgets `lockScheme` or `adopt`, or that adopts what is no lake. Synthesis cannot
 * know what is deployed. The storage waits for this, so it may refer to none of that.
 */
export class Guard extends Construct {
  readonly resource: CustomResource;

  /** `givenScheme` is the prop as the app has it, with no default. */
  constructor(scope: Construct, id: string, settings: Settings, givenScheme = '') {
    super(scope, id);
    const { lambda } = new BareFunction(this, 'Check', settings, {
      service: 'guard',
      description: 'Stops a deployment that would part the lake from its buckets or its locks',
      timeout: Duration.minutes(2),
      memorySize: 256,
    });
    allow(lambda, ['cloudformation:DescribeStacks'], Stack.of(this).stackId);
    const { adopt } = settings;
    if (adopt) this.#allowInspecting(lambda, adopt);

    this.resource = new CustomResource(this, 'Default', {
      resourceType: 'Custom::SiltGuard',
      serviceToken: lambda.functionArn,
      serviceTimeout: Duration.minutes(5),
      properties: {
        LockScheme: givenScheme,
        Adopt: adopt ? [adopt.lakeBucket, adopt.landingBucket, adopt.lockTable].join(',') : '',
      },
    });
  }

  #allowInspecting(
    lambda: BareFunction['lambda'],
    { lakeBucket, landingBucket, lockTable }: AdoptProps,
  ): void {
    const stack = Stack.of(this);
    const buckets = [lakeBucket, landingBucket].map((name) => `arn:${stack.partition}:s3:::${name}`);
    allow(lambda, ['s3:GetBucketTagging', 's3:GetLifecycleConfiguration'], ...buckets);
    allow(
      lambda,
      ['dynamodb:DescribeTable'],
      stack.formatArn({ service: 'dynamodb', resource: `table/${lockTable}` }),
    );
  }
}
