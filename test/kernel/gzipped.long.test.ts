import { createHash } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { GrowingFile } from '../../lib/base/growing-file.ts';
import { ChunkFile } from '../../lib/formats/kernel/chunk-file.ts';
import { encodedChunks } from '../../lib/formats/kernel/chunks.ts';
import { testLake } from '../support/lake.ts';
import { withEngine } from './differential.ts';

const ROWS = 70_000;
const hashOf = (id: number) => createHash('sha512').update(String(id)).digest('base64');
const TEXT = `id,s\n${Array.from({ length: ROWS }, (_, id) => `${id},"${hashOf(id)}\n"\n`).join('')}`;
const PACKED = gzipSync(TEXT, { level: 1 });
const TOTALS = 'SELECT count(*) AS n, sum(id)::DOUBLE AS total, sum(len(s))::DOUBLE AS letters FROM t';
const SUM = (ROWS * (ROWS - 1)) / 2;

test('a large gzipped file is encoded once, while it is decompressed', async () => {
  const t = testLake();
  const [reach, finish] = [vi.spyOn(GrowingFile.prototype, 'reach'), vi.spyOn(ChunkFile.prototype, 'finish')];
  onTestFinished(() => void vi.restoreAllMocks());
  await t.load('t/a.csv.gz', PACKED);
  expect(await t.rows(TOTALS)).toEqual([{ n: ROWS, total: SUM, letters: 89 * ROWS }]);
  // The sample waits once, and then each chunk.
  expect(reach.mock.calls.length).toBeGreaterThan(1);
  expect(finish).toHaveBeenCalledOnce();
});

test('a gzipped file of two members, with a late fraction, loads whole', async () => {
  const t = testLake();
  const second = gzipSync(`0.5,${'x'.repeat(50)}\n`.repeat(100_000));
  await t.load('t/a.csv.gz', Buffer.concat([PACKED, second]));
  expect(await t.rows(TOTALS)).toEqual([
    { n: ROWS + 100_000, total: SUM + 50_000, letters: 89 * ROWS + 5e6 },
  ]);
});

test('a gzipped file whose checksum is wrong is rejected, though its rows were encoded', async () => {
  const damaged = Buffer.from(PACKED);
  damaged[damaged.length - 6]! ^= 1;
  expect(await testLake().rejection('t/a.csv.gz', damaged)).toMatch(/gzip data is cut off or damaged/);
});

test('the kernel never takes the end of a growing file for the end of its text', () =>
  withEngine((engine) =>
    engine.withSession(undefined, async (session) => {
      const text = '1\n22\n333\n4444\n55555\n';
      let finished = 0;
      for (let chunkBytes = 1; chunkBytes <= text.length; chunkBytes++) {
        const file = new GrowingFile(await session.newFile(''));
        const reach = file.reach.bind(file);
        let written = 0;
        file.reach = (bytes) => {
          appendFileSync(file.path, text.slice(written, bytes));
          file.grewTo((written = Math.max(written, bytes)));
          if (bytes > text.length) file.end('whole');
          return reach(bytes);
        };
        const layout = { framing: 'csv', separator: ',', hasHeaderRow: false, chunkBytes } as const;
        const columns = [{ header: 'a', kind: 'integer', width: 8, limit: 99_999n } as const];
        let [rows, last]: [number, unknown] = [0, undefined];
        for await (const chunk of encodedChunks(
          { layout, columns, paths: [file.path], size: text.length, lineBytes: 100 },
          file,
        )) {
          rows += chunk?.rows ?? Number.NaN;
          last = chunk?.columns[0]?.bounds?.[1] ?? last;
        }
        // It declines where a row is longer than a chunk.
        if (Number.isNaN(rows)) continue;
        expect([rows, last]).toEqual([5, 55_555n]);
        finished++;
      }
      expect(finished).toBe(text.length - 5);
    }),
  ));
