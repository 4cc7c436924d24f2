// Turns an Avro schema into columns, a decoder, and a way to spell each decoded record as JSON.
// avsc is given a schema of the same encoding but with names of our own: it generates code from the names,
// and refuses defaults and names that Java's writers allow.
import avro from 'avsc';
import { present } from '../../base/collections.ts';
import { shown } from '../../base/errors.ts';
import { limitExceeded, type Limits, MIB } from '../../base/limits.ts';
import { type Column, scalar, type SqlType } from '../../engine/types.ts';
import { badFile } from '../source.ts';
import { type Annotations, EXACT_LONG, scalarOf, stringText } from './scalars.ts';

interface Definition extends Annotations {
  type: unknown;
  name?: string;
  namespace?: string;
  fields?: { name: string; type: unknown }[];
  symbols?: string[];
  items?: unknown;
  values?: unknown;
}

/** A schema, as it is read. */
interface Node {
  /** What avsc decodes. */
  wire: unknown;
  type: SqlType;
  spell(value: never): string;
  /** Names its field, where it is one of a union's several types. */
  label: string;
  /** For a record: its own fields. */
  fields?: NamedNode[];
}

type NamedNode = [name: string, node: Node];

export interface RecordReader {
  columns: Column[];
  /** Yields each record of a block as a JSON object, whose keys are `c0`, `c1`… */
  read(bytes: Buffer, records: number): Generator<string>;
}

/** A null is left out. */
function objectSpeller(fields: NamedNode[]): (record: Record<string, never>) => string {
  const members = fields.map(([name, node], index) => ({
    key: `f${index}`,
    start: `,${JSON.stringify(name)}:`,
    node,
  }));
  return (record) => {
    let text = '';
    for (const { key, start, node } of members)
      if (record[key] !== null) text += start + node.spell(record[key] as never);
    return `{${text.slice(1)}}`;
  };
}

function structOf(fields: NamedNode[]): SqlType {
  return fields.length > 0
    ? { kind: 'struct', fields: fields.map(([name, { type }]) => ({ name, type })) }
    : scalar('JSON');
}

class Compiler {
  readonly #limits: Limits;
  readonly #named = new Map<string, [Definition, namespace: string]>();
  /** The records whose fields are being compiled. */
  readonly #open = new Map<Definition, Node>();
  #names = 0;
  #nodes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  compile(schema: unknown, namespace: string, depth: number): Node {
    const { columns, nestingDepth } = this.#limits;
    if (depth > nestingDepth)
      throw limitExceeded('The depth of nesting', nestingDepth, 'Flatten the records.');
    // A nullable column takes three.
    if (++this.#nodes > 8 * columns)
      throw limitExceeded('The number of columns', columns, 'Write fewer fields.');
    if (Array.isArray(schema)) return this.#union(schema, namespace, depth);
    const definition = (typeof schema === 'string' ? { type: schema } : schema) as Definition;
    const { type } = definition;
    if (typeof type !== 'string') return this.compile(present(type), namespace, depth);
    const inner = this.#declare(definition, namespace);
    const label = definition.name?.split('.').at(-1) ?? type;
    const found = scalarOf(type, definition);
    if (found) {
      const fixed = type === 'fixed' && { type, name: this.#name(), size: definition.size };
      return {
        wire: fixed || (type === 'string' ? 'bytes' : type),
        type: scalar(found.typeName),
        spell: (value) => found.spell(value),
        label,
      };
    }
    if (type === 'enum') return this.#enum(definition, label);
    if (type === 'array') return this.#array(this.compile(definition.items, namespace, depth + 1));
    if (type === 'map') return this.#map(this.compile(definition.values, namespace, depth + 1));
    if (type === 'record' || type === 'error') return this.#record(definition, label, inner, depth);
    const named =
      this.#named.get(`${namespace}.${type}`) ?? this.#named.get(type) ?? this.#named.get(`.${type}`);
    if (!named) throw new Error(`its schema has the unknown type ${shown(type)}`);
    return this.#open.get(named[0]) ?? this.compile(...named, depth);
  }

  #name(): string {
    return `T${this.#names++}`;
  }

  /** Returns the namespace inside it. */
  #declare(definition: Definition, outer: string): string {
    const { type, name = '', namespace } = definition;
    if (!['record', 'error', 'enum', 'fixed'].includes(type as string)) return outer;
    const full = name.includes('.') ? name : `${namespace ?? outer}.${name}`;
    this.#named.set(full, [definition, outer]);
    return full.slice(0, full.lastIndexOf('.'));
  }

  #wireRecord(types: unknown[], name = this.#name()): object {
    return { type: 'record', name, fields: types.map((type, index) => ({ name: `f${index}`, type })) };
  }

  /** An array whose items are counted, since avsc would go on making them for as long as a damaged length says. */
  #wireArray(types: unknown[]): object {
    return { type: 'array', items: { ...this.#wireRecord(types), logicalType: 'counted' } };
  }

  #enum({ symbols = [] }: Definition, label: string): Node {
    const texts = symbols.map((symbol) => JSON.stringify(symbol));
    const spell = (index: number): string => {
      if (texts[index] === undefined) throw new Error(`the enum ${label} has no symbol number ${index}`);
      return texts[index];
    };
    return { wire: 'int', type: scalar('VARCHAR'), spell, label };
  }

  #array(item: Node): Node {
    return {
      wire: this.#wireArray([item.wire]),
      type: { kind: 'list', element: item.type },
      spell: (items: { f0: never }[]) => `[${items.map(({ f0 }) => item.spell(f0)).join(',')}]`,
      label: 'array',
    };
  }

  /** A map is encoded like an array of pairs. As an object it would lose a key `__proto__`, and its keys' order. */
  #map(value: Node): Node {
    const spell = (pairs: { f0: Buffer; f1: never }[]): string => {
      const entries = new Map(pairs.map(({ f0, f1 }) => [stringText(f0), value.spell(f1)]));
      return `{${[...entries].map(([key, text]) => `${key}:${text}`).join(',')}}`;
    };
    const type: SqlType = { kind: 'map', key: scalar('VARCHAR'), value: value.type };
    return { wire: this.#wireArray(['bytes', value.wire]), type, spell, label: 'map' };
  }

  /** Where a record holds itself, no type could say how deep, so the inner ones are JSON text. */
  #record(definition: Definition, label: string, namespace: string, depth: number): Node {
    const name = this.#name();
    this.#open.set(definition, { wire: name, type: scalar('JSON'), spell: (value) => spell(value), label });
    const fields = present(definition.fields).map((field): NamedNode => [
      field.name,
      this.compile(field.type, namespace, depth + 1),
    ]);
    this.#open.delete(definition);
    const spell = objectSpeller(fields);
    return {
      wire: this.#wireRecord(
        fields.map(([, { wire }]) => wire),
        name,
      ),
      type: structOf(fields),
      spell,
      label,
      fields,
    };
  }

  /** With one type beside null it is that type. With several it is a struct, in which one field is set. */
  #union(schemas: unknown[], namespace: string, depth: number): Node {
    const branches = schemas.map((schema) => this.compile(schema, namespace, depth));
    const others = branches.filter(({ wire }) => wire !== 'null');
    if (others.length <= 1) {
      const only = present(others[0] ?? branches[0]);
      const spell = (value: never): string => (value === null ? 'null' : only.spell(value));
      return { ...only, wire: branches.map(({ wire }) => wire), spell };
    }
    // Each is wrapped in a record, which takes no bytes, so that avsc tells them apart by that name.
    const wrappers = new Map(
      others.map((node, index) => {
        const isFirst =
          others.findIndex(({ label }) => label.toLowerCase() === node.label.toLowerCase()) === index;
        return [node, { name: this.#name(), field: isFirst ? node.label : `${node.label}_${index}` }];
      }),
    );
    const spell = (value: Record<string, { f0: never } | undefined> | null): string => {
      for (const [node, { name, field }] of wrappers)
        if (value?.[name]) return `{${JSON.stringify(field)}:${node.spell(value[name].f0)}}`;
      return 'null';
    };
    return {
      wire: branches.map((node) =>
        node.wire === 'null' ? 'null' : this.#wireRecord([node.wire], wrappers.get(node)?.name),
      ),
      type: structOf([...wrappers].map(([node, { field }]) => [field, node])),
      spell,
      label: 'union',
    };
  }
}

/** A file of anything but records has the one column `value`. */
export function recordReader(schema: unknown, limits: Limits): RecordReader {
  const root = new Compiler(limits).compile(schema, '', 0);
  const fields = root.fields ?? [['value', root]];
  if (fields.length === 0) throw badFile("The Avro file's records have no fields. Send one that has.");
  const spell = objectSpeller(fields.map(([, node], index) => [`c${index}`, node]));
  let itemsLeft = 0;
  class Counted extends avro.types.LogicalType {
    protected override _fromValue(value: unknown): unknown {
      if (--itemsLeft < 0) throw new Error('an array is longer than its block');
      return value;
    }
  }
  const type = avro.Type.forSchema(root.wire as avro.Schema, {
    registry: { long: EXACT_LONG },
    logicalTypes: { counted: Counted },
    assertLogicalTypes: true,
    omitRecordMethods: true,
  });
  return {
    columns: fields.map(([name, node]) => ({ name, type: node.type })),
    *read(bytes, records) {
      let position = 0;
      for (let count = 0; count < records; count++) {
        // Only nulls take no bytes.
        itemsLeft = Math.min(2 * (bytes.length - position) + MIB, limits.lineBytes);
        const { value, offset } = type.decode(bytes, position);
        if (offset < 0) throw new Error('a record is longer than its block');
        position = offset;
        yield value === null ? '{}' : spell((root.fields ? value : { f0: value }) as Record<string, never>);
      }
      if (position !== bytes.length) throw new Error('a block holds more than its records');
    },
  };
}
