// Everything in a table's definition that names a column, so that none of it breaks when the column changes.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { Definition } from '../../protocol/features.ts';
import { CONSTRAINT_PREFIX } from '../../protocol/properties/properties.ts';
import { type Property, propertyRules } from '../../protocol/properties/property-registry.ts';
import {
  columnName,
  GENERATION,
  mapFields,
  sameName,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { analyzeSpark, type Reference, sparkName } from '../../values/spark-expression.ts';

const INVARIANTS = 'delta.invariants';

/** A stored text that can name columns. */
interface Use {
  /** For messages. */
  what: string;
  text: string;
  isExpression: boolean;
  /** The property that holds it. */
  key?: string;
  /** Set where it is a property that lists columns. */
  list?: Property['columns'];
}

function isPath(a: readonly string[], b: readonly string[]): boolean {
  return a.length === b.length && a.every((name, depth) => sameName(name, b[depth] ?? ''));
}

/** A list of paths, in Spark's spelling. */
function listedPaths(text: string): Reference[] {
  let path: string[] = [];
  return Array.from(text.matchAll(/`(?:[^`]|``)*`|[^\s,.]+|,/g), ({ 0: name, index }) => {
    path = name === ',' ? [] : [...path, name.replace(/^`(.*)`$/s, '$1').replaceAll('``', '`')];
    return { path, span: [index, index + name.length] };
  });
}

/** A name in a setting of ingest may be spelled as a file's header is. */
function listed({ list, text }: Use): Reference[] {
  if (list === 'paths') return listedPaths(text);
  const names = list === 'renames' ? /[^\s,:][^,:]*?(?=\s*(,|$))/g : /[^\s,][^,]*?(?=\s*(,|$))/g;
  return [...text.matchAll(names)].flatMap(({ 0: name, index }) => {
    const span: Reference['span'] = [index, index + name.length];
    return [name, columnName(name, 0)].map((spelled) => ({ path: [spelled], span }));
  });
}

/** Where a text names the field, last place first. */
function spansOf(use: Use, schema: StructType, path: readonly string[]): Reference['span'][] {
  // An expression that lacks the name need not be one that we understand.
  if (
    use.isExpression &&
    !use.text
      .toLowerCase()
      .replaceAll('``', '`')
      .includes(present(path.at(-1)).toLowerCase())
  )
    return [];
  const references = use.isExpression ? analyzeSpark(use.text, schema).references : listed(use);
  return [
    ...new Set(references.filter((found) => isPath(found.path, path)).map(({ span }) => span)),
  ].toReversed();
}

/** The definition with each such text passed through `change`. */
function mapUses({ protocol, metadata, schema }: Definition, change: (use: Use) => string): Definition {
  const properties = Object.entries(metadata.configuration).map(([key, text]) => {
    const isExpression = key.startsWith(CONSTRAINT_PREFIX);
    const what = isExpression
      ? `the constraint ${key.slice(CONSTRAINT_PREFIX.length)}`
      : `the property ${key}`;
    const list = propertyRules(key).columns;
    const isList = list && !(list === 'headers' && sameName(text, 'true'));
    return [key, isExpression || isList ? change({ what, text, isExpression, key, list }) : text];
  });
  const changed = mapFields(schema, (column) => {
    const { [GENERATION]: generation, [INVARIANTS]: invariant } = column.metadata;
    const marks = { ...column.metadata };
    if (typeof generation === 'string')
      marks[GENERATION] = change({
        what: `the generated column ${column.name}`,
        text: generation,
        isExpression: true,
      });
    if (typeof invariant === 'string') {
      const text = (JSON.parse(invariant) as { expression: { expression: string } }).expression.expression;
      const expression = change({ what: `the invariant on ${column.name}`, text, isExpression: true });
      marks[INVARIANTS] = JSON.stringify({ expression: { expression } });
    }
    return { ...column, metadata: marks };
  }) as StructType;
  const configuration = Object.fromEntries(properties);
  return {
    protocol,
    metadata: { ...metadata, configuration, schemaString: JSON.stringify(changed) },
    schema: changed,
  };
}

/** The definition with the new name wherever the field is named. The field itself is left as it is. */
export function withUsesRenamed(definition: Definition, path: readonly string[], name: string): Definition {
  const renamed = mapUses(definition, (use) =>
    spansOf(use, definition.schema, path).reduce((text, [start, end]) => {
      const isSpark = use.isExpression || use.list === 'paths';
      if (!isSpark && (columnName(name, 0) !== name || name.includes(':')))
        throw new SiltError(
          'invalid_schema',
          `${shown(name)} cannot be written in ${use.what}, which names this column.`,
        );
      return text.slice(0, start) + (isSpark ? sparkName(name) : name) + text.slice(end);
    }, use.text),
  );
  const partitionColumns = renamed.metadata.partitionColumns.map((column) =>
    isPath([column], path) ? name : column,
  );
  return { ...renamed, metadata: { ...renamed.metadata, partitionColumns } };
}

/** What names the field or one inside it, in words. */
export function usesOf(
  definition: Definition,
  path: readonly string[],
): Pick<Use, 'what' | 'key' | 'list'>[] {
  const found: Use[] = [];
  mapUses(definition, (use) => {
    if (spansOf(use, definition.schema, path).length > 0) found.push(use);
    return use.text;
  });
  return found;
}
