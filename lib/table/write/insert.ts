// Stages the rows of a query as data files, and words the faults that it meets.
import type { InputRows } from './filled-columns.ts';
import { SiltError, shown } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Relation } from '../../engine/types.ts';
import { convertTyped } from '../../formats/convert/convert-typed.ts';
import { asMisfit, misfitError } from '../../formats/convert/misfit.ts';
import { type Place, PLAIN_READING } from '../../formats/convert/reading.ts';
import { assertStorable, sqlOf } from '../../values/sql-types.ts';
import { assertWritable, type Definition } from '../../protocol/features.ts';
import { findField, sameName, type StructType } from '../../protocol/schema/schema.ts';
import { ORIGIN_FIELDS, shownColumns, withOrigins } from './origins.ts';
import { ROW_NUMBER } from './rules.ts';
import { type StagedFile, type StagedFiles, stageFiles } from './write.ts';

/** A query's rows, and roughly how many bytes it reads to make them. */
export interface QueryRows extends Relation, Pick<InputRows, 'hasIdentities'> {
  inputBytes: number;
}

/** An input for `stageFiles` in which the relation's columns go to `targets`, and any others are null. */
function assignedRows(
  schema: StructType,
  relation: Relation,
  targets: readonly string[],
  how: Partial<Place> = {},
): InputRows {
  const values = schema.fields.map(({ name, type }, position) => {
    const index = targets.findIndex((target) => sameName(target, name));
    const from = relation.columns[index]?.type;
    const value = from
      ? convertTyped(`c${index}`, from, type, { reading: PLAIN_READING, row: 'NULL', ...how, path: [name] })
      : `NULL::${sqlOf(type)}`;
    return `${value} AS d${position}`;
  });
  const names = [...values.keys()].map((position) => `c${position}`);
  return {
    sql: `FROM (SELECT ${values.join(', ')}, NULL FROM ${byPosition(relation)}) AS assigned(${names.join(', ')}, ${ROW_NUMBER})`,
    omitted: schema.fields
      .map(({ name }) => name)
      .filter((name) => !targets.some((target) => sameName(target, name))),
  };
}

function assertTargets(name: string, schema: StructType, rows: Relation, targets: readonly string[]): void {
  const unknown = targets.find((target) => !findField(schema, target));
  if (unknown !== undefined) {
    const columns = schema.fields.map((field) => field.name).join(', ');
    throw new SiltError(
      'column_mismatch',
      `${name} has no column ${shown(unknown)}. Its columns are ${columns}.`,
    );
  }
  const repeated = targets.find(
    (target, index) => targets.findIndex((other) => sameName(other, target)) < index,
  );
  if (repeated !== undefined)
    throw new SiltError('column_mismatch', `The column ${shown(repeated)} is given twice.`);
  if (targets.length !== rows.columns.length) {
    throw new SiltError(
      'column_mismatch',
      `The query gives ${rows.columns.length} values for the ${targets.length} columns ${targets.join(', ')}. List the columns after the table's name.`,
    );
  }
}

/** Converts, checks and writes a query's rows for the table `name`. */
export async function stageQuery(
  session: Session,
  name: string,
  definition: Definition,
  rows: QueryRows,
  targets: readonly string[],
  fileBytes?: number,
): Promise<StagedFiles> {
  assertWritable(name, definition);
  assertTargets(name, definition.schema, rows, targets);
  for (const [index, { type }] of rows.columns.entries()) assertStorable(targets[index] ?? '', type);
  try {
    return await stageFiles(
      session,
      definition,
      { ...assignedRows(definition.schema, rows, targets), hasIdentities: rows.hasIdentities },
      rows.inputBytes,
      fileBytes,
    );
  } catch (error) {
    throw explained(error, name);
  }
}

/** The same for rows that have the table's columns by name, and perhaps their origins after those. */
export async function stageRows(
  session: Session,
  name: string,
  definition: Definition,
  rows: QueryRows,
  fileBytes?: number,
): Promise<StagedFile[]> {
  const shownNames = shownColumns(rows).map((column) => column.name);
  const hidden = shownNames.length < rows.columns.length ? ORIGIN_FIELDS : [];
  const targets = [...shownNames, ...hidden.map((field) => field.name)];
  const stored = hidden.length > 0 ? withOrigins(definition) : definition;
  return (await stageQuery(session, name, stored, rows, targets, fileBytes)).files;
}

/** Words a value or row that a statement could not write. */
export function explained(error: unknown, name: string): unknown {
  const misfit = asMisfit(error);
  if (!misfit) return error;
  const remedy =
    misfit.problem === 'type'
      ? 'No value is rounded to fit; CAST it if that is what you want.'
      : misfit.problem === 'inexact'
        ? 'Divide whole numbers with //, or CAST it if that is what you want.'
        : 'Mend the row.';
  return misfitError(misfit, `Nothing was written to ${name}`, remedy);
}
