// Works out, with no I/O, what each file does to the table's columns.
import { assignsRowIds } from '../../protocol/row-tracking.ts';
import type { Reading } from '../../formats/convert/reading.ts';
import type { Definition } from '../../protocol/features.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { struct, type StructField, type StructType } from '../../protocol/schema/schema.ts';
import { storedField, workingField } from './field-marks.ts';
import type { Input } from './input.ts';
import { isLineage } from '../place/lineage.ts';
import { type Match, matchColumns } from './match-columns.ts';
import { planColumn } from './plan-column.ts';
import { readingsOf } from './readings.ts';
import type { IngestSettings } from '../settings.ts';

export interface FilePlan extends Match {
  input: Input;
  /** By the same keys as `columns`. */
  readings: Map<string, Reading>;
}

export interface SchemaPlan {
  /** The table's columns after these files, with `void` where one has no type yet. */
  fields: StructField[];
  files: FilePlan[];
}

export interface Target {
  definition: Definition;
  settings: IngestSettings;
  /** The paths of the fields whose widening has been tried and has failed. */
  cannotWiden?: Set<string>;
  /** The first file defines the columns, whatever `newColumns` says. */
  isNew: boolean;
}

export function emptyPlan({ definition }: Target): SchemaPlan {
  return { fields: definition.schema.fields.map(workingField), files: [] };
}

export function schemaOf({ fields }: SchemaPlan): StructType {
  return struct(fields.map(storedField));
}

export function planFile(
  plan: SchemaPlan,
  input: Input,
  { definition, settings, cannotWiden = new Set(), isNew }: Target,
): SchemaPlan {
  const { partitionColumns, configuration } = definition.metadata;
  const newColumns = isNew && plan.files.length === 0 ? 'add' : settings.newColumns;
  const match = matchColumns(input, plan.fields, partitionColumns, { ...settings, newColumns });
  const file: FilePlan = {
    ...match,
    input,
    readings: new Map(),
    notes: [...input.source.notes, ...match.notes],
  };
  const fields = new Map(plan.fields.map((known) => [known.name.toLowerCase(), known]));

  // Widening rewrites the table, which an append-only table forbids, and which would lose row ids.
  const canRewrite = !isEnabled(configuration, 'delta.appendOnly') && !assignsRowIds(definition);
  const context = {
    source: input.source,
    readingOf: readingsOf(input, settings),
    canRewrite,
    canAddFields: newColumns !== 'reject',
    cannotWiden,
  };
  const mixed: string[] = [];
  for (const [key, column] of match.columns) {
    const known = fields.get(key);
    const planned = planColumn(column, known, context);
    fields.set(key, planned.field);
    file.readings.set(key, planned.reading);
    file.notes.push(...planned.notes);
    if (planned.isMixed) mixed.push(column.name);
  }

  if (mixed.length > 0)
    file.notes.push(`Text, though some values look like numbers or dates: ${mixed.join(', ')}.`);

  // New columns go in front of lineage columns that stand last.
  const lastOwn = plan.fields.findLastIndex((known) => !isLineage(known));
  const all = [...fields.values()];
  const lineage = all.splice(lastOwn + 1, plan.fields.length - lastOwn - 1);
  return { fields: [...all, ...lineage], files: [...plan.files, file] };
}
