// When Lambda cannot reach or sign in to the brokers, it calls no function, and only the mapping's state shows it.
import { GetEventSourceMappingCommand, type LambdaClient } from '@aws-sdk/client-lambda';
import { inParallel } from '../base/concurrency.ts';
import { messageOf } from '../base/errors.ts';

export interface MappingFault {
  mapping: string;
  topics?: string[];
  reason: string;
}

/** Finds the event source mappings that have stopped reading. One whose state cannot be read counts too. */
export async function stalledMappings(client: LambdaClient, ids: readonly string[]): Promise<MappingFault[]> {
  const faults = await inParallel(ids, async (mapping): Promise<MappingFault[]> => {
    try {
      const { State, StateTransitionReason, LastProcessingResult, Topics } = await client.send(
        new GetEventSourceMappingCommand({ UUID: mapping }),
      );
      if (LastProcessingResult?.startsWith('PROBLEM'))
        return [{ mapping, topics: Topics, reason: LastProcessingResult }];
      if (State !== 'Disabled') return [];
      return [{ mapping, topics: Topics, reason: `It is disabled (${StateTransitionReason}).` }];
    } catch (error) {
      return [{ mapping, reason: messageOf(error) }];
    }
  });
  return faults.flat();
}
