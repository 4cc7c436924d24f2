// Spells names, strings and types so that the parser reads them back as they were.
import { identifier } from '../../base/quote.ts';
import type { TableName } from '../../catalog/names.ts';
import { INFERRED, UNTYPED } from '../../protocol/schema/field-metadata.ts';
import type { DataType, StructField } from '../../protocol/schema/schema.ts';
import { sparkTypeName } from '../../values/spark-expression.ts';

/** A statement of ours would take these for the start of a clause. */
const CLAUSE_WORDS =
  /^(if|as|check|constraint|primary|unique|references|foreign|struct|table|view|schema|materialized|except|null)$/i;

export function printName(name: string): string {
  return /^[a-z_]\w*$/i.test(name) && !CLAUSE_WORDS.test(name) ? name : identifier(name);
}

export function printNames(names: readonly string[]): string {
  return `(${names.map(printName).join(', ')})`;
}

export function printPath(path: readonly string[]): string {
  return path.map(printName).join('.');
}

export function printTableName({ schema, table }: TableName): string {
  return printPath([schema, table]);
}

/** A clause takes one token for a string, so this never splits one as `literal` may. */
export function printString(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

export function printComment(comment: unknown): string | undefined {
  return typeof comment === 'string' ? `COMMENT ${printString(comment)}` : undefined;
}

/** Joins the parts that are there. */
export function words(parts: readonly (string | false | undefined)[], between = ' '): string {
  return parts.filter(Boolean).join(between);
}

/** Puts each item on a line of its own, between brackets. */
export function block(items: readonly string[]): string {
  return `(\n${items.map((item) => `  ${item}`).join(',\n')}\n)`;
}

function printType(type: DataType): string {
  if (typeof type === 'string') return type === 'void' ? 'STRING' : sparkTypeName(type);
  if (type.type === 'array') return `ARRAY<${printType(type.elementType)}>`;
  if (type.type === 'map') return `MAP<${printType(type.keyType)}, ${printType(type.valueType)}>`;
  return `STRUCT<${type.fields.map((field) => printField(field)).join(', ')}>`;
}

/** `fill` is the clause that gives a column its values, such as DEFAULT. */
export function printField({ name, type, nullable, metadata }: StructField, fill?: string): string {
  const origin = metadata[UNTYPED] || type === 'void' ? 'UNTYPED' : metadata[INFERRED] === true && 'INFERRED';
  return words([
    printName(name),
    printType(type),
    origin,
    !nullable && 'NOT NULL',
    fill,
    printComment(metadata.comment),
  ]);
}
