// The rows in which delta-rs does the same work, taken together.
import { type Figures, type Outcome, PEERS, type Row, type Target } from './harness.ts';

/** `ours` is the row's first side, and `peer` is delta-rs. */
export interface Pair {
  row: Row;
  ours: Figures;
  peer: Figures;
  sides: Record<string, Figures>;
}

export function pairsOf(ended: (Outcome & { row: Row })[]): Pair[] {
  return ended.flatMap(({ row, sides }) =>
    sides?.['delta-rs'] && !row.standsApart
      ? [{ row, sides, ours: Object.values(sides)[0]!, peer: sides['delta-rs'] }]
      : [],
  );
}

export function fastestPeer({ sides }: Pair) {
  return Object.entries(sides)
    .filter(([name]) => PEERS.includes(name))
    .toSorted(([, a], [, b]) => a.medianMs - b.medianMs)[0]!;
}

const ratioOf = ({ ours, peer }: Pair) => ours.medianMs / peer.medianMs;
const ratioToFastest = (pair: Pair) => pair.ours.medianMs / fastestPeer(pair)[1].medianMs;
const geometricMean = (values: number[]) =>
  Math.exp(values.reduce((total, value) => total + Math.log(value), 0) / values.length);

export function overallTargets(pairs: Pair[]): Target[] {
  if (pairs.length < 2) return [];
  const worst = pairs.toSorted((a, b) => ratioOf(b) - ratioOf(a))[0]!;
  const mean = `geometric mean of ${pairs.length} rows`;
  return [
    { what: `time to delta-rs, ${mean}`, value: geometricMean(pairs.map(ratioOf)), atMost: 0.5 },
    { what: `time to the fastest peer, ${mean}`, value: geometricMean(pairs.map(ratioToFastest)), atMost: 1 },
    { what: `time to delta-rs, worst row (${worst.row.name})`, value: ratioOf(worst), atMost: 1 },
  ];
}

/** An SVG with a bar for each ratio. A bar past twice delta-rs's time is cut off, and keeps its figure. */
export function chartOf(pairs: Pair[]) {
  const [left, width, line, top, longest] = [130, 480, 22, 44, 2];
  const scale = width / Math.min(longest, Math.max(1.1, ...pairs.map(ratioOf)));
  const bars = pairs
    .toSorted((a, b) => ratioOf(a) - ratioOf(b))
    .map((pair, index) => {
      const [ratio, y] = [ratioOf(pair), top + index * line];
      const length = Math.round(Math.min(longest, ratio) * scale);
      const [name] = fastestPeer(pair);
      const beside = name === 'delta-rs' ? '' : ` (${ratioToFastest(pair).toFixed(2)} of ${name})`;
      return `<text x="${left - 8}" y="${y + 12}" text-anchor="end">${pair.row.name}</text>
<rect x="${left}" y="${y}" width="${length}" height="16" fill="${ratio > 1 ? '#d9822b' : '#2b7a78'}"/>
<text x="${left + length + 6}" y="${y + 12}">${ratio.toFixed(2)}${beside}</text>`;
    });
  const [height, even] = [top + pairs.length * line + 8, Math.round(left + scale)];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${left + width + 150}" height="${height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="${left}" y="20" font-weight="bold">Time as a share of delta-rs's: shorter is faster</text>
<path d="M${even} ${top - 4}V${height - 8}" stroke="#888" stroke-dasharray="3"/>
<text x="${even}" y="${top - 8}" text-anchor="middle" fill="#666">delta-rs</text>
${bars.join('\n')}
</svg>
`;
}
