// Refuses a scan of remote files that cannot fit on the scratch disk, before any of its rows is fetched.
import { present, sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { formatBytes, type Limits } from '../../base/limits.ts';
import { WHOLE_FILE_BYTES } from '../../engine/file-cache.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { openParquet } from '../../storage/parquet-object.ts';
import { locate } from './file-urls.ts';

const SAMPLED_FOOTERS = 16;

interface File {
  url: string;
  size: number;
}

/** The share of a file that must be fetched for these columns, by its footer. */
async function shareOf(snapshot: Snapshot, { url, size }: File, names: Set<string>): Promise<number> {
  if (size <= WHOLE_FILE_BYTES) return 1;
  const { store, key } = await locate(snapshot, url);
  const { metadata } = await openParquet(store, { key, size });
  const chunks = metadata.row_groups.flatMap(({ columns }) =>
    columns.flatMap(({ meta_data: meta }) => meta ?? []),
  );
  const wanted = chunks.filter((chunk) => names.has(chunk.path_in_schema[0]?.toLowerCase() ?? ''));
  return (metadata.metadata_length + sum(wanted.map((chunk) => Number(chunk.total_compressed_size)))) / size;
}

/** About how many bytes these columns take to fetch, by a sample. With no columns, that is still the footers and the small files. */
export async function columnBytes(
  snapshot: Snapshot,
  files: readonly File[],
  columns: readonly string[],
): Promise<number> {
  const totalBytes = sum(files.map(({ size }) => size));
  if (totalBytes === 0) return 0;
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
  return (totalBytes * sum(sample.map((file) => present(shares.get(file))))) / sample.length;
}

export async function assertFetchFits(
  snapshot: Snapshot,
  files: readonly File[],
  columns: readonly string[],
  { cacheBytes }: Limits,
): Promise<void> {
  if (sum(files.map(({ size }) => size)) <= cacheBytes) return;
  const bytes = await columnBytes(snapshot, files, columns);
  if (bytes <= cacheBytes) return;
  throw new SiltError(
    'query_too_large',
    `This would read about ${formatBytes(bytes)} of ${snapshot.name}, and there is room for ${formatBytes(cacheBytes)}. Filter on more, select fewer columns, or raise SILT_LIMIT_CACHE_BYTES.`,
  );
}
