import type { Lake } from '../../../lib/lake/index.ts';

/** What each part of a stored lake is written with. */
export interface Maker {
  lake: Lake;
  folder: string;
  /** Writes files into landing, loads them, and waits for the pipelines. */
  land(this: void, files: Record<string, string>): Promise<void>;
}
