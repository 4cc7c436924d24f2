// Which of a file's columns goes to which of the table's.
import { shown, SiltError } from '../../base/errors.ts';
import { type Wording, worded } from '../../base/wording.ts';
import { Kind } from '../../formats/observe/observed.ts';
import { setting } from '../../formats/source.ts';
import { columnName, sameName, type StructField } from '../../protocol/schema/schema.ts';
import { isFilled } from '../../table/write/filled-columns.ts';
import type { Input, InputColumn } from './input.ts';
import { dataFields, isLineage } from '../place/lineage.ts';
import { withSpellingsJoined } from './key-spellings.ts';
import { nameRepeatedHeaders } from './repeated-headers.ts';
import type { IngestSettings } from '../settings.ts';

export interface Match {
  /** By the table's column name in lower case; `name` is how a new column will be spelled. */
  columns: Map<string, InputColumn & { name: string; isRepeated?: boolean }>;
  /** Cells before the first named column or after the last, which must stay empty. */
  padding: InputColumn[];
  notes: string[];
}

function listed(names: string[]): string {
  return names.slice(0, 12).join(', ') + (names.length > 12 ? ` and ${names.length - 12} more` : '');
}

function mismatch(message: Wording): SiltError {
  return new SiltError('column_mismatch', message);
}

function nameColumns(input: Input, fields: readonly StructField[], settings: IngestSettings): Match {
  const known = new Map(fields.map((field) => [field.name.toLowerCase(), field]));
  const match: Match = { columns: new Map(), padding: [], notes: [] };
  const isNamed = input.columns.map(({ header, origin }) => origin === 'cell' && header !== '');
  const [firstNamed, lastNamed] = [isNamed.indexOf(true), isNamed.lastIndexOf(true)];
  const columns = withSpellingsJoined(input.columns, fields);
  const repeated = nameRepeatedHeaders(columns, fields);
  for (const column of columns) {
    const spelled =
      repeated.get(column) ??
      (known.has(column.header.toLowerCase()) ? column.header : columnName(column.header, column.index));
    const name = settings.rename.get(spelled.toLowerCase()) ?? spelled;
    const field = known.get(name.toLowerCase());
    const earlier = match.columns.get(name.toLowerCase());
    if (field && isLineage(field)) {
      match.notes.push(`The file's own ${field.name} gave way to that of this load.`);
    } else if (
      !field &&
      column.origin === 'cell' &&
      (column.index < firstNamed || column.index > lastNamed) &&
      (column.observed.kinds & ~(Kind.blank | Kind.unusual)) === 0
    ) {
      match.padding.push(column);
    } else if (earlier && (column.origin !== 'folder' || earlier.origin === 'folder')) {
      throw mismatch(
        `Two columns, ${shown(earlier.header)} and ${shown(column.header)}, both have the name ${name}. Rename one in the file.`,
      );
    } else if (!earlier) {
      if (column.spellings)
        match.notes.push(
          `The keys ${listed(column.spellings.map((key) => shown(key)))} fill one column, ${field?.name ?? name}.`,
        );
      match.columns.set(name.toLowerCase(), { ...column, name, isRepeated: repeated.has(column) });
    }
  }
  return match;
}

/**
 * Whether an upsert leaves the columns that the file lacks as they are. JSON leaves its nulls out, and a file
 * that replaces rows says all there is to say of them.
 */
export function keepsLackingColumns({ key, mode }: IngestSettings, { source }: Input): boolean {
  return key.length > 0 && source.format !== 'json' && mode !== 'replace' && mode !== 'snapshot';
}

/** Throws where the file looks meant for another table, or brings columns that this one does not take. */
export function matchColumns(
  input: Input,
  fields: readonly StructField[],
  partitionColumns: readonly string[],
  settings: IngestSettings,
): Match {
  const match = nameColumns(input, fields, settings);
  const known = dataFields(fields).map(({ name }) => name);
  const knownKeys = new Set(known.map((name) => name.toLowerCase()));
  const own = [...match.columns.values()].filter(({ origin }) => origin !== 'folder');
  const added = [...match.columns.values()].filter(({ name }) => !knownKeys.has(name.toLowerCase()));
  const ownAdded = added.filter(({ origin }) => origin !== 'folder').map(({ name }) => name);
  const lacking = dataFields(fields)
    .filter((field) => !isFilled(field) && !match.columns.has(field.name.toLowerCase()))
    .map(({ name }) => name);
  const rename = (): Wording => setting('rename', `${ownAdded[0]}:${lacking[0] ?? 'column'}`);

  if (
    own.length > 0 &&
    ownAdded.length === own.length &&
    known.some((name) => !partitionColumns.includes(name))
  ) {
    const headerless =
      input.source.format === 'csv' || input.source.format === 'sheet'
        ? worded` If it has no header, name its columns with ${setting('header', known.join(','))}.`
        : '';
    throw mismatch(
      worded`The file's columns (${listed(ownAdded)}) share none with the table's (${listed(known)}). It may be in the wrong folder. If a column was renamed, say so with ${rename()}.${headerless}`,
    );
  }
  if (added.length > 0 && settings.newColumns === 'reject') {
    const renamed =
      ownAdded.length > 0 && lacking.length > 0 ? worded`, or map a renamed one with ${rename()}` : '';
    throw mismatch(
      worded`The table has no column ${listed(added.map(({ name }) => name))}. Let it take new ones with ${setting('newColumns', 'add')}${renamed}.`,
    );
  }
  if (
    ownAdded.length > 0 &&
    lacking.length > 0 &&
    settings.newColumns === 'infer' &&
    input.source.format !== 'json' &&
    !input.source.hasOptionalColumns
  ) {
    throw mismatch(
      worded`The file lacks ${listed(lacking)} and brings ${listed(ownAdded)}, so it has a renamed column or is the wrong file. For a rename, use ${rename()}. To keep both columns, use ${setting('newColumns', 'add')}.`,
    );
  }
  const isGiven = (name: string): boolean =>
    match.columns.has(name.toLowerCase()) ||
    fields.some(
      (field) => sameName(field.name, name) && (isFilled(field) || isLineage(field) || own.length === 0),
    );
  const needed = settings.key.length > 0 ? [...settings.key, ...settings.sequenceBy] : [];
  const absent = needed.find((name) => !isGiven(name) && !isGiven(columnName(name, 0)));
  if (absent !== undefined) {
    throw mismatch(
      worded`The file has no column ${shown(absent)}, by which rows are ${settings.key.includes(absent) ? 'matched' : 'ordered'}. Add it, or if it has another header say so with ${setting('rename', `header:${absent}`)}.`,
    );
  }
  if (lacking.length > 0 && own.length > 0)
    match.notes.push(
      `Missing from the file, and so null${keepsLackingColumns(settings, input) ? ' in new rows' : ''}: ${listed(lacking)}.`,
    );
  if (added.length > 0 && known.length > 0)
    match.notes.push(`New columns: ${listed(added.map(({ name }) => name))}.`);
  return match;
}
