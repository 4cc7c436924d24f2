// The scratch schema of one run, and the lake in which it is tried.
import { randomBytes } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { JobRun } from '../../lib/jobs/records.ts';
import type { LakeParts } from '../../lib/lake/lake-parts.ts';
import { Lake } from '../../lib/lake/lake.ts';
import { lakeParts } from '../../lib/lake/open.ts';

/** It holds the time at which its run began, in seconds, and then a random part. */
const SCHEMA = /^silt_doctor_(\d{10})_[\da-f]{12}$/;
const ABANDONED_MS = 2 * 3_600_000;

export const TABLE = 'trial';

/** Whether this is the schema of a run that was killed before it could clean up. */
export function isAbandoned(schema: string): boolean {
  return Date.now() - Number(SCHEMA.exec(schema)?.[1]) * 1000 > ABANDONED_MS;
}

export class Trial {
  readonly startMs = Date.now();
  readonly schema = `silt_doctor_${Math.floor(this.startMs / 1000)}_${randomBytes(6).toString('hex')}`;
  readonly table = `${this.schema}.${TABLE}`;
  /** Names the column of each result that the run stores. Unlike the schema, it can be in nobody else's result. */
  readonly resultColumn = `doctor_${randomBytes(16).toString('hex')}`;
  readonly parts: LakeParts;
  readonly lake: Lake;
  /** The rows that are known to be committed. Each is named after the check that wrote it. */
  readonly committed: string[] = [];

  static async open(location: string): Promise<Trial> {
    // With these limits a job is cut into a task for each file, however small. Warnings may name users' tables.
    const limits = { jobBytes: 1, taskBytes: 1 };
    return new Trial(await lakeParts(location, { limits, onWarning: () => undefined }));
  }

  private constructor(parts: LakeParts) {
    const { startJob } = parts;
    // The plan is made here, because the stack's own limits would do so small a job in one step, with no tasks.
    const planAndStart = async (job: JobRun): Promise<void> => {
      await this.lake.jobs.worker.step(job);
      await startJob?.(job);
    };
    this.parts = parts;
    this.lake = new Lake({ ...parts, startJob: startJob && planAndStart });
  }

  /** The text of a CSV file whose one row is named after a check. */
  csvOf(check: string): string {
    return `name,is_updated\n${check},false\n`;
  }

  /** Gives `work` that text as the local file `<check>.csv`. */
  async withFile<T>(check: string, work: (path: string) => Promise<T>): Promise<T> {
    const folder = await mkdtemp(join(this.parts.scratchFolder, 'silt-doctor-'));
    try {
      const path = join(folder, `${check}.csv`);
      await writeFile(path, this.csvOf(check));
      return await work(path);
    } finally {
      await rm(folder, { recursive: true });
    }
  }
}
