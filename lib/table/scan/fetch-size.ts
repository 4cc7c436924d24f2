// Refuses a scan of remote files that cannot fit on the scratch disk, before any of its rows is fetched.
import { present, sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { formatBytes, type Limits } from '../../base/limits.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { openParquet } from '../../storage/parquet-object.ts';
import { locate } from './file-urls.ts';

const SAMPLED_FOOTERS = 16;

interface File {
  url: string;
  size: number;
}

/** The share of a file that these columns take, by its footer. */
async function shareOf(snapshot: Snapshot, { url, size }: File, names: Set<string>): Promise<number> {
  const { store, key } = await locate(snapshot, url);
  const { metadata } = await openParquet(store, { key, size });
  const chunks = metadata.row_groups.flatMap(({ columns }) =>
    columns.flatMap(({ meta_data: meta }) => meta ?? []),
  );
  const wanted = chunks.filter((chunk) => names.has(chunk.path_in_schema[0]?.toLowerCase() ?? ''));
  return sum(wanted.map((chunk) => Number(chunk.total_compressed_size))) / size;
}

export async function assertFetchFits(
  snapshot: Snapshot,
  files: readonly File[],
  columns: readonly string[],
  { cacheBytes }: Limits,
): Promise<void> {
  const totalBytes = sum(files.map(({ size }) => size));
  if (totalBytes <= cacheBytes || columns.length === 0) return;
  // The files at evenly spaced bytes, so that each counts by its size.
  const sample: File[] = [];
  let endBytes = 0;
  for (const file of files) {
    endBytes += file.size;
    while (((sample.length + 0.5) * totalBytes) / SAMPLED_FOOTERS < endBytes) sample.push(file);
  }
  const names = new Set(columns.map((name) => name.toLowerCase()));
  // A file that cannot be read is named when it is fetched.
  const shares = new Map(
    await inParallel(
      new Set(sample),
      async (file) => [file, await shareOf(snapshot, file, names).catch(() => 0)] as const,
    ),
  );
  const bytes = (totalBytes * sum(sample.map((file) => present(shares.get(file))))) / sample.length;
  if (bytes <= cacheBytes) return;
  throw new SiltError(
    'query_too_large',
    `This would read about ${formatBytes(bytes)} of ${snapshot.name}, and there is room for ${formatBytes(cacheBytes)}. Filter on more, select fewer columns, or raise SILT_LIMIT_CACHE_BYTES.`,
  );
}
