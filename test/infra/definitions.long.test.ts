import { Bucket } from 'aws-cdk-lib/aws-s3';
import { AwsSolutionsChecks } from 'cdk-nag';
import { afterAll, expect, test } from 'vitest';
import { Lakehouse, type LakehouseProps } from '../../infra/index.ts';
import { temporaryFolder, writeFiles } from '../support/lake.ts';
import { flat, removeAssemblies, synthesized, testStack } from './synth.ts';

afterAll(removeAssemblies);

function folderWith(files: Record<string, string>) {
  const folder = temporaryFolder();
  writeFiles(folder, files);
  return folder;
}

function stackWith(definitions: LakehouseProps['definitions']) {
  const stack = testStack();
  new Lakehouse(stack, 'Silt', { definitions }).allowLocation(Bucket.fromBucketName(stack, 'Other', 'other'));
  return stack;
}

test('a folder of definitions becomes a resource that changes with its .sql files, and passes cdk-nag', () => {
  const folder = folderWith({ 'a.sql': 'CREATE TABLE t' });
  const stack = stackWith({ folder, variables: { env: 'prod' } });
  const { resources, properties, lambda } = synthesized(stack);
  const [{ Properties, DependsOn }] = resources('Custom::SiltDefinitions');
  expect(Properties).toMatchObject({ Name: 'cdk', AllowLoss: 'false', Variables: { env: 'prod' } });
  expect(DependsOn.join()).toMatch(/Notifications/);
  expect(flat(lambda('definitions').Environment.Variables.SILT_STATE_MACHINE_ARN)).toContain('Machine');
  const policy = JSON.stringify(properties('AWS::IAM::Policy', 'Definitions'));
  for (const allowed of [
    Properties.Key,
    'cloudformation:DescribeStacks',
    'dynamodb:PutItem',
    'states:StartExecution',
    ':::other/*',
  ])
    expect(policy).toContain(allowed);
  expect(new AwsSolutionsChecks().validateScope(stack).violations).toEqual([]);

  const keyOf = (files: Record<string, string>) =>
    synthesized(stackWith(folderWith(files))).properties('Custom::SiltDefinitions')[0].Key;
  expect(keyOf({ 'a.sql': 'CREATE TABLE t', 'notes.txt': 'private' })).toBe(Properties.Key);
  expect(keyOf({ 'a.sql': 'CREATE TABLE u' })).not.toBe(Properties.Key);
});

test('a folder with no definitions, or a variable that is no text, is refused at synth', () => {
  expect(() => stackWith(folderWith({}))).toThrow('no .sql file');
  expect(() => stackWith({ folder: '.', variables: { n: 1 as any } })).toThrow('definitions must be');
});
