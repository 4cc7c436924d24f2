import { expect, test } from 'vitest';
import { Traces } from '../../cli/doctor/stack/traces.ts';
import type { Trial } from '../../cli/doctor/trial.ts';
import { toArray } from '../../lib/base/collections.ts';
import type { DeployedLocation } from '../../lib/storage/s3/aws-stack.ts';
import { memoryStore } from '../support/faults.ts';

test("the doctor deletes its own results, and not someone's listing that names its schema", async () => {
  const results = memoryStore();
  const trial = { schema: 'silt_doctor_1', resultColumn: 'doctor_2', startMs: 0 };
  const parts = { stores: { signer: { results } } };
  await results.put('ours', Buffer.from('doctor_2\nx\n'));
  await results.put('theirs', Buffer.from('table\nsilt_doctor_1.trial\n'));
  const [eraseResults] = new Traces({} as DeployedLocation, { ...trial, parts } as unknown as Trial).others;
  await eraseResults!(trial.schema);
  expect((await toArray(results.list(''))).map(({ key }) => key)).toEqual(['theirs']);
});
