// Z-order by rank. The rows are halved on each column in turn, each part at its own median, so that no
// skew or correlation empties a cell and every file is one box. The cuts come from a sample.
import { present } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { WriteLayout } from '../../table/write/write.ts';

/** Half a row group, so that a query can skip most of a large file too. */
const CELL_ROWS = 61_440;
/** Each cell is a branch of one expression. */
const MAX_CELLS = 1024;
const SAMPLE_ROWS_PER_CELL = 200;

export interface SortKey {
  /** SQL for it in the rows, and in the files that are written. */
  value: string;
  stored: string;
  sqlType: string;
}

/** A sampled row: for each key its rank, and its text. */
interface Point {
  ranks: number[];
  texts: (string | null)[];
}

interface Cut {
  axis: number;
  /** The least value of `rest`. */
  bound: string | null;
  below: Point[];
  rest: Point[];
  partsBelow: number;
}

/** The cut between two values that is nearest to the middle. Undefined where all have the same value. */
function cutOn(points: Point[], axis: number, parts: number): Cut | undefined {
  const rankOf = ({ ranks }: Point): number => present(ranks[axis]);
  // A typed array sorts many times faster than objects do.
  const sorted = new Int32Array(points.map(rankOf)).toSorted();
  const middle = Math.floor((sorted.length * Math.floor(parts / 2)) / parts);
  const rank = sorted[middle] ?? 0;
  const [at] = [sorted.indexOf(rank), sorted.lastIndexOf(rank) + 1]
    .filter((index) => index > 0 && index < sorted.length)
    .toSorted((a, b) => Math.abs(a - middle) - Math.abs(b - middle));
  if (at === undefined) return undefined;
  const least = present(sorted[at]);
  return {
    axis,
    bound: present(points.find((point) => rankOf(point) === least)).texts[axis] ?? null,
    below: points.filter((point) => rankOf(point) < least),
    rest: points.filter((point) => rankOf(point) >= least),
    partsBelow: Math.round((parts * at) / sorted.length),
  };
}

/** SQL that leads a row to one of `parts` parts. A column whose cut would leave a part empty gives up its turn. */
function divide(
  keys: readonly SortKey[],
  points: Point[],
  parts: number,
  turn: number,
  leaf: (points: Point[], turn: number) => string,
): string {
  let cut: Cut | undefined;
  for (let step = 0; step < keys.length && parts > 1; step++) {
    const next = cutOn(points, (turn + step) % keys.length, parts);
    const isEven = next && next.partsBelow > 0 && next.partsBelow < parts;
    cut = isEven ? next : (cut ?? next);
    if (isEven) break;
  }
  if (!cut) return leaf(points, turn);
  const { stored: value, sqlType } = present(keys[cut.axis]);
  const { bound } = cut;
  const isBelow =
    bound === null ? `${value} IS NOT NULL` : `${value} < TRY_CAST(${literal(bound)} AS ${sqlType})`;
  const partsBelow = Math.min(Math.max(cut.partsBelow, 1), parts - 1);
  return `CASE WHEN ${isBelow} THEN ${divide(keys, cut.below, partsBelow, cut.axis + 1, leaf)}
    ELSE ${divide(keys, cut.rest, parts - partsBelow, cut.axis + 1, leaf)} END`;
}

/** Spreads rows over at most this many files, each a stretch of the curve. */
export async function zOrder(
  session: Session,
  rows: { sql: string; count: number },
  keys: readonly SortKey[],
  files: number,
): Promise<WriteLayout> {
  const cellsPerFile = Math.max(1, Math.floor(Math.min(rows.count / CELL_ROWS, MAX_CELLS) / files));
  const share = Math.min(1, (files * cellsPerFile * SAMPLE_ROWS_PER_CELL + 5000) / rows.count);
  const points = await session.rows<Point>(`
    SELECT [${keys.map((_, index) => `dense_rank() OVER (ORDER BY k${index} NULLS LAST)::INTEGER`).join(', ')}] AS ranks,
      [${keys.map((_, index) => `k${index}::VARCHAR`).join(', ')}] AS texts
    FROM (SELECT ${keys.map(({ value }, index) => `${value} AS k${index}`).join(', ')} FROM (${rows.sql}) WHERE random() < ${share})`);
  let next = 0;
  const numbered = (): string => String(next++);
  const file = divide(keys, points, files, 0, numbered);
  if (keys.length === 1) return { file, order: keys[0]?.stored };
  if (cellsPerFile === 1) return { file };
  return {
    file,
    order: divide(keys, points, files, 0, (inFile, turn) =>
      divide(keys, inFile, cellsPerFile, turn, numbered),
    ),
  };
}
