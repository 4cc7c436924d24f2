// Spells an XML record as a JSON object, by the shape of its file and the columns that its table has.
import { groupBy, present } from '../../base/collections.ts';
import { columnName, type DataType, findField } from '../../protocol/schema/schema.ts';
import type { XmlName, XmlTag } from './parse.ts';
import { expandedName, isItemOf, isLeaf, type Shape } from './shape.ts';

/** Not `007` or `4410E12`, which are codes. */
const PLAIN = /^(-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|true|false)$/;
/** The key of the text of an element that also has attributes or children. */
const TEXT: XmlName = { local: 'value', prefix: '', uri: '' };

export interface XmlElement {
  tag: XmlTag;
  content: (XmlElement | string)[];
}

type Speller = (element: XmlElement) => string;

interface Member {
  kind: 'element' | 'attribute' | 'text';
  name: XmlName;
}

function typeAt(type: DataType | undefined, key: string): DataType | undefined {
  if (typeof type !== 'object' || type.type === 'array') return undefined;
  const found = type.type === 'map' ? type.valueType : findField(type, columnName(key, 0))?.type;
  return found === 'void' ? undefined : found;
}

/** XML has only text. What is spelled as JSON would spell a number or a boolean is taken for one. */
function scalarOf(text: string, type: DataType | undefined): string {
  const trimmed = text.trim();
  if (trimmed === '') return 'null';
  if (type !== 'string' && PLAIN.test(trimmed)) return trimmed;
  // A line break before the text is indentation.
  return JSON.stringify(/^[ \t]*\n/.test(text) ? trimmed : text);
}

function ownText({ content }: XmlElement): string {
  return content.filter((node) => typeof node === 'string').join('');
}

function qualified({ prefix, local }: XmlName): string {
  return prefix === '' ? local : `${prefix}:${local}`;
}

function escaped(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
}

function markupIn({ content }: XmlElement): string {
  const spelled = content.map((node) => {
    if (typeof node === 'string') return escaped(node);
    const { tag } = node;
    const attributes = tag.attributes.map(
      (one) => ` ${qualified(one)}="${escaped(one.value).replaceAll('"', '&quot;')}"`,
    );
    const start = qualified(tag) + attributes.join('');
    return node.content.length === 0 ? `<${start}/>` : `<${start}>${markupIn(node)}</${qualified(tag)}>`;
  });
  return spelled.join('');
}

function mixedText(element: XmlElement): string {
  return element.content.every((node) => typeof node === 'string') ? ownText(element) : markupIn(element);
}

/** Local names. Where two would be one, they are told apart by prefix, and then by kind; and stay so once the table has those. */
function keysOf(members: Member[], type: DataType | undefined): Map<Member, string> {
  const keys = new Map<Member, string>();
  const taken = new Set<string>();
  const rank = ({ kind, name }: Member): number =>
    ['element', 'attribute', 'text'].indexOf(kind) + (name.prefix ? 3 : 0);
  for (const alike of groupBy(members, ({ name }) => name.local.toLowerCase()).values()) {
    for (const member of alike.toSorted((a, b) => rank(a) - rank(b))) {
      const { local, prefix } = member.name;
      const apart = prefix ? `${prefix}_${local}` : `${local}_${member.kind}`;
      const isStruct = typeof type === 'object' && type.type === 'struct';
      const clashes = taken.has(local.toLowerCase()) || (prefix !== '' && alike.length > 1);
      const wanted = clashes || (isStruct && findField(type, columnName(apart, 0))) ? apart : local;
      let key = wanted;
      for (let count = 1; taken.has(key.toLowerCase()); count++) key = `${wanted}_${count}`;
      taken.add(key.toLowerCase());
      keys.set(member, key);
    }
  }
  return keys;
}

/** Spells all of one parent's children that have this shape. */
function siblingsSpeller(
  shape: Shape,
  parent: Shape,
  type: DataType | undefined,
): (elements: XmlElement[]) => string {
  const array = typeof type === 'object' && type.type === 'array' ? type : undefined;
  const isList = type ? !!array : shape.repeats || (parent.children.size === 1 && isItemOf(shape, parent));
  const itemType = array ? array.elementType : type;
  const spell = elementSpeller(shape, itemType === 'void' ? undefined : itemType);
  return (elements) =>
    isList || elements.length > 1 ? `[${elements.map(spell).join(',')}]` : spell(present(elements[0]));
}

function elementSpeller(shape: Shape, type: DataType | undefined): Speller {
  const asObject = objectSpeller(shape, type);
  const isObject = typeof type === 'object' || (type === undefined && !isLeaf(shape) && !shape.isMixed);
  const hasAttributes = type === undefined && shape.attributes.size > 0;
  return (element) => {
    const { tag, content } = element;
    const isPlain =
      tag.attributes.length === 0 && (shape.isMixed || content.every((node) => typeof node === 'string'));
    if (!isPlain) return asObject(element);
    const text = scalarOf(mixedText(element), type);
    return (isObject || hasAttributes) && text !== 'null' ? asObject(element) : text;
  };
}

/** `type` is that of the column or field that the elements go to, where the table has it. */
export function objectSpeller(shape: Shape, type: DataType | undefined, isRecord = false): Speller {
  // A record keeps its children as columns, though stray text stands among them.
  const isMarkup = shape.isMixed && !isRecord;
  const attributes = [...shape.attributes.values()].map((name): Member => ({ kind: 'attribute', name }));
  const children = (isMarkup ? [] : [...shape.children.values()]).map((child): Member & { shape: Shape } => ({
    kind: 'element',
    name: child.name,
    shape: child,
  }));
  const text: Member = { kind: 'text', name: isRecord && isLeaf(shape) ? shape.name : TEXT };
  const keys = keysOf([...attributes, ...children, ...(shape.hasText ? [text] : [])], type);
  const place = (member: Member): { start: string; type: DataType | undefined } => {
    const key = keys.get(member) ?? member.name.local;
    return { start: `${JSON.stringify(key)}:`, type: typeAt(type, key) };
  };
  const attributePlaces = new Map(attributes.map((member) => [expandedName(member.name), place(member)]));
  const childPlaces = new Map(
    children.map((member) => {
      const { start, type: own } = place(member);
      return [expandedName(member.name), { start, spell: siblingsSpeller(member.shape, shape, own) }];
    }),
  );
  const textPlace = place(text);
  return (element) => {
    const members: string[] = [];
    for (const attribute of element.tag.attributes) {
      const { start, type: own } = present(attributePlaces.get(expandedName(attribute)));
      members.push(start + scalarOf(attribute.value, own));
    }
    const inner = isMarkup ? [] : element.content.filter((node) => typeof node !== 'string');
    for (const [id, siblings] of groupBy(inner, ({ tag }) => expandedName(tag))) {
      const { start, spell } = present(childPlaces.get(id));
      members.push(start + spell(siblings));
    }
    const own = shape.hasText
      ? scalarOf(isMarkup ? mixedText(element) : ownText(element), textPlace.type)
      : 'null';
    if (own !== 'null') members.push(textPlace.start + own);
    return `{${members.join(',')}}`;
  };
}
