// Stages text files through the kernel. Where it declines, the general query reads them.
import { isDeepStrictEqual } from 'node:util';
import { present } from '../../base/collections.ts';
import type { GrowingFile } from '../../base/growing-file.ts';
import { fileListLiteral } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { boundText } from '../../formats/parquet/types.ts';
import type { Definition } from '../../protocol/features.ts';
import { type StagedFile, type StagedFiles, stageFiles, statisticsOf } from '../../table/write/write.ts';
import type { FilePlan } from '../schema/plan.ts';
import { type Conversion, convertedRows, omittedFrom } from './convert.ts';
import type { LateValues } from './late-values.ts';
import { planText, type TextPlan } from './text-plan.ts';
import type { EncodedText, TextSegment } from './text-segments.ts';

export interface StagedGroup extends StagedFiles {
  /** The rows of each input, if they were counted on the way. */
  counts?: number[];
}

/** The text of which an input is only the start, and the size that it is expected to reach. */
export interface ComingText {
  file: GrowingFile;
  size: number;
}

interface Encoding {
  plan: TextPlan;
  text: Promise<EncodedText | undefined>;
  stopping: AbortController;
  growing?: GrowingFile;
}

function asDataFile(
  definition: Definition,
  { stored = [], partitions }: TextPlan,
  { file, partition }: TextSegment,
): StagedFile {
  const { path: localPath, rows, size } = file;
  const indexes = new Map(stored.map(({ name }, index) => [name, index]));
  const texts = partitions.map(({ name, type }, at) => {
    const value = partition?.key[at] ?? null;
    return [
      name,
      value === null ? null : boundText(type === 'boolean' ? value === 1n : value, type),
    ] as const;
  });
  const statistics = statisticsOf(definition, stored, rows, ([name = '']) =>
    file.boundsOf(present(indexes.get(name))),
  );
  return {
    localPath,
    rows,
    size,
    partitionValues: Object.fromEntries(texts),
    ...statistics,
    checksum: String(file.checksum),
  };
}

/** Each data file alone, and neighbouring scratch files together. */
function inRuns(segments: readonly TextSegment[]): TextSegment[][] {
  const runs: TextSegment[][] = [];
  for (const segment of segments) {
    const last = runs.at(-1);
    if (segment.raw && last?.[0]?.raw) last.push(segment);
    else runs.push([segment]);
  }
  return runs;
}

export class TextStager {
  readonly #session: Session;
  readonly #isSynced: boolean;
  /** A load may be planned again, and then need not read again what the new plan leaves as it was. */
  readonly #encodings = new Map<string, Encoding>();
  readonly #observed = new Set<FilePlan['input']>();
  #unfinished: LateValues | undefined;

  /** `isSynced` says that the data files will be synced where they lie, and not uploaded. */
  constructor(session: Session, isSynced = false) {
    this.#isSynced = isSynced;
    this.#session = session;
  }

  async stage(
    definition: Definition,
    group: readonly FilePlan[],
    conversion: Conversion,
  ): Promise<StagedGroup | undefined> {
    const plan = planText(definition, group, conversion, this.#session.limits);
    const text = plan && (await this.#encode(group, plan));
    if (!text) return undefined;
    const { input } = present(group[0]);
    this.#unfinished =
      group.length === 1 ? { input, columns: plan.columns, segments: text.segments } : undefined;
    const staged: StagedGroup = { files: [], definition, counts: text.counts };
    for (const run of inRuns(text.segments)) {
      const first = present(run[0]);
      const done = first.raw
        ? await this.#finish(staged.definition, group, conversion, plan, run)
        : { files: [asDataFile(definition, plan, first)], definition: staged.definition };
      staged.files.push(...done.files);
      staged.definition = done.definition;
    }
    this.#unfinished = undefined;
    return staged;
  }

  /** After `stage` has failed on a file that was only sampled, what may show why. It is given once for each file. */
  takeLateValues(): LateValues | undefined {
    const late = this.#unfinished;
    if (late?.input.depth !== 'sample' || this.#observed.has(late.input)) return undefined;
    this.#observed.add(late.input);
    return late;
  }

  /** Lets the kernel start on what `stage` will probably be asked for. It runs no SQL. */
  begin(
    definition: Definition,
    group: readonly FilePlan[],
    conversion: Conversion,
    coming?: ComingText,
  ): void {
    const plan = planText(definition, group, conversion, this.#session.limits);
    if (!plan) return;
    if (!coming) void this.#encode(group, plan);
    // Sorting by partition needs the whole file.
    else if (plan.partitions.length === 0)
      void this.#encode(group, { ...plan, paths: [coming.file.path], size: coming.size }, coming.file);
  }

  /** Ends what was begun and never asked for. */
  async stop(): Promise<void> {
    for (const { stopping } of this.#encodings.values()) stopping.abort();
    await Promise.allSettled([...this.#encodings.values()].map(({ text }) => text));
  }

  #encode(group: readonly FilePlan[], plan: TextPlan, growing?: GrowingFile): Encoding['text'] {
    const key = JSON.stringify([group.map(({ input }) => input.file), plan.paths]);
    const earlier = this.#encodings.get(key);
    if (earlier && !earlier.growing?.hasFailed && isDeepStrictEqual(earlier.plan, plan)) return earlier.text;
    earlier?.stopping.abort();
    const [stopping, folder] = [new AbortController(), this.#session.newPath()];
    const encode = async (): Encoding['text'] => {
      const { discardSegments, encodeText } = await import('./text-segments.ts');
      await discardSegments((await earlier?.text.catch(() => undefined))?.segments ?? []);
      return encodeText(this.#session, plan, {
        folder,
        signal: stopping.signal,
        isSynced: this.#isSynced,
        growing,
      });
    };
    const text = encode();
    // Its failure is for whoever asks for it.
    text.catch(() => undefined);
    this.#encodings.set(key, { plan, text, stopping, growing });
    return text;
  }

  /** Converts the raw columns of scratch files, and applies the table's rules. */
  #finish(
    definition: Definition,
    group: readonly FilePlan[],
    conversion: Conversion,
    { columns, size }: TextPlan,
    run: readonly TextSegment[],
  ): Promise<StagedFiles> {
    const queries = run.map(({ file, raw }) => {
      const sql = `FROM read_parquet(${fileListLiteral([file.path])}, hive_partitioning = false)`;
      const typed = new Set(columns.flatMap(({ index }, at) => (raw?.[at] ? [] : [index])));
      return `(${convertedRows(group, { ...conversion, parsed: { sql, typed } }).sql})`;
    });
    const omitted = omittedFrom(present(group[0]), conversion.fields);
    return stageFiles(
      this.#session,
      definition,
      { sql: `FROM (${queries.join(' UNION ALL ')})`, omitted },
      size,
    );
  }
}
