// What is done to each piece of a split file: first a look at its values, then its conversion.
import { groupBy, present } from '../../base/collections.ts';
import { type ErrorCode, hasCode } from '../../base/errors.ts';
import type { Wording } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { FaultInFile } from '../../formats/fault.ts';
import { MAX_STRUCT_FIELDS } from '../../formats/observe/observe-json.ts';
import { merge, type Observed, valuesOf } from '../../formats/observe/observed.ts';
import { type LargeFile, openPiece, type FileChunk } from '../../formats/split/pieces.ts';
import { rowsAfter } from '../../formats/text/resume.ts';
import { badFile, type Source } from '../../formats/source.ts';
import type { Job, JobKind } from '../../jobs/job.ts';
import type { JobRun } from '../../jobs/records.ts';
import type { Add } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import type { Table } from '../../table/table.ts';
import { storeFiles } from '../../table/write/uploads.ts';
import type { Delivery } from '../landing/delivery.ts';
import type { Input, InputColumn } from '../schema/input.ts';
import { folderColumns } from '../landing/landing-path.ts';
import { dataFields } from '../place/lineage.ts';
import { observe } from '../schema/observe.ts';
import { emptyPlan } from '../schema/plan.ts';
import { settingsOf } from '../settings.ts';
import { asFault, Stager } from '../convert/stage.ts';
import { sourceOptions } from '../target.ts';

/** A delivery as JSON. Without `source` its object is in landing. */
export type SplitRequest = Omit<Delivery, 'store' | 'refusal' | 'split' | 'hashes'> & { source?: string };

/** Of a file that has grown, a piece may start with rows that are loaded already. */
export type PieceTask = FileChunk & { skipsRows?: number };

export interface PiecePlan {
  job: JobRun;
  request: SplitRequest;
  /** Where on the shelf the results go. */
  key: string;
  definition: Definition;
  isNew: boolean;
  /** The pieces' rows are only counted. */
  isCount?: boolean;
  /** Set once all pieces have been looked at. */
  // Stored job plans know `cannotWiden` as `stubborn`.
  conversion?: { columns: string; planned: Definition; stubborn: string[]; ingestedAtMs: number };
}

export interface PieceResult {
  fault?: { code: ErrorCode; message: Wording };
  columns?: string;
  adds?: Add[];
  rows?: number;
}

export function columnsText(columns: InputColumn[]): string {
  return JSON.stringify(columns, (_, value: unknown) => (value instanceof Map ? [...value] : value));
}

function parseColumns(text: string): InputColumn[] {
  // A Delta type has `fields` too, but beside a `type`.
  return JSON.parse(text, (_, value: Partial<Observed> | null) =>
    value?.kinds !== undefined && value.fields ? { ...value, fields: new Map(value.fields) } : value,
  ) as InputColumn[];
}

/** Keys that are few in each piece can be many in the file. */
function withMaps(seen: Observed): Observed {
  const isMap = seen.values !== undefined || (seen.fields?.size ?? 0) > MAX_STRUCT_FIELDS;
  return {
    ...seen,
    element: seen.element && withMaps(seen.element),
    values: isMap ? withMaps(valuesOf(seen)) : undefined,
    fields: isMap
      ? undefined
      : seen.fields && new Map([...seen.fields].map(([key, child]) => [key, withMaps(child)])),
  };
}

/** What a look at the whole file would have shown. */
export function pooledColumns(results: PieceResult[]): InputColumn[] {
  const all = results.flatMap(({ columns }) => parseColumns(present(columns)));
  const same = groupBy(all, ({ origin, header, index }) => `${origin} ${origin === 'key' ? header : index}`);
  return [...same.values()]
    .map((group) => {
      const column = present(group[0]);
      const observed = group.map((one) => one.observed).reduce(merge);
      return { ...column, observed: column.origin === 'key' ? withMaps(observed) : observed };
    })
    .toSorted((a, b) => Number(a.origin === 'folder') - Number(b.origin === 'folder'));
}

export function inputOf(file: string, source: Source, columns?: InputColumn[]): Input {
  // After a repair the stager would look at this piece alone, and so choose other types than the rest have.
  const input = { file, source: { ...source, repair: undefined }, folderColumns: folderColumns(file) };
  return columns ? { ...input, columns, depth: 'all' } : { ...input, columns: [] };
}

async function work(session: Session, table: Table, plan: PiecePlan, source: Source): Promise<PieceResult> {
  const { request, definition, isNew, conversion } = plan;
  if (plan.isCount)
    return session.row<{ rows: number }>(
      `SELECT count(*)::DOUBLE AS rows FROM (${source.read([source.path])})`,
    );
  const target = {
    definition,
    isNew,
    settings: settingsOf(definition.metadata.configuration),
    cannotWiden: new Set(conversion?.stubborn),
  };
  const input = inputOf(request.file, source, conversion && parseColumns(conversion.columns));
  if (!conversion) {
    await observe(session, [input], 'all', dataFields(emptyPlan(target).fields), target.settings);
    return { columns: columnsText(input.columns) };
  }
  const { planned, ingestedAtMs } = conversion;
  const stager = new Stager(session, {
    ...target,
    planned,
    ingestedAtMs,
    kept: undefined,
    runtime: table.runtime,
    firstLook: 'sample',
  });
  const written = await stager.stageOne(input);
  return { adds: await storeFiles(table, written.files), rows: written.loaded.get(input)?.rows };
}

export class PieceWork implements JobKind<{ table: Table }, PiecePlan, PieceTask, PieceResult, true> {
  readonly name = 'pieces';
  readonly open: (job: JobRun, request: SplitRequest) => Promise<LargeFile>;

  constructor(open: PieceWork['open']) {
    this.open = open;
  }

  /** The file's own fault is a result: it goes on the receipt, and fails no job. */
  runTask(
    { tables: { table }, plan, options }: Job<{ table: Table }, PiecePlan>,
    piece: PieceTask,
  ): Promise<PieceResult> {
    const run = async (session: Session): Promise<PieceResult> => {
      const { definition } = plan;
      const settings = sourceOptions(table, {
        definition,
        settings: settingsOf(definition.metadata.configuration),
      });
      const whole = await openPiece(session, await this.open(plan.job, plan.request), piece, settings);
      const source = piece.skipsRows ? rowsAfter(whole, piece.skipsRows) : whole;
      return work(session, table, plan, source)
        .catch(async (error: unknown) => {
          if (!source.repair || !hasCode(error, 'query_failed', 'bad_file')) throw error;
          return work(session, table, plan, await source.repair());
        })
        .catch((error: unknown) => {
          if (!hasCode(error, 'query_failed')) throw error;
          throw badFile(
            `The file cannot be read: ${error.message.replaceAll(source.path, plan.request.file)}`,
          );
        });
    };
    return table.engine.withSession(options.signal, run).catch((error: unknown) => {
      const { code, wording } = asFault(error instanceof FaultInFile ? error.after(piece.before) : error);
      return { fault: { code, message: wording } };
    });
  }

  async finish({ plan }: Job<{ table: Table }, PiecePlan>, results: PieceResult[]): Promise<true> {
    await (
      await this.open(plan.job, plan.request)
    ).shelf.create(plan.key, Buffer.from(JSON.stringify(results)));
    return true;
  }
}
