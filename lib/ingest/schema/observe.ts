// Looks at the values of incoming files, so that types can be chosen for their columns.
import { groupBy, present, sum } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { distinctShapes } from '../../formats/observe/distinct-shapes.ts';
import { observeJson } from '../../formats/observe/observe-json.ts';
import { observeText } from '../../formats/observe/observe-text.ts';
import { Kind, merge, observed, type Observed, observedOfType } from '../../formats/observe/observed.ts';
import type { Source, SourceColumn } from '../../formats/source.ts';
import { columnName, type StructField, typeName } from '../../protocol/schema/schema.ts';
import { toDeltaType } from '../../values/sql-types.ts';
import { SPELLED_HEADER } from './field-marks.ts';
import { hasCodes, isOnly, NUMERIC, TEMPORAL } from './infer.ts';
import type { Depth, Input, InputColumn } from './input.ts';
import { hasHadOnlyNulls, nullColumns } from './only-nulls.ts';
import { leavesOf } from './stated-text.ts';
import { sharedNames } from './repeated-headers.ts';
import type { IngestSettings } from '../settings.ts';

/** Files up to this size are looked at whole, many in one query. */
const SMALL_FILE_BYTES = 128 * 1024;
const SAMPLE_CELLS = 16_000;
/** Up to this size in all, the distinct values of a group of files fit in memory. */
const MAX_THINNED_BYTES = 16 * MIB;

export function withoutNullValues(cell: string, { nullValues }: IngestSettings): string {
  return nullValues.length === 0
    ? cell
    : `CASE WHEN trim(${cell}) IN ${literal(nullValues)} THEN NULL ELSE ${cell} END`;
}

/** The same for JSON, where such a text is a string. */
export function jsonNullValues({ nullValues }: IngestSettings): string[] {
  return nullValues.map((value) => JSON.stringify(value));
}

/** In a folder's name, `01` is the number 1. Longer ones, such as `007`, are codes. */
export function folderNumber(value: string | null): string | null {
  return value?.replace(/^0(?=\d$)/, '') ?? null;
}

async function observeCells(
  session: Session,
  cells: string,
  files: number,
  cutsNanoseconds = false,
): Promise<Map<number, Observed>[]> {
  const found = Array.from({ length: files }, () => new Map<number, Observed>());
  for (const cell of await observeText(session, cells, cutsNanoseconds))
    present(found[cell.file]).set(cell.node, cell.observed);
  return found;
}

function withStatedKeys({ statedKeys = [] }: Source, { fields }: Observed): [string, Observed][] {
  const keys = new Set([...(fields?.keys() ?? [])].map((key) => key.toLowerCase()));
  const stated = statedKeys.filter((key) => fields?.has(key) || !keys.has(key.toLowerCase()));
  return [...new Map([...stated.map((key) => [key, observed()] as const), ...(fields ?? [])])];
}

/** Gives the name of the type that the table has for a header. Undefined where values have yet to decide it. */
function typesIn(
  fields: StructField[],
  { rename }: IngestSettings,
): (header: string, index: number) => string | undefined {
  const typed = fields.filter(({ type }) => type !== 'void');
  const types = new Map(typed.map(({ name, type }) => [name.toLowerCase(), typeName(type)]));
  return (header, index) => {
    const name = (types.has(header.toLowerCase()) ? header : columnName(header, index)).toLowerCase();
    return types.get(rename.get(name)?.toLowerCase() ?? name);
  };
}

/** The columns of sources that share a layout. */
async function ownColumns(
  session: Session,
  group: Input[],
  isSample: boolean,
  fields: StructField[],
  settings: IngestSettings,
): Promise<InputColumn[][]> {
  const { source } = present(group[0]);
  const all = source.read(group.map((input) => input.source.keySample ?? input.source.path));
  const rows = isSample
    ? `${all} LIMIT ${Math.ceil(SAMPLE_CELLS / Math.max(8, source.columns.length))}`
    : all;
  const typeOf = typesIn(fields, settings);
  if (source.format === 'json') {
    const roots = await observeJson(session, rows, group.length, {
      nullTexts: jsonNullValues(settings),
      cutsNanoseconds: settings.cutsNanoseconds,
      // A database's text column may hold anything tomorrow.
      isIsoOnly: source.stated !== undefined,
      // A column that is a struct, array or map already stays one.
      staysText: (key) => settings.keepsNestedAsJson && !source.stated && !typeOf(key, 0)?.includes('<'),
    });
    return roots.map((root, file) =>
      withStatedKeys(source, root).map(([header, seen], index) => ({
        header,
        origin: 'key',
        index,
        observed: group[file]?.source.stated?.(header, seen) ?? seen,
      })),
    );
  }
  // Anything fits a text column, so its values need no look.
  const texts = new Set(
    fields
      .filter(({ type, metadata }) => type === 'string' && !(SPELLED_HEADER in metadata))
      .map(({ name }) => name.toLowerCase()),
  );
  // A repeated header may go to another column than that of its name.
  const shared = sharedNames(
    source.columns.map(({ header }) => header),
    fields,
  );
  const wanted = source.columns.flatMap(({ header, type, statedType }, index) => {
    if (statedType) return [];
    const name = columnName(header, index).toLowerCase();
    return type || (texts.has(name) && !settings.rename.has(name) && !shared.has(name)) ? [] : [index];
  });
  const values = wanted.map((index) => withoutNullValues(`c${index}`, settings));
  const cells = `SELECT file, unnest(${literal(wanted)}) AS node, unnest([${values.join(', ')}]) AS cell FROM (${rows})`;
  const isThinned = group.length > 1 && sum(group.map((input) => input.source.size)) <= MAX_THINNED_BYTES;
  const found =
    wanted.length > 0
      ? await observeCells(
          session,
          isThinned ? distinctShapes(cells) : cells,
          group.length,
          settings.cutsNanoseconds,
        )
      : [];
  // A stated type counts only if there are values. That is asked only where the type would change the table.
  const differing = source.columns.flatMap(({ header, type }, index) => {
    const known = typeOf(header, index);
    return type && known !== 'string' && known !== typeName(toDeltaType(type)) ? [index] : [];
  });
  const empty = await nullColumns(session, all, differing);
  const seenIn = (file: number, { type, statedType }: SourceColumn, index: number): Observed => {
    if (statedType) return observedOfType(statedType);
    if (!type) return found[file]?.get(index) ?? observed();
    return empty.has(index)
      ? { ...observed(), nullsOf: toDeltaType(type) }
      : observedOfType(toDeltaType(type));
  };
  return group.map((_, file) =>
    source.columns.map((column, index) => ({
      header: column.header,
      origin: 'cell',
      index,
      observed: seenIn(file, column, index),
    })),
  );
}

async function folderColumnsOf(session: Session, inputs: Input[]): Promise<InputColumn[][]> {
  const cells = inputs.flatMap(({ folderColumns }, file) =>
    folderColumns.map(({ value }, node) => ({ file, node, cell: folderNumber(value) })),
  );
  const list = `from_json(${literal(JSON.stringify(cells))}, '[{"file": "INTEGER", "node": "INTEGER", "cell": "VARCHAR"}]')`;
  const found =
    cells.length > 0
      ? await observeCells(session, `SELECT unnest(${list}, recursive := true)`, inputs.length)
      : [];
  return inputs.map(({ folderColumns }, file) =>
    folderColumns.map(({ header }, index) => ({
      header,
      origin: 'folder',
      index,
      // AWS's logs have this folder, and only some accounts begin with a zero.
      observed:
        header === 'aws-account-id' ? observedOfType('string') : (found[file]?.get(index) ?? observed()),
    })),
  );
}

function mayYetBeNumbers(seen: Observed): boolean {
  return (
    isOnly(seen, Kind.doubtfulNumber) || (isOnly(seen, NUMERIC) && Object.values(seen.numbers).some(hasCodes))
  );
}

/** Whether the rest of the file could change a column's type, and yet have no value that fails to convert. */
function needsAllValues(
  { origin, index, observed: seen }: InputColumn,
  source: Source,
  known: string | undefined,
): boolean {
  if (mayYetBeNumbers(seen)) return true;
  if (origin !== 'key')
    return !known && !!source.columns[index]?.holdsText && isOnly(seen, NUMERIC | TEMPORAL);
  // Dates that are in doubt stay text, and a later one may settle them.
  const isInDoubt = (leaf: Observed): boolean =>
    isOnly(leaf, TEMPORAL) &&
    (leaf.kinds & (Kind.eitherOrder | Kind.dayFirst | Kind.monthFirst)) === Kind.eitherOrder;
  return known !== 'string' && known !== 'date' && known !== 'timestamp' && leavesOf(seen).some(isInDoubt);
}

/** Fills in the `columns` of each input that has not been looked at this deeply. */
export async function observe(
  session: Session,
  inputs: readonly Input[],
  asked: Depth,
  known: StructField[],
  settings: IngestSettings,
): Promise<void> {
  // A column that has had only nulls takes the type of its first values, which might fit its present type unseen.
  const depth = known.some(hasHadOnlyNulls) ? 'all' : asked;
  const fields = known.map((field): StructField =>
    hasHadOnlyNulls(field) ? { ...field, type: 'void' } : field,
  );
  const typeOf = typesIn(fields, settings);
  const unseen = inputs.filter((input) => input.depth !== 'all' && input.depth !== depth);
  const isSample = ({ source }: Input): boolean =>
    depth !== 'all' && source.format !== 'typed' && !source.stated && source.size > SMALL_FILE_BYTES;
  for (const group of groupBy(unseen, (input) =>
    isSample(input) ? input.source.path : input.source.layout,
  ).values()) {
    const first = present(group[0]);
    if (depth === 'none' && first.source.format === 'json' && !first.source.stated) {
      const columns = fields.map(({ name }, index): InputColumn => ({
        header: name,
        origin: 'key',
        index,
        observed: observed(),
      }));
      for (const input of group) Object.assign(input, { depth, columns });
      continue;
    }
    const own = await ownColumns(session, group, isSample(first), fields, settings);
    const isUnsettled = (column: InputColumn): boolean =>
      needsAllValues(column, first.source, typeOf(column.header, column.index));
    if (isSample(first) && own.flat().some(isUnsettled)) {
      await observe(session, group, 'all', fields, settings);
      continue;
    }
    const folders = await folderColumnsOf(session, group);
    for (const [index, input] of group.entries()) {
      Object.assign(input, {
        depth: isSample(input) ? 'sample' : 'all',
        columns: [...present(own[index]), ...present(folders[index])],
      });
    }
  }
}

/** Lets each input's columns show what those of the same header showed in any of them. */
export function poolObserved(inputs: readonly Input[]): void {
  const columns = inputs.flatMap((input) => input.columns);
  for (const group of groupBy(columns, ({ origin, header }) => `${origin} ${header}`).values()) {
    const pooled = group.map((column) => column.observed).reduce(merge);
    for (const column of group) column.observed = pooled;
  }
}
