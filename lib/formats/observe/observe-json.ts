// Queries that find the shape of JSON records, and the kinds of value in each field.
import { matches } from '../convert/text-numbers.ts';
import { groupBy, present } from '../../base/collections.ts';
import { limitExceeded } from '../../base/limits.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { jsonElements, jsonEntries } from '../json/json-sql.ts';
import { observeNumbers, observeText, temporalKind, USUAL } from './observe-text.ts';
import { Kind, type Numbers, observed, type Observed } from './observed.ts';
import { isIso, mayBeLocalDate, withoutNanoseconds } from '../convert/text-dates.ts';

/** An object with more distinct keys than this holds data in its keys, and is a map. */
export const MAX_STRUCT_FIELDS = 100;

/** A node's path is a JSON array without its brackets: keys as strings, and these two steps. */
const ELEMENT = 0;
const ANY_KEY = 1;

const CONTAINER = Kind.object | Kind.array;

interface Node {
  file: number;
  path: string;
  kinds: number;
  numbers: Numbers;
  /** Its strings are not all ISO, but each has the shape of a date. */
  mayBeDates: boolean;
}

export interface JsonLook {
  /** JSON texts that count as null in a top-level field. */
  nullTexts: string[];
  cutsNanoseconds: boolean;
  /** Dates that are not ISO count as text. */
  isIsoOnly: boolean;
  /** Whether the objects and arrays under a top-level key count as text. */
  staysText(key: string): boolean;
}

/** The values one step below `containers`, with each one's position among its siblings. */
function children(containers: string, wide: string): string {
  return `
    SELECT file, path || ',' || if(list_contains(${wide}, file || path), '${ANY_KEY}', to_json(entry.key)::VARCHAR) AS path,
      entry.value::VARCHAR AS json, position
    FROM (SELECT file, path, unnest(entries) AS entry, unnest(range(len(entries))) AS position
      FROM (SELECT file, path, map_entries(${jsonEntries('json')}) AS entries FROM ${containers} WHERE starts_with(json, '{')))
    UNION ALL
    SELECT file, path || ',${ELEMENT}', unnest(${jsonElements('json')})::VARCHAR, 0 FROM ${containers} WHERE starts_with(json, '[')`;
}

async function wideObjects(session: Session, containers: string, maxKeys: number): Promise<string[]> {
  const rows = await session.rows<{ node: string }>(`
    SELECT file || path AS node FROM (SELECT file, path, unnest(json_keys(json)) AS key FROM ${containers})
    GROUP BY file, path HAVING count(DISTINCT key) > ${maxKeys}`);
  return rows.map(({ node }) => node);
}

/** The content of a JSON string, for the tests of dates, none of which has a character that is escaped. */
function dateText({ cutsNanoseconds }: JsonLook): string {
  return cutsNanoseconds ? withoutNanoseconds('json[2:-2]') : 'json[2:-2]';
}

function classify(session: Session, values: string, maxNodes: number, look: JsonLook): Promise<Node[]> {
  const kinds = `CASE WHEN json IS NULL THEN 0 WHEN number IS NOT NULL THEN ${Kind.number} + if(${matches('number', USUAL)}, 0, ${Kind.unusual})
    WHEN starts_with(json, '"') THEN if(${isIso(dateText(look))}, ${temporalKind('json')}, ${Kind.text})
    WHEN starts_with(json, '{') THEN ${Kind.object} WHEN starts_with(json, '[') THEN ${Kind.array} ELSE ${Kind.boolean} END`;
  return session.rows<Node>(`
    SELECT file::INTEGER AS file, path, bit_or(kind)::INTEGER AS kinds, ${observeNumbers('number', 'false')} AS numbers,
      coalesce(bool_and(CASE WHEN kind = ${Kind.text} THEN ${look.isIsoOnly ? 'false' : mayBeLocalDate(dateText(look))} END), false) AS "mayBeDates"
    FROM (SELECT *, ${kinds} AS kind FROM (SELECT *, CASE WHEN json[1] NOT IN ('"', '{', '[', 't', 'f') THEN json END AS number FROM (${values}))) AS nodes
    GROUP BY nodes.file, path ORDER BY max(position), path LIMIT ${maxNodes + 1}`);
}

/** Reading such dates takes long to plan, so it is done only for the nodes that may have them. */
async function classifyDates(session: Session, values: string, nodes: Node[], look: JsonLook): Promise<void> {
  if (nodes.length === 0) return;
  const node = `list_position(${literal(nodes.map(({ file, path }) => file + path))}, file || path) - 1`;
  const cells = `FROM (SELECT file, ${node} AS node, ${dateText(look)} AS cell FROM (${values}) WHERE starts_with(json, '"')) WHERE node >= 0`;
  for (const found of await observeText(session, cells)) {
    const dates = present(nodes[found.node]);
    dates.kinds = (dates.kinds & ~Kind.text) | found.observed.kinds;
  }
}

function attach(root: Observed, { path, kinds, numbers }: Node): void {
  const steps = JSON.parse(`[${path.slice(1)}]`) as (string | number)[];
  const last = present(steps.pop());
  let parent = root;
  for (const step of steps) {
    parent = present(
      typeof step === 'string' ? parent.fields?.get(step) : step === ELEMENT ? parent.element : parent.values,
    );
  }
  const node = observed(kinds, numbers);
  if (typeof last === 'string') (parent.fields ??= new Map()).set(last, node);
  else if (last === ELEMENT) parent.element = node;
  else parent.values = node;
}

function topKeyOf({ path }: Node): string {
  return JSON.parse(path.slice(1)) as string;
}

/** Marks the top-level keys that share a record with one that differs only in case. */
async function markOtherCases(session: Session, records: string, nodes: Node[]): Promise<void> {
  const families = [
    ...groupBy(nodes, (node) => `${node.file} ${topKeyOf(node).toLowerCase()}`).values(),
  ].filter((family) => family.length > 1);
  if (families.length === 0) return;
  const tests = families.map(
    (family) =>
      `bool_or(CASE WHEN file = ${present(family[0]).file} THEN len(list_intersect(keys, ${literal(family.map(topKeyOf))})) > 1 END)`,
  );
  const { found } = await session.row<{ found: (boolean | null)[] }>(
    `SELECT [${tests.join(', ')}] AS found FROM (SELECT file, json_keys(json) AS keys FROM ${records})`,
  );
  for (const node of families.filter((_, index) => found[index]).flat()) node.kinds |= Kind.besideOtherCase;
}

/** Finds the shape of each file's records, one level of nesting at a time. `records` has `file` and `json`. */
export async function observeJson(
  session: Session,
  records: string,
  fileCount: number,
  look: JsonLook,
): Promise<Observed[]> {
  const { nullTexts } = look;
  const { columns, nestingDepth } = session.limits;
  const tooMany = (): Error =>
    limitExceeded('The number of columns', columns, 'Put keys that are data inside an object of their own.');
  const roots = Array.from({ length: fileCount }, () => observed(Kind.object));
  let containers = `(SELECT file, '' AS path, json FROM (${records}) WHERE starts_with(json, '{'))`;
  for (let depth = 0; depth < nestingDepth; depth++) {
    const wide = await wideObjects(session, containers, depth === 0 ? columns : MAX_STRUCT_FIELDS);
    if (depth === 0 && wide.length > 0) throw tooMany();
    const all = children(containers, `${literal(wide)}::VARCHAR[]`);
    const values =
      depth > 0 || nullTexts.length === 0
        ? all
        : `SELECT * REPLACE (if(json IN ${literal(nullTexts)}, NULL, json) AS json) FROM (${all})`;
    const nodes = await classify(session, values, columns * fileCount, look);
    if (nodes.length > columns * fileCount) throw tooMany();
    await classifyDates(
      session,
      values,
      nodes.filter(({ mayBeDates }) => mayBeDates),
      look,
    );
    if (depth === 0) await markOtherCases(session, containers, nodes);
    const texts = nodes.filter(
      (node) => depth === 0 && node.kinds & CONTAINER && look.staysText(topKeyOf(node)),
    );
    for (const node of texts) node.kinds = (node.kinds & ~CONTAINER) | Kind.text;
    for (const node of nodes) attach(present(roots[node.file]), node);
    const hasContainers = nodes.some(({ kinds }) => kinds & CONTAINER);
    const next = session.newName('json');
    if (hasContainers)
      await session.run(
        `CREATE TEMP TABLE ${next} AS SELECT file, path, json FROM (${values}) WHERE json[1] IN ('{', '[')
          AND NOT list_contains(${literal([...new Set(texts.map(({ path }) => path))])}::VARCHAR[], path)`,
      );
    if (depth > 0) await session.run(`DROP TABLE ${containers}`);
    if (!hasContainers) return roots;
    containers = next;
  }
  throw limitExceeded('The depth of nesting', nestingDepth, 'Flatten the records.');
}
