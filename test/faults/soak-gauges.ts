// What the soak measures of a server, from outside through /proc and from inside through soak-probe.cjs.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Launched } from '../support/cli.ts';

const MIB = 1024 * 1024;
/** Linux reports CPU time in hundredths of a second. */
const TICKS_PER_SECOND = 100;

export interface Gauge {
  name: string;
  /** It may grow by this much from the run's fifth tenth to its last. */
  slack: number;
  /** A statement that is running adds to a reading, so the least of a tenth counts, and not the median. */
  takesLeast?: boolean;
  read(): number;
}

export function fileSizes(path: string): number[] {
  try {
    const stats = statSync(path);
    return stats.isDirectory()
      ? readdirSync(path).flatMap((name) => fileSizes(join(path, name)))
      : [stats.size];
  } catch {
    return [];
  }
}

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export function cpuSeconds({ child }: Launched) {
  const [user, system] = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

const residentMib = (pid: unknown) =>
  Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${String(pid)}/status`, 'utf8'))?.[1]) / 1024;

export function serverGauges(name: string, { child, output }: Launched, scratch: string): Gauge[] {
  const probed = (key: string) => () =>
    JSON.parse(output.stdout.match(/(?<=^memory ).*\n/gm)?.at(-1) ?? '{}')[key] / MIB;
  return [
    { name: 'resident, MiB', slack: 32, read: () => residentMib(child.pid) },
    { name: 'JavaScript heap, MiB', slack: 4, read: probed('heapUsed') },
    { name: 'external, MiB', slack: 4, read: probed('external') },
    { name: 'DuckDB, MiB', slack: 8, takesLeast: true, read: probed('duckdb') },
    { name: 'scratch, MiB', slack: 1, read: () => sum(fileSizes(scratch)) / MIB },
    { name: 'scratch files', slack: 4, read: () => fileSizes(scratch).length },
    { name: 'file descriptors', slack: 4, read: () => readdirSync(`/proc/${child.pid}/fd`).length },
  ].map((gauge) => ({ ...gauge, name: `${name}: ${gauge.name}` }));
}

/** `silt pg` runs PGlite in its only child process, from the first query of the catalog on. */
export function catalogGauge({ child: { pid } }: Launched): Gauge {
  const read = () => {
    const child = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim();
    return child === '' ? Number.NaN : residentMib(child);
  };
  return { name: 'pg: its catalog, resident, MiB', slack: 32, read };
}
