// What a table demands of every row, whichever way the row comes in.
import { identifier } from '../base/quote.ts';
import { type MisfitKind, raiseMisfit } from '../formats/misfit.ts';
import { member, toSqlType } from '../formats/sql-types.ts';
import { jsonObject, jsonText } from '../formats/value-text.ts';
import type { Definition } from '../protocol/features.ts';
import { type DataType, sameName } from '../protocol/schema.ts';

/** The column of an input that holds the row's number, or NULL. */
export const ROW_NUMBER = 'silt_row';

const SHOWN_COLUMNS = 20;

interface Rule {
  kind: MisfitKind;
  isBroken: string;
}

function nullRules(value: string, type: DataType, isNullable: boolean, path: string[]): Rule[] {
  const rules: Rule[] = isNullable ? [] : [{ kind: { problem: 'null', path }, isBroken: `${value} IS NULL` }];
  if (typeof type === 'string') return rules;
  const item = `item_${path.length}`;
  const within = (inner: Rule[], condition: (isBroken: string) => string): Rule[] =>
    inner.map(({ kind, isBroken }) => ({ kind, isBroken: condition(isBroken) }));
  const anyOf = (list: string) => (isBroken: string) =>
    `len(list_filter(${list}, lambda ${item}: ${isBroken})) > 0`;
  if (type.type === 'array') {
    return [
      ...rules,
      ...within(nullRules(item, type.elementType, type.containsNull, [...path, 'element']), anyOf(value)),
    ];
  }
  if (type.type === 'map') {
    return [
      ...rules,
      ...within(
        nullRules(item, type.valueType, type.valueContainsNull, [...path, 'value']),
        anyOf(`map_values(${value})`),
      ),
    ];
  }
  const inner = type.fields.flatMap((child, index) =>
    nullRules(member(value, child.name, index), child.type, child.nullable, [...path, child.name]),
  );
  return [...rules, ...within(inner, (isBroken) => `${value} IS NOT NULL AND ${isBroken}`)];
}

/** Whether a flat row needs more than its types and NOT NULL looked at. */
export function hasRules({ metadata }: Definition): boolean {
  return metadata.partitionColumns.length > 0;
}

/**
 * `input` has the table's columns as `c0`, `c1`…, and ROW_NUMBER. The result has them under their
 * names, and raises a misfit at the first row that breaks a rule.
 */
export function checkedRows({ schema, metadata }: Definition, input: string): string {
  const rules = schema.fields.flatMap(({ name, type, nullable }, index): Rule[] => {
    const isTextPartition =
      type === 'string' && metadata.partitionColumns.some((column) => sameName(column, name));
    const empty: Rule = { kind: { problem: 'emptyPartition', path: [name] }, isBroken: `c${index} = ''` };
    return [...nullRules(`c${index}`, type, nullable, [name]), ...(isTextPartition ? [empty] : [])];
  });
  const select = `SELECT ${schema.fields.map(({ name }, index) => `c${index} AS ${identifier(name)}`).join(', ')}`;
  if (rules.length === 0) return `${select} FROM (${input})`;
  const row = jsonObject(
    schema.fields
      .slice(0, SHOWN_COLUMNS)
      .map(({ name, type }, index) => [name, jsonText(`c${index}`, toSqlType(type))]),
  );
  const cases = rules.map(
    ({ kind, isBroken }) => `WHEN ${isBroken} THEN ${raiseMisfit(kind, row, ROW_NUMBER)}`,
  );
  return `${select} FROM (FROM (${input}) WHERE CASE ${cases.join(' ')} ELSE true END)`;
}
