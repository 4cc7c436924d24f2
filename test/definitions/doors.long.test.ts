import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { handleDeployment } from '../../lib/aws/deployment-events.ts';
import { testLake } from '../support/lake.ts';

test('definitions are planned, applied and dumped over HTTP', async () => {
  const { lake, rows } = testLake();
  const app = createApp(lake, {
    callerOf: () => 'ada',
    onError: (error) => expect.unreachable(String(error)),
  });
  const post = async (verb: string, sql: string, more = {}) => {
    const body = JSON.stringify({ files: { 'a.sql': sql }, variables: { name: 't' }, ...more });
    const answer = await app.request(`/v1/definitions/${verb}`, { method: 'POST', body });
    return { ...((await answer.json()) as any), status: answer.status };
  };
  const created = { status: 200, changes: [{ action: 'create', kind: 'table', name: 'main.t' }] };
  expect(await post('plan', 'CREATE TABLE ${name} (a INT, b INT)')).toMatchObject(created);
  expect(await rows('SHOW TABLES')).toEqual([]);
  expect(await post('apply', 'CREATE TABLE ${name} (a INT, b INT)')).toMatchObject(created);
  expect(await rows('DESCRIBE HISTORY t')).toMatchObject([{ userName: 'ada' }]);

  expect(await post('apply', 'CREATE TABLE t (a INT)')).toMatchObject({
    status: 409,
    code: 'would_lose_data',
  });
  expect(await post('apply', 'CREATE TABLE t (')).toMatchObject({ status: 400, code: 'invalid_sql' });
  expect((await lake.jobs.list()).map(({ status }) => status)).toEqual(['succeeded']);
  expect(await post('apply', 'CREATE TABLE t (a INT)', { allowLoss: true })).toMatchObject({ status: 200 });
  const { files } = (await (await app.request('/v1/definitions')).json()) as any;
  expect(files['main/t.sql']).toContain('CREATE TABLE main.t (\n  a INT\n)');
});

test('a deployment applies its files and says why not, and neither a rollback nor a delete drops anything', async () => {
  const { lake, column } = testLake();
  const answers: any[] = [];
  const server = createServer((request, response) => {
    void json(request).then((body) =>
      response.end(answers.push({ ...(body as object), type: request.headers['content-type'] }) && ''),
    );
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const send = async (
    RequestType: string,
    sql: string,
    { status = 'UPDATE_IN_PROGRESS', AllowLoss = 'false' } = {},
  ) => {
    const deployment = {
      definitions: lake.definitions,
      readAsset: async () => JSON.stringify({ 'a.sql': sql }),
      stackStatus: async () => status,
      onApplied: () => undefined,
    };
    const event: any = {
      RequestType,
      RequestId: 'r',
      StackId: 's',
      LogicalResourceId: 'l',
      ResponseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
      ResourceProperties: { Name: 'cdk', AllowLoss, Variables: { name: 't' } },
    };
    await handleDeployment(deployment, event, new AbortController().signal);
    return answers.at(-1);
  };

  expect(await send('Create', 'CREATE TABLE ${name} (a STRING)')).toEqual({
    Status: 'SUCCESS',
    RequestId: 'r',
    StackId: 's',
    LogicalResourceId: 'l',
    PhysicalResourceId: 'definitions',
    type: undefined,
  });
  await lake.sql("INSERT INTO t VALUES ('secret')");
  expect(await send('Update', '')).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringContaining('allowLoss: true'),
  });
  const misfit = await send('Update', 'CREATE TABLE t (a INT)');
  expect([misfit.Status, misfit.Reason.includes('secret')]).toEqual(['FAILED', false]);
  const rollback = { status: 'UPDATE_ROLLBACK_IN_PROGRESS', AllowLoss: 'true' };
  expect(await send('Update', '', rollback)).toMatchObject({ Status: 'SUCCESS' });
  expect(await send('Delete', '', { AllowLoss: 'true' })).toMatchObject({ Status: 'SUCCESS' });
  expect(await column('FROM t')).toEqual(['secret']);
  await send('Update', '', { AllowLoss: 'true' });
  expect(await column('SHOW TABLES')).toEqual([]);
});
