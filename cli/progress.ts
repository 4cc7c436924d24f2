import type { SingleBar } from 'cli-progress';

const QUIET_MS = 700;

/** Runs `work` with a bar on stderr, if that is a terminal and the work takes a while. */
export async function withProgress<T>(
  label: string,
  work: (onProgress?: (fraction: number) => void) => Promise<T>,
): Promise<T> {
  if (!process.stderr.isTTY) return work();
  const progress = await import('cli-progress');
  let bar: SingleBar | undefined;
  const timer = setTimeout(() => {
    bar = new progress.SingleBar(
      { format: '{label} {bar} {percentage}%  {duration_formatted}', clearOnComplete: true },
      progress.Presets.shades_classic,
    );
    bar.start(1, 0, { label });
  }, QUIET_MS);
  try {
    // At 1 the bar would take itself down, though a commit is still to come.
    return await work((fraction) => bar?.update(Math.min(fraction, 0.99)));
  } finally {
    clearTimeout(timer);
    bar?.stop();
  }
}
