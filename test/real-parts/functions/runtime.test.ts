// The handlers under AWS's own runtime, which kills a function that runs out of time and starts another on the same /tmp.
import { expect, onTestFinished, test } from 'vitest';
import { startGate } from '../../../localstack/gate.ts';
import { column, emulator, lake, statuses, uploadUnannounced } from '../../../localstack/test/lake.ts';
import { postEvent, queueEvent, startSandbox } from './sandbox.ts';

/** It must outlast a cold start, and end before the SDK gives up on a silent connection after 30 s. */
const TIMEOUT_SECONDS = 25;
const TIMED_OUT = { said: `Task timed out after ${TIMEOUT_SECONDS}.00 seconds` };

/** Lets a function run out of time after it has claimed its version, and before it has written the log entry. */
async function timedOut(service: string, event: object) {
  const gate = await startGate(emulator.url);
  onTestFinished(() => gate.stop());
  const sandbox = await startSandbox(service, { timeoutSeconds: TIMEOUT_SECONDS, endpoint: gate.url });
  expect(await gate.shutDuring(() => sandbox.invoke(event), 'hang')).toEqual(TIMED_OUT);
  expect(gate.stopped()).toBe(1);
  const [dead = '', ...others] = sandbox.scratchFolders();
  expect([dead, others]).toEqual([expect.stringMatching(/^siltlake-\w+-1\./), []]);
  const expectScratchCleared = () => {
    expect(sandbox.scratchFolders()).toEqual([expect.stringMatching(/^siltlake-\w+-1\./)]);
    expect(sandbox.scratchFolders()).not.toContain(dead);
  };
  return { sandbox, expectScratchCleared };
}

const sql = JSON.stringify({ sql: 'SELECT 42 AS n' });

test.each([
  ['read', postEvent('/v1/query', sql), { statusCode: 200, body: expect.stringContaining('{"n":42}') }],
  ['write', postEvent('/v1/sql', sql), { statusCode: 200, body: expect.stringContaining('{"n":42}') }],
  ['sharing', postEvent('/delta-sharing/shares', ''), { statusCode: 401 }],
  ['after-commit', { Records: [] }, { batchItemFailures: [] }],
  ['maintain', { action: 'tables', after: '', machine: lake.stateMachine }, { next: '' }],
  ['sweep', {}, {}],
  ['watch', {}, { late: [] }],
])('the runtime loads and calls %s', async (service, event, answer) => {
  expect(lake.functions).toHaveProperty([service]);
  const sandbox = await startSandbox(service);
  const answered = await sandbox.invoke(event);
  expect(answered, sandbox.log()).toMatchObject(answer);
  expect(answered).not.toHaveProperty('errorType');
  expect(answered).not.toHaveProperty('said');
});

test('a POST that timed out in its commit is committed once when it is sent again', async () => {
  const event = postEvent('/v1/tables/timed_post/rows', 'id\n1\n2\n', { 'idempotency-key': 'once' });
  const { sandbox, expectScratchCleared } = await timedOut('write', event);
  const { statusCode, body } = await sandbox.invoke(event);
  expect([statusCode, JSON.parse(body)]).toEqual([200, { version: 0, rows: 2 }]);
  expect(await column('SELECT id FROM timed_post ORDER BY id')).toEqual([1, 2]);
  expectScratchCleared();
});

test('a file whose load timed out in its commit is loaded once when its message comes again', async () => {
  const [message = ''] = await uploadUnannounced(['timed_file/a.csv', 'id\n1\n2\n']);
  const { sandbox, expectScratchCleared } = await timedOut('ingest', queueEvent(message));
  expect(await sandbox.invoke(queueEvent(message, 2)), sandbox.log()).toEqual({ batchItemFailures: [] });
  expect(await statuses('timed_file')).toEqual({ 'timed_file/a.csv': 'committed' });
  expect(await column('SELECT id FROM timed_file ORDER BY id')).toEqual([1, 2]);
  expectScratchCleared();
});
