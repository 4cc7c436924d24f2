// A user's own app: a lake that reads a folder of a bucket that was there before it.
import { App, Stack } from 'aws-cdk-lib';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { Lakehouse } from '../infra/index.ts';

const stack = new Stack(new App(), 'Added');
const bucket = Bucket.fromBucketName(stack, 'Partner', 'partner-exports');
new Lakehouse(stack, 'Silt').addLanding(bucket, { prefix: 'orders/', table: 'sales' });
