import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { localElsewhere } from '../../lib/storage/elsewhere.ts';
import { awsStorage } from '../../lib/storage/s3/aws-storage.ts';
import { temporaryFolder, writeFiles } from '../support/lake.ts';
import { expectHadoopTablesToWork } from './hadoop-tables.ts';

function statusOf(path: string, pathSuffix = '') {
  const stats = statSync(path);
  const type = stats.isDirectory() ? 'DIRECTORY' : 'FILE';
  return { pathSuffix, type, length: stats.size, modificationTime: Math.floor(stats.mtimeMs) };
}

/** Stands in for WebHDFS, with pages of two names. test/engines/hdfs.test.ts has Hadoop itself. */
async function standIn(folder: string) {
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url!, 'http://127.0.0.1');
    const { op, offset, length, startafter = '', 'user.name': user } = Object.fromEntries(searchParams);
    const path = join(folder, decodeURIComponent(pathname).replace('/webhdfs/v1/warehouse', ''));
    const json = (status: number, body: object) => response.writeHead(status).end(JSON.stringify(body));
    const fail = (status: number, exception: string, message: string) =>
      json(status, { RemoteException: { exception, message } });
    if (user && user !== userInfo().username) return fail(403, 'AccessControlException', 'Permission denied');
    if (!statSync(path, { throwIfNoEntry: false })) return fail(404, 'FileNotFoundException', path);
    if (op === 'GETFILESTATUS') return json(200, { FileStatus: statusOf(path) });
    if (op === 'OPEN') return response.end(readFileSync(path).subarray(+offset!, +offset! + +length!));
    const names = readdirSync(path)
      .toSorted()
      .filter((name) => name > startafter);
    const FileStatus = names.slice(0, 2).map((name) => statusOf(join(path, name), name));
    const remainingEntries = names.length - FileStatus.length;
    return json(200, {
      DirectoryListing: { partialListing: { FileStatuses: { FileStatus } }, remainingEntries },
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  return { port: (server.address() as AddressInfo).port, stop };
}

test('a table in Hadoop is registered, queried and cloned, and its cluster can then be shut down', async () => {
  let server: Awaited<ReturnType<typeof standIn>> | undefined;
  const t = await expectHadoopTablesToWork(async (folder) => (server = await standIn(folder)).port, 100);
  server!.stop();
  await t.expectCopyToStand();
  await expect(t.lake.sql('FROM old')).rejects.toMatchObject({ code: 'location_unreachable' });
  await t.lake.sql('DROP TABLE s; DROP TABLE cloned');
  expect((await t.lake.tables()).rows.map(({ name }) => name)).toEqual(['copy', 'old']);
});

test('a listing is in the order of its keys, from any key on', async () => {
  const keys = ['a-1', 'a.txt', 'a/b/c', 'a/d', 'a0', 'ab/c', 'b'];
  const folder = temporaryFolder();
  writeFiles(folder, Object.fromEntries(keys.map((key) => [key, key])));
  const store = await localElsewhere(systemRuntime)(
    `webhdfs://127.0.0.1:${(await standIn(folder)).port}/warehouse`,
  );
  for (const after of ['', 'a', ...keys])
    expect((await toArray(store.list('', after))).map(({ key }) => key)).toEqual(
      keys.filter((key) => key > after),
    );
  expect(await store.listFolders('')).toEqual(['a', 'ab']);
});

test('a function sends Hadoop nothing, and a wrong address is explained without its token', async () => {
  const url = `webhdfs://127.0.0.1:${(await standIn(temporaryFolder())).port}/warehouse`;
  const { elsewhere } = awsStorage({ lakeBucket: 'lake', isInFunction: true }, systemRuntime);
  await expect((await elsewhere(url)).head('a')).rejects.toThrow(/functions do not reach Hadoop/);
  for (const wrong of ['hdfs://127.0.0.1:8020/t', `${url}?delegation=SECRET`, `${url}/../t`])
    await expect(elsewhere(wrong)).rejects.toThrow(/^(?!.*SECRET).*webhdfs:\/\/host:port\/path/);
});
