// Brings about the answers and messages that pages show, and compares them.
import { expect, vi } from 'vitest';
import { memoryStore } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';
import { parseSilt, sourceIn } from './parse.ts';
import type { Reader } from './reader.ts';
import { expectFields, expectMessage, expectShown } from './shown.ts';

export async function versionsAnswer(shown: string, { request }: Reader) {
  expectFields(await (await request('/v1/query', { sql: 'FROM orders', versions: {} })).json(), shown);
}

export async function datasetAnswer(shown: string, { request }: Reader) {
  expectFields(await (await request('/v1/tables/orders/dataset?shards=2&tag=first', {})).json(), shown);
}

export async function connectionRequest(shown: string, { request }: Reader) {
  const { id }: any = await (await request('/v1/connections', {})).json();
  const response = await request('/v1/sql', JSON.parse(shown.replace(/\w+…/, id)));
  expect(response.headers.get('Silt-Transaction')).toBe('open');
}

/** The page's lake has such low limits that any OPTIMIZE is a job. It ends too soon to be seen in progress. */
export async function jobExchange(shown: string, { request }: Reader) {
  const lines = shown
    .trim()
    .split('\n')
    .map((line) => line.replace(/^[^{]*/, ''));
  const [post, accepted, ended] = [lines[0], lines[1], lines.at(-1)];
  const response = await request(/^POST (\S+)/.exec(shown)![1]!, JSON.parse(post!));
  const job: any = await response.json();
  expect(shown).toContain(
    `${response.status}  Location: ${response.headers.get('Location')!.replace(job.id, '')}`,
  );
  expectFields(job, accepted!);
  const poll = async (): Promise<any> => (await request(/^GET (\S+\/)/m.exec(shown)![1]! + job.id)).json();
  await vi.waitFor(async () => expect((await poll()).status).toBe('succeeded'), { timeout: 60_000 });
  expectFields(await poll(), ended!);
}

export async function queryRefusal(shown: string) {
  const limits = { cacheBytes: 2000, jobBytes: 2000 };
  const { lake } = testLake({ store: memoryStore(), limits, gluePrefix: 'siltlake__' });
  await lake.sql('CREATE TABLE events AS SELECT (hash(range) >> 1)::BIGINT AS n FROM range(5000)');
  const refusal = await lake
    .sql('SELECT median(n) FROM events')
    .then(JSON.stringify, (error) => error.message);
  expectMessage(refusal, shown.replace(/[\d.]+ GiB/g, '…'));
}

export async function dateRejection(shown: string) {
  const { load, rejection } = testLake();
  await load('orders/a.csv', 'day\n2026-04-01\n');
  expectMessage(await rejection('orders/b.csv', 'day\n03/04/2026\n'), shown);
}

/** The block is a query, with the row that it finds as a comment. */
export async function badRecord(shown: string, { lake }: Reader) {
  await lake.sql('CREATE TABLE clicks (price DOUBLE)');
  const value = Buffer.from('{"price": "n/a"}');
  await lake
    .table('clicks')
    .consume([{ system: 'kafka', stream: 'clicks', partition: '3', offset: 1207n, timestampMs: 0, value }]);
  const { rows } = await lake.sql(shown);
  expectShown(rows.map((row) => `${Object.values(row).join(' | ')}\n`).join(''), shown.split('\n-- ')[1]!);
}

export async function assistantSettings(shown: string, { lake }: Reader) {
  const { command, args } = JSON.parse(shown).mcpServers.lake;
  expect(command).toBe('silt');
  await parseSilt(lake, args);
}

/** Only a deployed lake gives these findings, so the source stands for it. */
export function doctorFindings(shown: string) {
  const source = sourceIn('cli/doctor');
  const sentences = shown
    .trim()
    .split('\n')
    .map((line) => line.split('  ').at(-1)!);
  expect(sentences.filter((sentence) => !source.includes(`'${sentence}'`))).toEqual([]);
}
