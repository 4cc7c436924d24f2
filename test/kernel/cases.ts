// Seeded text files, sound and damaged, each with the table that it is loaded into.
import { arrayOf, type DataType, field, struct, type StructField } from '../../lib/protocol/schema/schema.ts';
import type { Random } from '../simulation/random.ts';
import { oddSpelling, PLAIN, QuickRandom, TYPES } from './spellings.ts';

export interface Case {
  name: string;
  content: Buffer;
  /** Empty for a new table. */
  fields: StructField[];
  partitionColumns: string[];
  configuration: Record<string, string>;
}

type Cell = string | null;

const ODD_JSON = [
  '{"a":1,"a":2}',
  '{"z":"}"}',
  '[1, {"a": 2}]',
  '"\\ud800"',
  '"a\\u0000"',
  '"\\x"',
  '1.10',
  'true',
  '[1,]',
];
const DAMAGE = [
  '"',
  '""',
  ',',
  '\n',
  '\r',
  '\r\n',
  '\n\n',
  ' ',
  '\0',
  '\\',
  '{',
  '}',
  ']',
  ':',
  '\xff',
  '\xc3',
  '\xed\xa0\x80',
  '',
];
const SETTINGS: Record<string, string>[] = [
  { 'delta.columnMapping.mode': 'name' },
  { 'silt.ingest.nullValues': '0,x' },
  { 'silt.ingest.timeZone': 'Asia/Kolkata' },
  { 'delta.constraints.named': '_source_file IS NOT NULL' },
];

function csvOf(random: Random, names: string[], rows: Cell[][]) {
  const [separator, lineEnd] = [
    random.pick([',', ',', ',', ';', '\t', '|']),
    random.pick(['\n', '\n', '\r\n']),
  ];
  const quotesAll = random.chance(0.2);
  const spell = (cell: Cell) =>
    cell !== null && (quotesAll || /^$|[",;|\t\r\n]/.test(cell))
      ? `"${cell.replaceAll('"', '""')}"`
      : (cell ?? '');
  const lines = [names, ...rows].map((row) => row.map(spell).join(separator));
  if (random.chance(0.15))
    lines.splice(2, 0, random.pick(['', ' ', lines[0]!, separator.repeat(names.length - 1)]));
  return (
    (random.chance(0.1) ? '\ufeff' : '') +
    lines.join(lineEnd) +
    random.pick(['', lineEnd, lineEnd, lineEnd + lineEnd])
  );
}

function jsonOf(random: Random, fields: StructField[], rows: Cell[][], oddness: number) {
  const [isArray, space] = [random.chance(0.3), random.pick(['', ' '])];
  const escaped = (text: string) =>
    JSON.stringify(text).replace(/[^\0-~]|\//g, (unit) =>
      space ? `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}` : unit.replace('/', '\\/'),
    );
  const spell = (cell: Cell, type: DataType) => {
    if (random.chance(oddness / 2)) return random.pick(ODD_JSON);
    if (cell === null) return 'null';
    return typeof type === 'string' && /^(string|date|time)/.test(type) ? escaped(cell) : cell;
  };
  const records = rows.map((row) => {
    const members = fields.flatMap(({ name, type }, at) =>
      row[at] === null && random.chance(0.5) ? [] : [`${escaped(name)}:${space}${spell(row[at]!, type)}`],
    );
    if (random.chance(oddness / 2)) members.push(random.pick([...members, '"other":1', '"ID":1']));
    return `{${(random.chance(0.2) ? random.shuffled(members) : members).join(`,${space}`)}}`;
  });
  return isArray
    ? `[${records.join(random.pick([',', ',\n  ']))}${space}]\n`
    : records.join(random.pick(['\n', '\n', '\r\n', '\n\n'])) + random.pick(['', '\n']);
}

function nestedType(random: Random, depth = 0): DataType {
  const part = () =>
    depth < 2 && random.chance(0.3)
      ? nestedType(random, depth + 1)
      : random.pick([...TYPES, 'string'] as const);
  if (random.chance(0.4)) return arrayOf(part());
  return struct(['a', 'é', 'Xs'].slice(0, 1 + random.below(3)).map((name) => field(name, part())));
}

export function nestedValue(random: Random, type: DataType, oddness: number): string {
  if (random.chance(oddness / 3)) return random.pick(ODD_JSON);
  if (random.chance(0.1)) return 'null';
  const space = random.pick(['', '', ' ']);
  if (typeof type === 'string') {
    const text = random.chance(oddness) ? oddSpelling(random, type) : PLAIN[type]!(random);
    return /^(string|date|time)/.test(type) ? JSON.stringify(text) : text;
  }
  if (type.type === 'array')
    return `[${space}${Array.from({ length: random.below(4) }, () => nestedValue(random, type.elementType, oddness)).join(`${space},`)}]`;
  const members = (type.type === 'struct' ? type.fields : [])
    .filter(() => random.chance(0.85))
    .map(({ name, type: own }) => `"${name}"${space}:${space}${nestedValue(random, own, oddness)}`);
  if (random.chance(oddness)) members.push(random.pick([...members, '"other":1', '"A":1', '"xs":null', '']));
  return `{${random.shuffled(members).join(`,${space}`)}${space}}`;
}

/** `nesting` is the share of JSON's columns that are structs or lists. At 1, the file is JSON. */
export function caseOf(seed: number, nesting = 0.08): Case {
  const random = new QuickRandom(`case ${seed}`);
  const isJson = random.chance(0.4) || nesting === 1;
  const fields = ['id', 'é', 'b', 'c', 'd'].slice(0, 1 + random.below(5)).map((name) => ({
    ...field(
      name,
      isJson && random.chance(nesting)
        ? nestedType(random)
        : random.pick([...TYPES, 'string', 'double'] as const),
    ),
    nullable: random.chance(0.95),
  }));
  const oddness = random.pick([0, 0, 0.08]);
  const cell = ({ type }: StructField): Cell => {
    if (random.chance(0.12)) return null;
    if (typeof type !== 'string') return nestedValue(random, type, oddness);
    return random.chance(oddness) ? oddSpelling(random, type) : PLAIN[type]!(random);
  };
  const rows = Array.from({ length: 1 + random.below(8) }, () => fields.map(cell));
  const names = fields.map(({ name }) => name);
  let bytes = Buffer.from(
    isJson ? jsonOf(random, fields, rows, oddness) : csvOf(random, names, rows),
  ).toString('latin1');
  if (random.chance(0.3)) {
    const at = random.below(bytes.length);
    bytes =
      bytes.slice(0, at) +
      random.pick(DAMAGE) +
      (random.chance(0.85) ? bytes.slice(at + random.below(2)) : '');
  }
  const isNew = random.chance(0.25);
  const partitions = fields
    .slice(1)
    .filter(({ type }) => typeof type === 'string' && !isNew && random.chance(0.15));
  return {
    name: isJson ? 'a.json' : 'a.csv',
    content: Buffer.from(bytes, 'latin1'),
    fields: isNew ? [] : [...fields, ...(random.chance(0.2) ? [field('absent', 'date')] : [])],
    partitionColumns: partitions.map(({ name }) => name),
    configuration: random.chance(0.25) ? random.pick(SETTINGS) : {},
  };
}
