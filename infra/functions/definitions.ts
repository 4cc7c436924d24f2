import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CustomResource, Duration, Stack, Stage } from 'aws-cdk-lib';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import { Construct } from 'constructs';
import { readSqlFolder } from '../../lib/base/sql-folder.ts';
import { allow } from '../access.ts';
import type { DefinitionsProps } from '../props.ts';
import { LakeFunction, type Shared } from './lake-function.ts';

/** Applies a folder of definitions in each deployment that changes its files or variables. */
export class Definitions extends Construct {
  readonly apply: LakeFunction;
  readonly resource: CustomResource;

  constructor(scope: Construct, id: string, shared: Shared, props: DefinitionsProps, sharingUrl = '') {
    super(scope, id);
    this.apply = new LakeFunction(this, 'Apply', shared, {
      service: 'definitions',
      description: 'Applies the folder of definitions during a deployment',
      timeout: Duration.minutes(15),
      environment: { SILT_SHARING_URL: sharingUrl },
    });
    const { lambda, may } = this.apply;
    const files = this.#asset(props.folder);
    may.commit();
    may.useAudit();
    allow(lambda, ['s3:GetObject'], files.bucket.arnForObjects(files.s3ObjectKey));
    allow(lambda, ['cloudformation:DescribeStacks'], Stack.of(this).stackId);

    this.resource = new CustomResource(this, 'Default', {
      resourceType: 'Custom::SiltDefinitions',
      serviceToken: lambda.functionArn,
      // A function that crashes sends no answer, and the default wait for one is an hour.
      serviceTimeout: Duration.minutes(20),
      properties: {
        Bucket: files.s3BucketName,
        Key: files.s3ObjectKey,
        Name: 'cdk',
        AllowLoss: String(props.allowLoss ?? false),
        Variables: props.variables ?? {},
      },
    });
  }

  /** One file holds the text of all, so the function need unpack nothing, and no other file is uploaded. */
  #asset(folder: string): Asset {
    const outdir = Stage.of(this)?.outdir ?? '';
    const path = join(outdir, `definitions.${this.node.addr}.json`);
    mkdirSync(outdir, { recursive: true });
    writeFileSync(path, JSON.stringify(readSqlFolder(folder)));
    return new Asset(this, 'Files', { path });
  }
}
