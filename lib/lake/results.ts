// Defines what the library's calls take and give, and writes a result as a file.
import { buffer } from 'node:stream/consumers';
import type { Table as ArrowTable } from 'apache-arrow';
import { literal } from '../base/quote.ts';
import type { Engine } from '../engine/engine.ts';
import { byPosition } from '../engine/types.ts';
import type { Row } from '../engine/values.ts';
import { type ResultFile, type ResultFormat, writeResult } from '../formats/output/result-file.ts';
import type { ResultColumn } from '../formats/output/result.ts';
import type { QueryStats, Sink } from '../sql/run.ts';

export interface CallOptions {
  signal?: AbortSignal;
  /** The history of what the call commits shows this name. */
  userName?: string;
}

export interface Result<R = Row> {
  columns: ResultColumn[];
  rows: R[];
  stats: QueryStats;
}

export type FormattedResult = ResultFile & { stats: QueryStats };

/** `more` are further members of a JSON result. */
export function fileSink(engine: Engine, format: ResultFormat, more: object = {}): Sink<ResultFile> {
  return (session, relation) =>
    writeResult(session, relation, format, engine.scratch.newPath(), {
      ...more,
      versions: relation.versions,
      bytesScanned: relation.bytesScanned,
    });
}

export function limited<T>(sink: Sink<T>, limit: number | undefined): Sink<T> {
  if (limit === undefined) return sink;
  return (session, relation) =>
    sink(session, { ...relation, sql: `FROM ${byPosition(relation)} LIMIT ${literal(limit)}` });
}

export async function arrowOf(file: ResultFile): Promise<ArrowTable> {
  const bytes = await buffer(file.read());
  return (await import('apache-arrow')).tableFromIPC(bytes);
}
