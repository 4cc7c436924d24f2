// A run's outcomes as Markdown, in the form that docs/performance.md has them.
import { markdownTable } from 'markdown-table';
import type { Figures, Outcome, Row, Target } from './harness.ts';
import { fastestPeer, overallTargets, pairsOf } from './summary.ts';

/** A row that has ended, with its outcome or with why it failed. */
export interface Ended extends Outcome {
  row: Row;
  failure?: string;
}

const duration = (ms: number) =>
  ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(2)} s`;
const megabytes = (bytes?: number) => (bytes ? `${Math.round(bytes / 1e6).toLocaleString('en')} MB` : '');
const ratio = (value?: number, base?: number) => (value && base ? (value / base).toFixed(2) : '');
const code = ({ name }: Row) => `\`${name}\``;

/** The first `textColumns` are aligned left, and the figures after them right. */
const markdown = (table: string[][], textColumns = 1, alignDelimiters = false) =>
  markdownTable(table, {
    alignDelimiters,
    align: table[0]!.map((_, column) => (column < textColumns ? 'l' : 'r')),
  });

export const verdict = ({ what, value, atMost }: Target) =>
  `${value <= atMost ? 'met   ' : 'MISSED'} ${what}: ${value.toFixed(2)}, at most ${atMost}`;

/** What is printed as a row ends. */
export function rowText({ sides, table, details, targets, failure }: Ended, hasDetails = false) {
  const peer = sides?.['delta-rs'];
  const lines = Object.entries(sides ?? {}).map(([name, { medianMs, meanMs, samples, peakBytes }]) => [
    name,
    duration(medianMs),
    ratio(medianMs, peer?.medianMs),
    duration(meanMs),
    String(samples),
    megabytes(peakBytes),
    ratio(peakBytes, peer?.peakBytes),
  ]);
  const header = ['', 'median', 'ratio', 'mean', 'samples', 'peak memory', 'ratio'];
  const tables = [sides && [header, ...lines], table, hasDetails ? details : undefined];
  return [
    ...tables.flatMap((one) => (one ? `${markdown(one, 1, true)}\n` : [])),
    ...targets.map(verdict),
    ...(failure ? [`FAILED ${failure}`] : []),
  ].join('\n');
}

function likeForLike(ended: Ended[]) {
  const lines = pairsOf(ended).map((pair) => {
    const { row, ours, peer } = pair;
    const [name, fastest] = fastestPeer(pair);
    return [
      code(row),
      row.work,
      String(ours.runs),
      duration(ours.medianMs),
      duration(peer.medianMs),
      ratio(ours.medianMs, peer.medianMs),
      fastest === peer ? name : `${name}, ${duration(fastest.medianMs)}`,
      ratio(ours.medianMs, fastest.medianMs),
      `${megabytes(ours.peakBytes)}, ${megabytes(peer.peakBytes)}`,
    ];
  });
  const header = ['row', 'work', 'runs', 'Siltlake', 'delta-rs', 'ratio', 'fastest peer', 'ratio'];
  return markdown([[...header, "peak memory, ours and delta-rs's"], ...lines], 2);
}

/** The sides that the first table has no column for, and the rows that are not in it. */
function otherSides(ended: Ended[]) {
  const pairs = pairsOf(ended);
  const lines = ended.flatMap(({ row, sides = {} }) => {
    const pair = pairs.find((one) => one.row === row);
    const shown = (figures: Figures) => figures === pair?.ours || figures === pair?.peer;
    const results = Object.entries(sides)
      .filter(([, figures]) => !shown(figures))
      .map(([name, { medianMs }]) => `${name}: ${duration(medianMs)}`);
    return results.length > 0 ? [[code(row), pair ? 'as above' : row.work, results.join('; ')]] : [];
  });
  return markdown([['row', 'work', 'medians'], ...lines], 3);
}

export function reportOf(machine: string, ended: Ended[]) {
  const targets = [
    ...overallTargets(pairsOf(ended)).map((target) => ({ ...target, name: 'all' })),
    ...ended.flatMap(({ row, targets: own }) => own.map((target) => ({ ...target, name: code(row) }))),
  ].map(({ name, what, value, atMost }) => [
    name,
    what,
    value.toFixed(2),
    String(atMost),
    value <= atMost ? 'yes' : '**no**',
  ]);
  const sections = [
    machine,
    '### The same work on both sides',
    likeForLike(ended),
    '### Other sides and rows',
    otherSides(ended),
    ...ended.flatMap(({ row, table }) => (table ? [`${code(row)}: ${row.work}.`, markdown(table)] : [])),
    '### Targets',
    markdown([['row', 'measure', 'value', 'at most', 'met'], ...targets], 2),
    ...ended.flatMap(({ row, failure }) =>
      failure ? `${code(row)} failed, and is in no figure above.` : [],
    ),
  ];
  return `${sections.join('\n\n')}\n`;
}
