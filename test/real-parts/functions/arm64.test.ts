// The functions on the processor that they are deployed for. Only the layer's own DuckDB is in reach.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { column, statuses, uploadUnannounced } from '../../../localstack/test/lake.ts';
import { launch, outputOf } from '../../support/cli.ts';
import { armNode } from './programs.ts';
import { codeFolder, environmentOf, postEvent, queueEvent } from './sandbox.ts';

/** Where Debian's libc6-arm64-cross and libstdc++6-arm64-cross put their libraries. */
const ARM_LIBRARIES = '/usr/aarch64-linux-gnu';

async function invoke(service: string, event: object) {
  const script = [join(import.meta.dirname, 'invoke.mjs'), join(codeFolder(), `${service}.mjs`)];
  const options = { env: await environmentOf(service), input: JSON.stringify(event) };
  const output = await outputOf(launch('qemu-aarch64', ['-L', ARM_LIBRARIES, armNode(), ...script], options));
  const { arch, node, answer } = JSON.parse(output.trimEnd().split('\n').at(-1)!);
  expect([arch, node]).toEqual(['arm64', expect.stringMatching(/^v24\./)]);
  return answer;
}

test('on arm64, ingest loads a file and read queries it', { timeout: 900_000 }, async () => {
  const lines = Array.from({ length: 1000 }, (_, id) => `${id},name ${id % 7},${id}.25,2026-12-01\n`);
  const [message = ''] = await uploadUnannounced(['armed/a.csv', `id,name,price,day\n${lines.join('')}`]);
  expect(await invoke('ingest', queueEvent(message))).toEqual({ batchItemFailures: [] });
  expect(await statuses('armed')).toEqual({ 'armed/a.csv': 'committed' });

  const totals = 'count(*) AS n, sum(price) AS total, count(DISTINCT name) AS names, max(day) AS day';
  const { statusCode, body } = await invoke(
    'read',
    postEvent('/v1/query', JSON.stringify({ sql: `SELECT ${totals} FROM armed` })),
  );
  expect([statusCode, JSON.parse(body).rows]).toEqual([
    200,
    [{ n: 1000, total: 499_750, names: 7, day: '2026-12-01' }],
  ]);
  // What arm64 wrote, this machine's DuckDB reads too.
  expect(await column('SELECT sum(id) FROM armed')).toEqual([499_500]);
});
