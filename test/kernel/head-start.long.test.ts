import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { sha256 } from '../../lib/base/hash.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { ChunkFile } from '../../lib/formats/kernel/chunk-file.ts';
import { TextStager } from '../../lib/ingest/convert/stage-text.ts';
import type { Bucket } from '../../lib/storage/bucket.ts';
import { BucketStore } from '../../lib/storage/bucket-store.ts';
import { memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const ROWS = 65_000;
const PIECE_BYTES = 64 * 1024;
const TOTALS = 'SELECT count(*) AS n, sum(id)::DOUBLE AS total, min(side) AS low, max(side) AS high FROM t';
const totalsOf = (side: string) => [{ n: ROWS, total: (ROWS * (ROWS - 1)) / 2, low: side, high: side }];

const hashOf = (id: number) => createHash('sha512').update(String(id)).digest('base64');
const TEXT = `id,side,s\n${Array.from({ length: ROWS }, (_, id) => `${id},?,${hashOf(id)}\n`).join('')}`;

/** A landing bucket whose first download holds back its last bytes until the kernel has begun, and then runs `atEnd`. */
function slowLanding(atEnd: () => Promise<void> = async () => undefined) {
  const [begin, finish] = [vi.spyOn(TextStager.prototype, 'begin'), vi.spyOn(ChunkFile.prototype, 'finish')];
  onTestFinished(() => void vi.restoreAllMocks());
  const objects = memoryStore();
  const seen = { downloads: 0, finish };
  async function* slowly(bytes: Buffer) {
    let at = 0;
    for (; at < bytes.length - PIECE_BYTES; at += PIECE_BYTES) {
      yield bytes.subarray(at, at + PIECE_BYTES);
      await setTimeout(1);
    }
    await vi.waitFor(() => expect(begin).toHaveBeenCalled(), { timeout: 20_000 });
    await atEnd();
    yield bytes.subarray(at);
  }
  const open: Bucket['open'] = async (key) => {
    const { bytes, ...info } = (await objects.get(key))!;
    return { info, body: Readable.from(++seen.downloads === 1 ? slowly(bytes) : [bytes]) };
  };
  const bucket = new BucketStore({ open } as Bucket, systemRuntime);
  const landing = new Proxy(objects, {
    get: (target: any, name) =>
      name === 'download' ? bucket.download.bind(bucket) : target[name]?.bind(target),
  });
  return { t: testLake({ landing }), objects, seen };
}

test('large files that arrive together are encoded once, while they are hashed', async () => {
  const [begin, finish] = [vi.spyOn(TextStager.prototype, 'begin'), vi.spyOn(ChunkFile.prototype, 'finish')];
  onTestFinished(() => void vi.restoreAllMocks());
  const append = vi.spyOn(ChunkFile.prototype, 'append');
  const t = testLake();
  await t.dropAll({ 't/b.csv': TEXT.replaceAll('?', 'p'), 't/a.csv': TEXT.replaceAll('?', 'q') });
  expect(
    await t.rows('SELECT _source_file AS file, side, count(*) AS n FROM t GROUP BY ALL ORDER BY ALL'),
  ).toEqual([
    { file: 't/a.csv', side: 'q', n: ROWS },
    { file: 't/b.csv', side: 'p', n: ROWS },
  ]);
  expect(begin).toHaveBeenCalledOnce();
  const [{ path }] = finish.mock.contexts as [ChunkFile];
  expect([
    finish.mock.calls.length,
    append.mock.contexts.filter((file) => (file as ChunkFile).path !== path),
  ]).toEqual([1, []]);
});

describe.each([
  ['t/a.csv', (text: string) => Buffer.from(text)],
  ['t/a.csv.gz', (text: string) => gzipSync(text, { level: 1 })],
])('%s in a bucket', (key, pack) => {
  const [first, second] = ['p', 'q'].map((side) => pack(TEXT.replaceAll('?', side))) as [Buffer, Buffer];

  test('is hashed and encoded once, while it is downloaded', async () => {
    const { t, seen } = slowLanding();
    expect((await t.load(key, first)).sha256).toBe(sha256(first));
    expect(await t.rows(TOTALS)).toEqual(totalsOf('p'));
    expect([seen.downloads, seen.finish.mock.calls.length]).toEqual([1, 1]);
  });

  test('loads whole after its download broke off', async () => {
    const { t, seen } = slowLanding(() => Promise.reject(new Error('reset')));
    expect((await t.load(key, first)).sha256).toBe(sha256(first));
    expect(await t.rows(TOTALS)).toEqual(totalsOf('p'));
    expect(seen.downloads).toBe(2);
  });

  test('gives no mixed rows where it was replaced before the retry', async () => {
    const { t, objects } = slowLanding(async () => {
      await objects.put(key, second);
      throw new Error('reset');
    });
    await objects.put(key, first);
    const event = (await objects.head(key))!;
    expect(await t.lake.files.land([event])).toMatchObject({ receipts: [], failures: [] });

    // S3 gives the same ETag to the same bytes, so the first content comes back under its old one.
    await objects.put(key, first);
    vi.spyOn(objects, 'head').mockResolvedValue(event);
    const { receipts } = await t.lake.files.land([event]);
    expect(receipts).toMatchObject([{ status: 'committed', sha256: sha256(first) }]);
    expect(await t.rows(TOTALS)).toEqual(totalsOf('p'));
  });
});
