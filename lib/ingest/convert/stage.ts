// Convert, check, write: the one path by which files and request bodies become data files.
import { present, sum } from '../../base/collections.ts';
import { hasCode, type SiltError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Session } from '../../engine/session.ts';
import { asMisfit, type Misfit, misfitError } from '../../formats/convert/misfit.ts';
import { badFile } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { assertValidSchema } from '../../protocol/schema/schema.ts';
import { withSchema } from '../../table/schema/definition.ts';
import { checkedRows } from '../../table/write/rules.ts';
import { type StagedFile, stageFiles } from '../../table/write/write.ts';
import { type Conversion, convertedRows, groupFiles, mayBeCopied, omittedFrom } from './convert.ts';
import { assertUnitsKnown } from '../schema/duration-units.ts';
import { explainMisfit, isFileFault } from './explain.ts';
import type { Depth, Input } from '../schema/input.ts';
import { dataFields, isLineage } from '../place/lineage.ts';
import { observe, poolObserved } from '../schema/observe.ts';
import { findHeldValues } from '../schema/only-nulls.ts';
import {
  emptyPlan,
  type FilePlan,
  type SchemaPlan,
  planFile,
  schemaOf,
  type Target,
} from '../schema/plan.ts';
import { observeLateValues } from './late-values.ts';
import { keepAsText, remedyFor } from './remedy.ts';
import { storedMisfit, widenedValues } from './rewrite.ts';
import { stageCopied } from './stage-copied.ts';
import { type ComingText, type StagedGroup, TextStager } from './stage-text.ts';
import { pathKey, onlyAddsFields } from '../schema/widen.ts';

export interface StageOptions extends Target {
  /** The version whose rows stay in the table, and so must follow a widening. */
  kept: Snapshot | undefined;
  runtime: Runtime;
  ingestedAtMs: number;
  firstLook: Depth;
  /** The inputs are the parts of one export, so a column's type comes from the values of all. */
  isOneExport?: boolean;
  /** For a piece of a file: the table as the whole file will leave it. */
  planned?: Definition;
  /** One that may have begun on the inputs already. */
  text?: TextStager;
  /** Stands in for `storedMisfit`, where tasks may do its reading. */
  findMisfit?(kept: Snapshot, values: Record<string, string>): Promise<Misfit | undefined>;
}

export interface StagedRows {
  definition: Definition;
  files: StagedFile[];
  /** Set where the table's files must be rewritten: SQL for each widened column. */
  rewrite?: Record<string, string>;
  /** `omitted` are the table's columns that the input lacks. */
  loaded: Map<Input, { rows: number; notes: string[]; omitted: readonly string[] }>;
}

/** An input that is neither loaded nor rejected must wait for the next commit. */
export interface StagedInputs {
  written?: StagedRows;
  rejected: Map<Input, SiltError>;
}

/** Each holds a few chunks in memory while it is encoded. */
const MOST_GROUPS_AHEAD = 4;

export class Stager {
  readonly #session: Session;
  readonly #options: StageOptions;
  readonly #target: Required<Target>;
  readonly #rejected = new Map<Input, SiltError>();
  readonly #text: TextStager;

  constructor(session: Session, options: StageOptions) {
    this.#session = session;
    this.#options = options;
    this.#text = options.text ?? new TextStager(session);
    this.#target = { ...options, cannotWiden: options.cannotWiden ?? new Set() };
  }

  /** Hopes that all will fit, and looks closely only when that fails. */
  async stage(inputs: Input[]): Promise<StagedInputs> {
    const rejected = this.#rejected;
    let written =
      inputs.length > 0 ? await this.#write(inputs, this.#options.firstLook).catch(asFault) : undefined;
    while (asMisfit(written) && (await this.#observeLateValues()))
      written = await this.#write(inputs, this.#options.firstLook).catch(asFault);
    if (!(written instanceof Error)) return { written, rejected };

    let good = (await this.#vet(emptyPlan(this.#target), inputs)).files.map(({ input }) => input);
    // Files that are each sound may still not go together, as when one widens a column past the other's values.
    for (; good.length > 0; good = good.slice(0, good.length >> 1)) {
      written = await this.#write(good, 'all').catch(asFault);
      if (!(written instanceof Error)) return { written, rejected };
      if (good.length === 1) rejected.set(present(good[0]), written);
    }
    return { rejected };
  }

  /** Samples the inputs, and leaves the kernel running on them for a later stager with the same `text`. */
  async beginEncoding(inputs: Input[], coming?: ComingText): Promise<void> {
    const { plan, definition } = await this.#plan(emptyPlan(this.#target), inputs, this.#options.firstLook);
    const conversion = { ...this.#options, fields: plan.fields, isProvisional: true };
    for (const group of groupFiles(plan.files).slice(0, MOST_GROUPS_AHEAD))
      this.#text.begin(definition, group, conversion, coming);
  }

  /** Throws the input's fault. */
  async stageOne(input: Input): Promise<StagedRows> {
    const { written, rejected } = await this.stage([input]);
    if (!written) throw present(rejected.get(input));
    return written;
  }

  /** Whether more has been learnt of the file that last failed, from only the values that the kernel could not read. */
  async #observeLateValues(): Promise<boolean> {
    const late = this.#options.isOneExport ? undefined : this.#text.takeLateValues();
    if (!late) return false;
    const known = dataFields(emptyPlan(this.#target).fields);
    return (
      (await observeLateValues(this.#session, late, known, this.#target.settings).catch(asFault)) === true
    );
  }

  async #plan(
    start: SchemaPlan,
    inputs: Input[],
    depth: Depth,
  ): Promise<{ plan: SchemaPlan; definition: Definition }> {
    const { definition, settings } = this.#target;
    await observe(this.#session, inputs, depth, dataFields(emptyPlan(this.#target).fields), settings);
    if (this.#options.isOneExport) poolObserved(inputs);
    const plan = inputs.reduce((sofar, input) => planFile(sofar, input, this.#target), start);
    if (await findHeldValues(this.#session, this.#options.kept, plan.fields, this.#target.cannotWiden))
      return this.#plan(start, inputs, depth);
    await assertUnitsKnown(this.#session, this.#options.kept, plan, this.#target);
    const { limits } = this.#session;
    const changed =
      this.#options.planned ?? withSchema(definition, schemaOf(plan), this.#options.runtime.uuid);
    if (this.#target.isNew && dataFields(plan.fields).length === 0)
      throw badFile(
        'The file has no columns to make a table from: its records are empty, or each has a key twice.',
      );
    if (changed !== definition)
      assertValidSchema(changed.schema, changed.metadata.partitionColumns, {
        ...limits,
        columns: limits.columns + plan.fields.filter(isLineage).length,
      });
    return { plan, definition: changed };
  }

  async #write(inputs: Input[], depth: Depth): Promise<StagedRows> {
    const { kept, settings } = this.#options;
    const { plan, definition } = await this.#plan(emptyPlan(this.#target), inputs, depth);
    const written: StagedRows = { definition, files: [], loaded: new Map() };
    const conversion = { ...this.#options, fields: plan.fields, isProvisional: depth !== 'all' };
    for (const group of groupFiles(plan.files)) {
      const {
        files,
        definition: after,
        counts: counted,
      } = await this.#stageGroup(written.definition, group, conversion);
      const omitted = omittedFrom(present(group[0]), plan.fields);
      const rows = sum(files.map((file) => file.rows));
      assertStatedRows(group, rows);
      const counts = counted ?? (group.length === 1 ? [rows] : await this.#countRows(group));
      written.files.push(...files);
      written.definition = after;
      for (const [index, { input, notes }] of group.entries())
        written.loaded.set(input, { rows: counts[index] ?? 0, notes, omitted });
    }
    if (!kept || onlyAddsFields(kept.schema, definition.schema)) return written;

    const rewrite = widenedValues(kept, definition, settings.timeZone);
    const misfit = await (this.#options.findMisfit?.(kept, rewrite) ??
      storedMisfit(this.#session, kept, rewrite));
    if (!misfit) return { ...written, rewrite };
    const { cannotWiden } = this.#target;
    if (cannotWiden.has(pathKey(misfit.path))) {
      throw misfitError(
        misfit,
        'The file needs a wider type, but in the rows already loaded',
        keepAsText(this.#target, misfit.path),
      );
    }
    cannotWiden.add(pathKey(misfit.path));
    return this.#write(inputs, 'all');
  }

  /** By a shortcut if one takes the files, and else by the general query. */
  async #stageGroup(definition: Definition, group: FilePlan[], conversion: Conversion): Promise<StagedGroup> {
    const first = present(group[0]);
    const staged =
      conversion.isProvisional && mayBeCopied(first.input.source)
        ? await stageCopied(this.#session, definition, first, conversion)
        : await this.#text.stage(definition, group, conversion);
    if (staged) return staged;
    await checkSources(group);
    const bytes = sum(group.map(({ input }) => input.source.size));
    return stageFiles(this.#session, definition, convertedRows(group, conversion), bytes);
  }

  async #countRows(group: FilePlan[]): Promise<number[]> {
    const rows = present(group[0]).input.source.read(group.map(({ input }) => input.source.path));
    const counts: number[] = [];
    for (const { file, count } of await this.#session.rows<{ file: bigint; count: bigint }>(
      `SELECT file, count(*) AS count FROM (${rows}) GROUP BY file`,
    )) {
      counts[Number(file)] = Number(count);
    }
    return counts;
  }

  /** Converts and checks without writing. */
  async #rehearse(start: SchemaPlan, inputs: Input[], isNumbered = false): Promise<SchemaPlan> {
    const { plan, definition } = await this.#plan(start, inputs, 'all');
    const conversion = { ...this.#options, fields: plan.fields, isProvisional: false };
    for (const group of groupFiles(plan.files.slice(start.files.length))) {
      await checkSources(group);
      const { rows } = await this.#session.row<{ rows: number }>(
        `SELECT count(*)::DOUBLE AS rows, max(hash(*COLUMNS(*)))::VARCHAR AS hash FROM (${checkedRows(definition, convertedRows(group, conversion, isNumbered))})`,
      );
      assertStatedRows(group, rows);
    }
    return plan;
  }

  /** Adds the sound inputs to `start`, halving its way to the others. */
  async #vet(start: SchemaPlan, inputs: Input[]): Promise<SchemaPlan> {
    const [input, ...others] = inputs;
    if (!input) return start;
    const outcome = await this.#rehearse(start, inputs, others.length === 0).catch(asFault);
    if (!(outcome instanceof Error)) return outcome;
    if (others.length > 0) {
      const half = inputs.length >> 1;
      return this.#vet(await this.#vet(start, inputs.slice(0, half)), inputs.slice(half));
    }
    const { source } = input;
    const misfit = asMisfit(outcome);
    let fault = misfit
      ? await explainMisfit(misfit, source, await remedyFor(this.#session, misfit, source, this.#target))
      : outcome;
    if (hasCode(fault, 'query_failed')) {
      const repaired = await source.repair?.().catch(asFault);
      if (repaired && !(repaired instanceof Error))
        return this.#vet(start, [Object.assign(input, { source: repaired, depth: undefined })]);
      fault =
        repaired ??
        badFile(`The file cannot be read: ${outcome.message.replaceAll(source.path, input.file)}`, outcome);
    }
    this.#rejected.set(input, fault);
    return start;
  }
}

async function checkSources(group: readonly FilePlan[]): Promise<void> {
  for (const { input } of group) await input.source.check?.();
}

/** A reader that stops early without an error would otherwise commit a part of a file as the whole. */
function assertStatedRows(group: readonly FilePlan[], rows: number): void {
  const stated = sum(group.map(({ input }) => input.source.statedRows ?? Number.NaN));
  if (!Number.isNaN(stated) && stated !== rows)
    throw badFile(
      `The file says that it has ${stated} rows, but ${rows} were read, so it is damaged. Send it again.`,
    );
}

/** Hands a file's own fault back as a value, and lets every other error through. */
export function asFault(error: unknown): SiltError {
  if (isFileFault(error)) return error;
  throw error;
}
