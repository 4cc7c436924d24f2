import {
  CreateFunctionCommand,
  GetFunctionConfigurationCommand,
  InvokeCommand,
  LambdaClient,
} from '@aws-sdk/client-lambda';
import { strToU8, zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { config, lake } from './lake.ts';

test('the emulator runs functions under the Node that the stack asks for', async () => {
  const lambda = new LambdaClient(config);
  const { Runtime, Role } = await lambda.send(
    new GetFunctionConfigurationCommand({ FunctionName: lake.functions.read }),
  );
  const ZipFile = zipSync({
    'index.js': strToU8('exports.handler = async () => parseInt(process.versions.node);'),
  });
  const FunctionName = 'node-version';
  await lambda.send(
    new CreateFunctionCommand({
      FunctionName,
      Runtime,
      Role,
      Handler: 'index.handler',
      Timeout: 60,
      Code: { ZipFile },
    }),
  );
  const { Payload } = await lambda.send(new InvokeCommand({ FunctionName }));
  expect(`nodejs${Payload!.transformToString()}.x`).toBe(Runtime);
});
