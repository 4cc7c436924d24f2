// Runs with each test file, and fails it if a role has made a call that its policy does not allow. The code may have
// caught the refusal, or met it in the background, so the file's own tests can pass all the same.
import { afterAll, expect, inject } from 'vitest';
import { takeRefusals } from './calls.ts';

/** foreign.test.ts registers a table in this bucket, to see it refused. */
const BARRED = /:::not-given\b/;

afterAll(() => {
  expect(takeRefusals(inject('emulator')).filter(({ resource }) => !BARRED.test(resource))).toEqual([]);
});
