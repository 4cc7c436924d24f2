import { rm } from 'node:fs/promises';
import { present } from '../../base/collections.ts';
import { unlessFull } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { TableName } from '../../catalog/names.ts';
import type { ResultFormat } from '../../formats/output/result-file.ts';
import { type Listing, readRows } from '../../formats/output/result.ts';
import { withDivertedNote } from '../../ingest/routing/renamed.ts';
import { consume, type Consumed, type ConsumeOptions } from '../../ingest/stream/consume.ts';
import type { StreamRecord } from '../../ingest/stream/record.ts';
import { type BodyOptions, writeBody } from '../../ingest/load/write-body.ts';
import { type DerivedState, type Lineage, lineageOf, detailOf } from '../../pipelines/lineage.ts';
import { columnsOfName } from '../../query/query-columns.ts';
import { bindChanges, bindRows, type ReadOptions } from '../../query/read-rows.ts';
import type { LinkedFile } from '../../sharing/links.ts';
import { type BindQuery, type WithStats, runQuery, type Sink } from '../../sql/run.ts';
import { type ColumnInfo, type HistoryEntry, type TableDetail } from '../../table/describe.ts';
import { mustExist } from '../../table/table.ts';
import { taggedVersion } from '../../table/versions/tags.ts';
import type { Written } from '../../table/commit/transact.ts';
import { type CallOptions, fileSink, type FormattedResult, type Result } from '../results.ts';
import { type ColumnStatistics, columnStatisticsOf } from './column-statistics.ts';
import { fewRowsOf, type Rows, spool } from './rows-body.ts';
import {
  datasetOf,
  exportTo,
  type Dataset,
  type DatasetOptions,
  type Exported,
  type ExportOptions,
} from './dataset.ts';
import { type Batch, streamOf, type StreamOptions } from './stream.ts';
import { shownHistory } from '../../pipelines/disclosure.ts';

export interface RowWriteOptions extends CallOptions, Pick<BodyOptions, 'txn'> {
  /** A repeat with this key changes nothing, and gets the first answer. */
  idempotencyKey?: string;
}

export interface UpsertOptions extends RowWriteOptions {
  /** Rows are matched by these columns. The default is the table's `silt.ingest.key`. */
  key?: string | readonly string[];
}

/** This is one table of a lake. It need not exist until it is read. */
export class LakeTable {
  readonly #resolver: Resolver;
  readonly #name: TableName;

  constructor(resolver: Resolver, name: TableName) {
    this.#resolver = resolver;
    this.#name = name;
  }

  /** Adds rows in one commit, creating the table if need be. */
  append(rows: Rows, options: RowWriteOptions = {}): Promise<Written> {
    return this.#write(rows, 'append', options);
  }

  /** Replaces all rows in one commit. */
  overwrite(rows: Rows, options: RowWriteOptions = {}): Promise<Written> {
    return this.#write(rows, 'overwrite', options);
  }

  /** Updates the rows whose key is in the table and adds the others, in one commit. Columns that all rows lack keep their values. */
  upsert(rows: Rows, { key, ...options }: UpsertOptions = {}): Promise<Written> {
    return this.#write(rows, 'upsert', options, typeof key === 'string' ? [key] : key);
  }

  /** Takes in a batch from Kafka or Kinesis, with its offsets. Records that the table has had are skipped. */
  async consume(records: readonly StreamRecord[], options: ConsumeOptions = {}): Promise<Consumed> {
    return this.#resolver
      .forRequest(options)
      .write(this.#name, 'append', (table) => consume(table, records, options));
  }

  read(options: ReadOptions & CallOptions = {}): Promise<Result> {
    return this.#read(options, readRows);
  }

  /** Gives the same rows as bytes in a format, for results that are too large to hold. */
  readAs(format: ResultFormat, options: ReadOptions & CallOptions = {}): Promise<FormattedResult> {
    return this.#read(options, fileSink(this.#resolver.services.engine, format));
  }

  /** Reads the change feed from the version or tag `from`, by default to the newest. `next` is the version to go on from. */
  async changesAs(
    format: ResultFormat,
    { from, to, ...options }: { from: number | string; to?: number | string } & CallOptions,
  ): Promise<FormattedResult & { next: number }> {
    const { table, latest } = await this.#resolver.forRequest(options).readTable(this.#name);
    const asked = typeof to === 'string' ? taggedVersion(table.name, latest.metadata, to) : to;
    const last = Math.min(asked ?? latest.version, latest.version);
    const sink = fileSink(table.engine, format, { next: last + 1 });
    const bind: BindQuery = (session) => bindChanges(session, table, latest, [from, last]);
    return { ...(await runQuery(table.engine, bind, options.signal, sink)), next: last + 1 };
  }

  /** Gives one version as Parquet shards at signed URLs, or at the files' own paths or URLs where the lake signs none. */
  async dataset(
    options: DatasetOptions & { patienceMs?: number } = {},
    urlOf?: (file: LinkedFile) => Promise<string>,
  ): Promise<Dataset> {
    return datasetOf(this.#resolver.forRequest(options), this.#name, options, urlOf);
  }

  /** Writes one version as Parquet shards into a folder, which must be new or empty. */
  async export(folder: string, options: ExportOptions = {}): Promise<Exported> {
    return exportTo(this.#resolver.forRequest(options), this.#name, folder, options);
  }

  async describe(): Promise<TableDetail & Partial<DerivedState> & { columns: ColumnInfo[] }> {
    const resolver = this.#resolver.forRequest({});
    const resolved = await resolver.read(this.#name);
    const { rows } = await detailOf(resolver, resolved);
    return { ...present(rows[0]), columns: await columnsOfName(resolver, this.#name, resolved) };
  }

  /** Gives those of each column's nulls, range and distinct count that the log tells exactly. It reads no data file. */
  statistics(): Promise<ColumnStatistics> {
    return columnStatisticsOf(this.#resolver.forRequest({}), this.#name);
  }

  /** Yields the rows that are appended to the table, as they come. */
  stream(options: StreamOptions = {}): AsyncGenerator<Batch> {
    return streamOf(this.#resolver, this.#name, options);
  }

  /** Lists the tables that it comes from, and those that come from it. */
  async lineage(): Promise<Lineage> {
    const resolver = this.#resolver.forRequest({});
    const { table, latest } = await resolver.read(this.#name);
    if (!table.view) mustExist(table, latest);
    return lineageOf(resolver.unaudited(), table);
  }

  /** Lists the commits, newest first. */
  async history(limit?: number): Promise<Listing<HistoryEntry>> {
    const resolver = this.#resolver.forRequest({});
    return shownHistory(resolver, await resolver.readTable(this.#name), limit);
  }

  #read<T>(options: ReadOptions & CallOptions, sink: Sink<T>): Promise<WithStats<T>> {
    const resolver = this.#resolver.forRequest(options);
    const bind: BindQuery = (session) => bindRows(session, resolver, this.#name, options);
    return runQuery(resolver.services.engine, bind, options.signal, sink);
  }

  async #write(
    rows: Rows,
    mode: BodyOptions['mode'],
    { idempotencyKey: key, ...options }: RowWriteOptions,
    columns?: readonly string[],
  ): Promise<Written> {
    const { engine, limits } = this.#resolver.services;
    const path = engine.scratch.newPath();
    let spooling: ReturnType<typeof spool> | undefined;
    const spooled = (): ReturnType<typeof spool> =>
      (spooling ??= spool(rows, path, limits).catch((error: unknown) => {
        throw unlessFull(path, error);
      }));
    const resolver = this.#resolver.forRequest(options);
    try {
      // A user is refused before the body is taken in. An upsert also reads the rows that it matches.
      if (resolver.user) await resolver.resolve(this.#name, 'append');
      if (resolver.user && mode === 'upsert') await resolver.resolve(this.#name, 'write');
      const few = fewRowsOf(rows);
      // A slow upload must be over before the table's version is read.
      const sha256 = few && key === undefined ? '' : (await spooled()).sha256;
      const request =
        key === undefined
          ? undefined
          : { key: this.#resolver.ownKey(key), sha256: [mode, ...(columns ?? []), sha256].join(':') };
      const body = { few, spool: async () => ({ ...(await spooled()), path }) };
      return await resolver.write(this.#name, 'append', (table) =>
        withDivertedNote(this.#resolver, table, () =>
          writeBody(table, body, { ...options, mode, key: columns, request }),
        ),
      );
    } finally {
      if (spooling) await rm(path, { force: true });
    }
  }
}
