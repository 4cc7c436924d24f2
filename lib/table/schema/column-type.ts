// ALTER COLUMN TYPE. Every file is rewritten, unless the table lets readers widen old values themselves.
import { present } from '../../base/collections.ts';
import { hasCode, shown, SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { convertCell } from '../../formats/convert/convert-json.ts';
import { PLAIN_READING } from '../../formats/convert/reading.ts';
import type { OrHandedOver } from '../../jobs/job.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { withIdsOf } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { fieldsAlong, findPath, withFieldAt } from '../../protocol/schema/field-paths.ts';
import { ICEBERG, isEnabled, TYPE_WIDENING } from '../../protocol/properties/properties.ts';
import { widens } from '../../protocol/schema/read-compatibility.ts';
import {
  assertValidSchema,
  type DataType,
  decimalOf,
  DEFAULT,
  GENERATION,
  IDENTITY_STEP,
  isInteger,
  isStruct,
  typeName,
} from '../../protocol/schema/schema.ts';
import { partitionFields } from '../../values/partition-values.ts';
import { withoutCast } from '../../values/spark-expression.ts';
import { assertStorable } from '../../values/sql-types.ts';
import { type Alteration, alterTable } from './alter.ts';
import { usesOf } from './column-uses.ts';
import { isClusteredBy } from './columns.ts';
import { withSchema } from './definition.ts';
import { checkedColumn } from './expressions.ts';
import { readsAs } from '../publish/iceberg/values.ts';
import { advising, runEdit } from '../rows/job.ts';
import { rulesOf } from '../write/rules.ts';
import { noRows } from '../scan/scan.ts';
import { ANY_ROW } from '../scan/skipping.ts';
import { live, type Table } from '../table.ts';
import type { WriteOptions, Written } from '../commit/transact.ts';

const TYPE_CHANGES = 'delta.typeChanges';
/** They describe the old type, or say that a load may choose another. */
const OUTDATED = /^(silt\.(inferred|untyped)|__CHAR_VARCHAR_TYPE_STRING)$/;

export interface TypeChange {
  path: string[];
  type: DataType;
  /** SQL over a row's old values, which the caller has checked. */
  using?: string;
}

/** The changes that the protocol's type widening allows. */
function isWidening(from: DataType, to: DataType): boolean {
  if (typeof from !== 'string' || typeof to !== 'string' || from === 'void' || !widens(from, to))
    return false;
  const decimal = decimalOf(to);
  if (!decimal) return !decimalOf(from);
  return !isInteger(from) || decimal.precision - decimal.scale >= (from === 'long' ? 20 : 10);
}

function refuse(path: string[], why: string): SiltError {
  return new SiltError('invalid_schema', `Cannot change the type of ${shown(path.join('.'))}: ${why}.`);
}

function assertChangeable(base: Snapshot, { path, type, using }: TypeChange): void {
  const [column, inner] = fieldsAlong(base.schema, path);
  const generated = usesOf(base, path).find(({ key }) => key === undefined);
  const remedy = 'CREATE OR REPLACE TABLE … AS SELECT can declare it anew';
  if (generated) throw refuse(path, `it is used by ${generated.what}. ${remedy}`);
  if ([GENERATION, IDENTITY_STEP].some((key) => key in present(column).metadata))
    throw refuse(path, `it is generated. ${remedy}`);
  if (typeof type !== 'string' && isClusteredBy(base, path))
    throw refuse(path, 'the table is clustered by it. Change CLUSTER BY first');
  if (inner && using !== undefined)
    throw refuse(path, `USING gives a whole column, so change the type of ${present(column).name}`);
}

/** Whether the files can stay as they are. */
function staysInFiles(base: Snapshot, { path, type, using }: TypeChange): boolean {
  const fields = findPath(base.schema, path);
  if (using !== undefined || !fields) return false;
  const [column, parent] = [present(fields.at(-1)), fields.at(-2)];
  if (column.type === type) return true;
  return (
    isEnabled(base.metadata.configuration, TYPE_WIDENING) &&
    isWidening(column.type, type) &&
    (!isEnabled(base.metadata.configuration, ICEBERG) || readsAs(column.type, type)) &&
    (parent ? isStruct(parent.type) : !partitionFields(base).includes(column)) &&
    usesOf(base, path).length === 0
  );
}

async function retyped(
  session: Session,
  table: Table,
  base: Snapshot,
  change: TypeChange,
  keepsFiles: boolean,
): Promise<Definition> {
  const { path, type } = change;
  assertChangeable(base, change);
  const changed = withFieldAt(base.schema, path, (column) => {
    const kept = Object.entries(column.metadata).filter(
      ([key]) => !OUTDATED.test(key) && (keepsFiles || key !== TYPE_CHANGES),
    );
    const metadata = Object.fromEntries(kept);
    // A constant was cast for the old type only.
    if (DEFAULT in metadata) metadata[DEFAULT] = withoutCast(String(metadata[DEFAULT]));
    if (keepsFiles && typeName(column.type) !== typeName(type))
      metadata[TYPE_CHANGES] = [
        ...((metadata[TYPE_CHANGES] ?? []) as unknown[]),
        { fromType: column.type, toType: type },
      ];
    return { ...column, type: withIdsOf(type, column.type), metadata };
  });
  const column = await checkedColumn(session, changed, present(fieldsAlong(changed, path)[0])).catch(
    (error: unknown) => {
      throw hasCode(error, 'invalid_schema')
        ? refuse(path, 'its default is not of the new type. DROP DEFAULT first')
        : error;
    },
  );
  const definition = withSchema(
    base,
    withFieldAt(changed, [column.name], () => column),
    () => table.runtime.uuid(),
  );
  assertValidSchema(definition.schema, definition.metadata.partitionColumns, table.limits);
  // Every constraint must still make sense, also in a table with no rows.
  rulesOf(definition);
  return definition;
}

/** JSON text becomes the value that it spells, and other text a string. DuckDB would take `nan` and `inf` for JSON. */
function textToVariant(name: string): string {
  const text = identifier(name);
  const parsed = convertCell(text, 'variant', { path: [name], reading: PLAIN_READING, row: 'NULL' });
  const isJson = `json_valid(${text}) AND NOT regexp_full_match(${text}, '(?i)\\s*-?(nan|inf|infinity)\\s*')`;
  return `CASE WHEN ${isJson} THEN ${parsed} ELSE ${text}::VARIANT END`;
}

/** SQL for the column's new value, where that is not its old one converted exactly. */
async function newValues(
  session: Session,
  base: Snapshot,
  { path, type, using }: TypeChange,
): Promise<Record<string, string>> {
  const { name, type: old } = present(fieldsAlong(base.schema, path)[0]);
  if (using === undefined)
    return old === 'string' && type === 'variant' ? { [name]: textToVariant(name) } : {};
  // In WHERE, an aggregate or a window is refused, as it must be.
  const { columns } = await session.relation(
    `SELECT (${using}) FROM (${noRows(base).sql}) WHERE (${using}) IS NULL`,
  );
  assertStorable(name, present(columns[0]).type);
  return { [name]: using };
}

export async function changeType(
  table: Table,
  change: TypeChange,
  options: WriteOptions,
): Promise<OrHandedOver<Written>> {
  const { path, type, using } = change;
  const parameters = { column: path.join('.'), change: `TYPE ${typeName(type)}`, ...(using && { using }) };
  const described = { operation: 'CHANGE COLUMN', parameters };
  const latest = live(await table.log.latest());
  if (latest && staysInFiles(latest, change)) {
    const apply: Alteration['apply'] = (_, base, session) => {
      if (staysInFiles(base, change)) return retyped(session, table, base, change, true);
      throw new SiltError('commit_timeout', `Someone else changed ${table.name} meanwhile. Try again.`);
    };
    return alterTable(table, { ...described, apply }, options);
  }
  const mismatchAdvice = using === undefined ? 'USING says what each value becomes.' : undefined;
  const editing = runEdit(table, options, async (session, base) => {
    const definition = await retyped(session, table, base, change, false);
    const rewrite = await newValues(session, base, change);
    return {
      edit: { ...described, definition, alias: 'old', clauses: [], filter: ANY_ROW, rewrite, mismatchAdvice },
    };
  });
  return advising(mismatchAdvice, editing);
}
