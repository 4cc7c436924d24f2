// A user's own app: a lake that reads a folder of a bucket that was there before it, and a role for each grant.
import { App, Stack } from 'aws-cdk-lib';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { Lakehouse } from '../infra/index.ts';

const stack = new Stack(new App(), 'Added');
const bucket = Bucket.fromBucketName(stack, 'Partner', 'partner-exports');
const lake = new Lakehouse(stack, 'Silt');
lake.addLanding(bucket, { prefix: 'orders/', table: 'sales' });
lake.allowLocation(bucket, { prefix: 'gold/', writable: true });

const role = (roleName: string) =>
  new Role(stack, roleName, { roleName, assumedBy: new AccountRootPrincipal() });
lake.grantDrop(role('dropper'), 'granted/');
lake.grantCall(role('caller'));
lake.grantRead(role('reader'));
lake.grantAthena(role('analyst'));
lake.grantWrite(role('writer'));
lake.grantCommit(role('committer'));
