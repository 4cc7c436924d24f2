// The start of a file may have given the table columns and types that the whole file would not: a cut header,
// or numbers in a column that turns out to be text. Those columns are worked out again from the whole file.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { ignoring } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import { startOfFile } from '../../formats/text/grown-text.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { withIdsOf } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { assignsRowIds } from '../../protocol/row-tracking.ts';
import {
  findField,
  struct,
  type StructField,
  type StructType,
  typeName,
} from '../../protocol/schema/schema.ts';
import { contentSize, type ReceiptEntry } from '../../receipts/receipt.ts';
import { withSchema } from '../../table/schema/definition.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { live, type Table } from '../../table/table.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import { loadedRows, reread } from './earlier-rows.ts';
import { INFERRED, workingField } from '../schema/field-marks.ts';
import { contentPath, namesOf } from './growth.ts';
import { spelledValues } from './spellings.ts';
import type { Input } from '../schema/input.ts';
import { dataFields, hasLineage, isLineage, lacksTrace, originOf, rowsFrom } from '../place/lineage.ts';
import { observe } from '../schema/observe.ts';
import { emptyPlan, planFile, schemaOf } from '../schema/plan.ts';
import { storedMisfit, widenedValues } from '../convert/rewrite.ts';
import { findBadRows } from '../quarantine/split-bad-rows.ts';
import { asFault } from '../convert/stage.ts';
import { openInput } from '../target.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';
import { onlyAddsFields } from '../schema/widen.ts';

const MAX_SHAPING_VERSIONS = 20;

export interface Reshape {
  /** The table with the whole file's columns. */
  definition: Definition;
  /** SQL for retyped columns of the rows that stay in the table. */
  rewrite?: Record<string, string>;
  isReloaded: boolean;
}

/** For the load that follows `earlier`: the versions in which the file has changed the table's columns. */
export async function shapingVersions(table: Table, earlier: ReceiptEntry): Promise<number[] | undefined> {
  const { shapedAt = [], version = 0 } = earlier;
  if (earlier.isCutBack || shapedAt.length >= MAX_SHAPING_VERSIONS) return earlier.shapedAt;
  return (await table.log.readCommit(version))?.metaData ? [...shapedAt, version] : earlier.shapedAt;
}

/** Whether the file gave the table all its columns, and nothing else has been committed since. */
export function isOnlyFile(base: Snapshot | undefined, earlier: ReceiptEntry | undefined): boolean {
  return earlier?.definesColumns === true && earlier.version === base?.version;
}

function typeOf(field: StructField | undefined): string | undefined {
  return field && typeName(workingField(field).type);
}

/** By name, the columns that have their types from the file, each as it was before: undefined where the file added it. */
async function shapedColumns(
  table: Table,
  base: Snapshot,
  earlier: ReceiptEntry,
): Promise<Map<string, StructField | undefined>> {
  const schemaAt = async (version: number): Promise<StructType> => {
    const snapshot = version < 0 ? undefined : live(await table.log.at(version, base));
    return snapshot?.metadata.id === base.metadata.id ? snapshot.schema : struct([]);
  };
  const steps = await inParallel((await shapingVersions(table, earlier)) ?? [], (version) =>
    Promise.all([schemaAt(version - 1), schemaAt(version)]).catch(ignoring('version_not_found')),
  );
  const shaped = new Map<string, StructField | undefined>();
  for (const { name } of base.schema.fields.filter(({ metadata }) => metadata[INFERRED] === true)) {
    const first = steps.find(
      (step) => step && typeOf(findField(step[0], name)) !== typeOf(findField(step[1], name)),
    );
    if (first) shaped.set(name, findField(first[0], name));
  }
  return shaped;
}

/** The columns that the table would have if the whole file had come at once. Undefined where it would be rejected. */
async function wholeFileColumns(
  { session, table, target, base }: LoadAttempt,
  opened: OpenReceipt,
  earlier: ReceiptEntry,
  shaped: Map<string, StructField | undefined>,
): Promise<StructType | undefined> {
  const { definition, settings } = target;
  const { partitionColumns } = definition.metadata;
  const fields = definition.schema.fields.flatMap((field) =>
    shaped.has(field.name) && !partitionColumns.includes(field.name) ? (shaped.get(field.name) ?? []) : field,
  );
  const before = {
    definition: withSchema(definition, struct(fields), table.runtime.uuid),
    settings,
    isNew: isOnlyFile(base, earlier),
  };
  const file = { ...namesOf(opened), path: await contentPath(opened) };
  const plan = async (input: Input): Promise<StructType> => {
    await observe(session, [input], 'all', dataFields(emptyPlan(before).fields), settings);
    return schemaOf(planFile(emptyPlan(before), input, before));
  };
  const planWhole = async (): Promise<StructType> => {
    if (settings.quarantinesRows) return plan((await findBadRows(session, table, before, file)).input);
    const input = await openInput(session, table, before, file);
    return plan({ ...input, source: (await input.source.repair?.()) ?? input.source });
  };
  const planned = await planWhole().catch(asFault);
  return planned instanceof Error ? undefined : planned;
}

/** Whether the table has the load's rows exactly as its bytes give them, so that reading them again undoes nothing. */
async function isIntact(
  attempt: LoadAttempt,
  base: Snapshot,
  opened: OpenReceipt,
  earlier: ReceiptEntry,
): Promise<boolean> {
  const { session } = attempt;
  if (earlier !== opened.continues || !hasLineage(base.schema) || lacksTrace(earlier, base)) return false;
  const path = await startOfFile(session, await contentPath(opened), contentSize(earlier));
  const read = await reread(attempt, { ...namesOf(opened), path }, { skipsBadRows: !!earlier.badRows });
  if (read instanceof Error) return false;
  const columns = dataFields(base.schema.fields)
    .filter((field) => !(isFilled(field) && read.omitted.includes(field.name)))
    .map(({ name, type }) => `${identifier(name)}${type === 'variant' ? '::JSON' : ''}`);
  const [stored, given] = [await loadedRows(session, base, originOf(earlier)), read.sql].map(
    (rows) => `SELECT ${columns.join(', ')} FROM (${rows})`,
  );
  return !(await session.hasRows(
    `(${stored} EXCEPT ALL ${given}) UNION ALL (${given} EXCEPT ALL ${stored})`,
  ));
}

/** Whether a column that the file added, and no longer has, holds nothing but what the file put there. */
async function isJunk(
  { session, table }: LoadAttempt,
  base: Snapshot,
  name: string,
  context: JunkContext,
): Promise<boolean> {
  const { whole, versions, going } = context;
  const isCutName = whole.fields.some((field) => field.name.startsWith(name));
  // Otherwise it may be the column of another file in the same commit.
  const commits = isCutName ? [] : await inParallel(versions, (version) => table.log.readCommit(version));
  if (commits.some((commit) => commit?.commitInfo?.siltLoads?.length !== 1)) return false;
  const { sql } = await scanTable(session, base);
  return !(await session.hasRows(`FROM (${sql}) WHERE ${identifier(name)} IS NOT NULL AND NOT ${going}`));
}

interface JunkContext {
  whole: StructType;
  versions: number[];
  /** SQL for whether a row is about to be replaced. */
  going: string;
}

/** The table's fields, each replaced or dropped by `change`, and then the columns that only the whole file has. */
function merged(
  { fields }: StructType,
  whole: StructType,
  change: (field: StructField) => StructField | undefined,
): StructType {
  const added = whole.fields.filter(({ name }) => !findField(struct(fields), name));
  const end = fields.findLastIndex((field) => !isLineage(field)) + 1;
  const changed = (some: StructField[]): StructField[] => some.flatMap((field) => change(field) ?? []);
  return struct([...changed(fields.slice(0, end)), ...added, ...fields.slice(end)]);
}

function retyped(field: StructField, { type, metadata }: StructField): StructField {
  const ids = Object.entries(field.metadata).filter(([key]) => !key.startsWith('silt.'));
  return {
    ...field,
    type: withIdsOf(type, field.type),
    metadata: { ...metadata, ...Object.fromEntries(ids) },
  };
}

/** Whether a column's stored values can all take the type of `wanted`: as text, or from text that has one reading. */
async function converts(
  { session, target }: LoadAttempt,
  base: Snapshot,
  field: StructField,
  wanted: StructField | undefined,
): Promise<boolean> {
  const type = typeOf(wanted) ?? '';
  if (type === 'string') return true;
  if (!wanted || field.type !== 'string' || !['boolean', 'long', 'date', 'timestamp'].includes(type))
    return false;
  const values = widenedValues(base, { ...base, schema: struct([wanted]) }, target.settings.timeZone);
  return !(await storedMisfit(session, base, values));
}

/** Undefined where the table's columns are already those that the whole file gives, or cannot become so. */
export async function reshapeOf(attempt: LoadAttempt, opened: OpenReceipt): Promise<Reshape | undefined> {
  const { session, table, target } = attempt;
  const { settings, definition } = target;
  const [base, earlier] = [live(attempt.base), opened.replaces.at(-1) ?? opened.continues];
  if (!base || !earlier || !opened.isGrown || opened.delivery.split || settings.mirror) return undefined;
  if (isEnabled(base.metadata.configuration, 'delta.appendOnly') || assignsRowIds(base)) return undefined;
  const shaped = await shapedColumns(table, base, earlier);
  const whole = shaped.size > 0 ? await wholeFileColumns(attempt, opened, earlier, shaped) : undefined;
  if (!whole) return undefined;
  const differs = (field: StructField): boolean => {
    const wanted = findField(whole, field.name);
    return (
      shaped.has(field.name) &&
      !(wanted && onlyAddsFields(workingField(field).type, workingField(wanted).type))
    );
  };
  const wrong = base.schema.fields.filter(differs);
  const isShort = isOnlyFile(base, earlier) && whole.fields.some(({ name }) => !findField(base.schema, name));
  if (wrong.length === 0 && !isShort) return undefined;

  const defined = (change: (field: StructField) => StructField | undefined): Definition =>
    withSchema(definition, merged(base.schema, whole, change), table.runtime.uuid);
  if (opened.resumeAt && !(await isIntact(attempt, base, opened, earlier))) {
    // The earlier rows keep what has been done to them, so their stored values are converted, and not read again.
    const converted: StructField[] = [];
    for (const field of wrong)
      if (await converts(attempt, base, field, findField(whole, field.name))) converted.push(field);
    if (converted.length === 0 && !isShort) return undefined;
    const changed = defined((field) =>
      converted.includes(field) ? retyped(field, present(findField(whole, field.name))) : field,
    );
    const rewrite = await spelledValues(attempt, base, opened, earlier, changed);
    return { definition: changed, rewrite, isReloaded: false };
  }

  const own = hasLineage(base.schema) ? rowsFrom(base.schema, opened.replaces.map(originOf)) : undefined;
  const going = settings.mode === 'snapshot' ? 'true' : (own?.condition ?? 'false');
  const versions = (await shapingVersions(table, earlier)) ?? [];
  const fields = new Map<StructField, StructField | undefined>();
  const rewrite: Record<string, string> = {};
  for (const field of wrong) {
    const wanted = findField(whole, field.name);
    if (!wanted) {
      if (await isJunk(attempt, base, field.name, { whole, versions, going })) fields.set(field, undefined);
      continue;
    }
    // Where other rows have values that the new type cannot hold, a single value can still be text.
    const choices =
      typeof field.type === 'string' ? [wanted, { ...wanted, type: 'string' as const }] : [wanted];
    for (const choice of choices) {
      const changed = { ...base, schema: struct([choice]) };
      const [value = identifier(field.name)] = Object.values(widenedValues(base, changed, settings.timeZone));
      const values = { [field.name]: `CASE WHEN NOT ${going} THEN ${value} END` };
      const lineage = Object.fromEntries(own?.columns.map((name) => [name, identifier(name)]) ?? []);
      if (await storedMisfit(session, base, { ...lineage, ...values })) continue;
      fields.set(field, retyped(field, choice));
      Object.assign(rewrite, values);
      break;
    }
  }
  const isInNoFile = earlier.version === base.version && earlier.rows === 0 && !earlier.shapedAt;
  const reshaped = defined((field) => (fields.has(field) ? fields.get(field) : field));
  return {
    definition: reshaped,
    rewrite: isInNoFile || onlyAddsFields(base.schema, reshaped.schema) ? undefined : rewrite,
    isReloaded: true,
  };
}
