import { GetEventSourceMappingCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, test } from 'vitest';
import { stalledMappings } from '../../lib/aws/kafka-mappings.ts';
import { OFFLINE } from '../support/fake-aws.ts';

test('a mapping is stalled if it has a problem, is disabled or cannot be seen, and not if its topic is quiet', async () => {
  const states: Record<string, object> = {
    busy: { State: 'Enabled', LastProcessingResult: 'OK' },
    quiet: { State: 'Enabled', LastProcessingResult: 'No records processed' },
    cut: { State: 'Enabled', LastProcessingResult: 'PROBLEM: Connection error.', Topics: ['orders'] },
    off: { State: 'Disabled', StateTransitionReason: 'LAMBDA_INITIATED' },
  };
  const client = new LambdaClient(OFFLINE);
  mockClient(client)
    .on(GetEventSourceMappingCommand)
    .callsFake(({ UUID }) => states[UUID] ?? Promise.reject(new Error('It does not exist.')));
  expect(await stalledMappings(client, [...Object.keys(states), 'gone'])).toEqual([
    { mapping: 'cut', topics: ['orders'], reason: 'PROBLEM: Connection error.' },
    { mapping: 'off', reason: 'It is disabled (LAMBDA_INITIATED).' },
    { mapping: 'gone', reason: 'It does not exist.' },
  ]);
});
