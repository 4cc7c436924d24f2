// A first pass over an XML file finds its shape: which elements repeat, which hold others, and which are the
// records. Every record can then be spelled alike, though one has a single item and the next has three.
import { present } from '../../base/collections.ts';
import { shown } from '../../base/errors.ts';
import { limitExceeded } from '../../base/limits.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { columnName } from '../../protocol/schema/schema.ts';
import { badFile, setting, type SourceOptions } from '../source.ts';
import { parseXml, type XmlFile, type XmlName } from './parse.ts';

/** What all the elements at one path have shown. */
export interface Shape {
  name: XmlName;
  /** Both by `expandedName`. */
  children: Map<string, Shape>;
  attributes: Map<string, XmlName>;
  /** One parent has several. */
  repeats: boolean;
  hasText: boolean;
  /** Text stands between its children, as in a paragraph with markup. */
  isMixed: boolean;
  /** The number of the parent in which it was last seen. */
  seenIn: number;
}

export interface Layout {
  /** Absent where the file has no records. */
  record?: Shape;
  /** Whether the element with this path of local names is a record. */
  isRecord(path: readonly string[]): boolean;
  notes: string[];
}

export function expandedName({ local, uri }: XmlName): string {
  return uri === '' ? local : `${local} ${uri}`;
}

/** `item` in `items`, `entry` in `entries`, `order` in `orderList`. */
export function isItemOf(child: Shape, parent: Shape): boolean {
  const [one, many] = [child.name.local.toLowerCase(), parent.name.local.toLowerCase()];
  return [`${one}s`, `${one}es`, `${one.slice(0, -1)}ies`, `${one}list`, `arrayof${one}`].includes(many);
}

export function isLeaf({ children, attributes }: Shape): boolean {
  return children.size + attributes.size === 0;
}

function newShape({ local, prefix, uri }: XmlName): Shape {
  return {
    name: { local, prefix, uri },
    children: new Map(),
    attributes: new Map(),
    repeats: false,
    hasText: false,
    isMixed: false,
    seenIn: -1,
  };
}

/** The shape of the root, and one shape for all the outermost elements that `isRecord` picks. */
async function scan(
  session: Session,
  file: XmlFile,
  isRecord?: Layout['isRecord'],
): Promise<{ root: Shape; record?: Shape }> {
  const { columns } = session.limits;
  const document = newShape({ local: '', prefix: '', uri: '' });
  const stack = [{ shape: document, number: 0, hasText: false, hasChildren: false, isInRecord: false }];
  const path: string[] = [];
  let record: Shape | undefined;
  let [elements, names] = [0, 0];
  const added = <T>(known: Map<string, T>, id: string, value: T): T => {
    // Wrappers and lists have names too, which become no columns.
    if (++names > 2 * columns)
      throw limitExceeded(
        'The number of columns',
        columns,
        'Keep data in text and attributes, not in the names of elements.',
      );
    known.set(id, value);
    return value;
  };
  for await (const _ of parseXml(session, file, {
    open(tag) {
      const parent = present(stack.at(-1));
      path.push(tag.local);
      const startsRecord = !parent.isInRecord && !!isRecord?.(path);
      const { children } = parent.shape;
      const id = expandedName(tag);
      const shape =
        children.get(id) ?? added(children, id, startsRecord ? (record ??= newShape(tag)) : newShape(tag));
      shape.repeats ||= shape.seenIn === parent.number;
      shape.seenIn = parent.number;
      parent.hasChildren = true;
      for (const attribute of tag.attributes)
        if (!shape.attributes.has(expandedName(attribute)))
          added(shape.attributes, expandedName(attribute), attribute);
      const isInRecord = parent.isInRecord || startsRecord;
      stack.push({ shape, number: ++elements, hasText: false, hasChildren: false, isInRecord });
    },
    text(text) {
      present(stack.at(-1)).hasText ||= /\S/.test(text);
    },
    close() {
      const { shape, hasText, hasChildren } = present(stack.pop());
      path.pop();
      shape.hasText ||= hasText;
      shape.isMixed ||= hasText && hasChildren;
    },
  }));
  return { root: present([...document.children.values()][0]), record };
}

function outermostRepeated(shape: Shape, path: string[]): { shape: Shape; path: string[] }[] {
  return [...shape.children.values()].flatMap((child) => {
    const own = [...path, child.name.local];
    return child.repeats ? [{ shape: child, path: own }] : outermostRepeated(child, own);
  });
}

/** The elements from the root down to the record. Throws where the file could be one record, or a list of them. */
function findRecord(root: Shape, knownHeaders: ReadonlySet<string>): Shape[] {
  const isKnown = ({ attributes, children }: Shape): boolean =>
    [...attributes.values(), ...[...children.values()].map(({ name }) => name)].every(({ local }) =>
      knownHeaders.has(columnName(local, 0).toLowerCase()),
    );
  const chain = [root];
  for (;;) {
    const [parent, shape] = [chain.at(-2), present(chain.at(-1))];
    const children = [...shape.children.values()];
    const [only] = children.length === 1 ? children : [];
    const isList = !!only && (only.repeats || (!isLeaf(only) && (isItemOf(only, shape) || isKnown(only))));
    if (shape.repeats || shape.hasText || (parent && isItemOf(shape, parent)) || (isKnown(shape) && !isList))
      return chain;
    if (
      only &&
      (only.repeats || isItemOf(only, shape) || (!isLeaf(only) && (!parent || shape.attributes.size === 0)))
    ) {
      chain.push(only);
      continue;
    }
    const path = chain.map(({ name }) => name.local);
    const lists = outermostRepeated(shape, path).filter((list) => !isLeaf(list.shape));
    if (!lists[0]) return chain;
    const others = lists.slice(1, 6).map((list) => `, or '${list.path.join('.')}'`);
    throw badFile(
      worded`The XML's records could be its repeated <${lists[0].shape.name.local}>, or the whole <${shape.name.local}>. Name their element with ${setting('records', lists[0].path.join('.'))}${others.join('')}, or '${path.join('.')}' for one row that keeps everything.`,
    );
  }
}

/** The paths of the values that lie outside the records. */
function leftOut(shape: Shape, record: Shape | undefined, path: string): string[] {
  if (shape === record) return [];
  const own = path + shape.name.local;
  return [
    ...(shape.hasText ? [own] : []),
    ...[...shape.attributes.values()].map(({ local }) => `${own}.${local}`),
    ...[...shape.children.values()].flatMap((child) => leftOut(child, record, `${own}.`)),
  ];
}

function notesOn(root: Shape, record: Shape | undefined): string[] {
  const paths = leftOut(root, record, '');
  const more = paths.length > 12 ? ` and ${paths.length - 12} more` : '';
  return paths.length > 0
    ? [`Outside the records, and not loaded: ${paths.slice(0, 12).join(', ')}${more}.`]
    : [];
}

async function namedLayout(session: Session, file: XmlFile, records: string): Promise<Layout> {
  const ending = `.${records.replaceAll('/', '.').replace(/^\.+|[^.:]+:/g, '')}`.toLowerCase();
  const isRecord: Layout['isRecord'] = (path) => `.${path.join('.')}`.toLowerCase().endsWith(ending);
  const { root, record } = await scan(session, file, isRecord);
  const [other] = outermostRepeated(root, [root.name.local]);
  const isEmptyList =
    root.children.size === 0 || (!other && ending.includes(`.${root.name.local.toLowerCase()}.`));
  if (!record && !isEmptyList)
    throw badFile(
      worded`The XML has no element ${shown(records)}. If its records have another name, give that with ${setting('records', other?.path.join('.') ?? root.name.local)}.`,
    );
  return { record, isRecord, notes: notesOn(root, record) };
}

export async function readXmlLayout(
  session: Session,
  file: XmlFile,
  { records, knownHeaders }: Pick<SourceOptions, 'records' | 'knownHeaders'>,
): Promise<Layout> {
  if (records !== undefined) return namedLayout(session, file, records);
  const { root } = await scan(session, file);
  if (root.name.local.toLowerCase() === 'html')
    throw badFile('The file is a web page, such as a failed download leaves. Send the data itself.');
  const isAttributesOfList = [...root.attributes.values()].every(
    ({ local }) => !knownHeaders.has(columnName(local, 0).toLowerCase()),
  );
  // An empty list may still say when it was made.
  if (
    root.children.size === 0 &&
    !root.hasText &&
    (isLeaf(root) || (knownHeaders.size > 0 && isAttributesOfList))
  )
    return { isRecord: () => false, notes: notesOn(root, undefined) };
  const chain = findRecord(root, knownHeaders);
  const record = chain.at(-1);
  // Each element above the record has children of one name only.
  return { record, isRecord: (path) => path.length === chain.length, notes: notesOn(root, record) };
}
