// Decides what a chart of a result draws, and what it must say about the rows that it leaves out.
import type { ResultColumn } from '../../lib/formats/output/result.ts';
import { type Cell, cellsOf, isNumeric, isTime, type Result, timeOf } from '../api/result.ts';
import { counted } from '../words.ts';

export const KINDS = ['bar', 'line', 'scatter'] as const;
type Kind = (typeof KINDS)[number];
const MOST_ROWS: Record<Kind, number> = { bar: 200, line: 10_000, scatter: 10_000 };
const MOST_SERIES = 10;

export interface Point {
  /** A number, a time in milliseconds, or an index into the categories. */
  x: number;
  y: number | null;
  /** The values with every digit. */
  texts: [string, string];
}

export interface Plot {
  kind: Kind;
  across: ResultColumn;
  up: ResultColumn;
  /** Each of its values has a series. */
  split: ResultColumn | undefined;
  /** Absent where the horizontal axis is a scale. */
  categories: Cell[] | undefined;
  series: { name: Cell; points: Point[] }[];
  isJoined: boolean;
  notes: string[];
}

type Row = Map<ResultColumn | undefined, Cell>;

function countDistinct(rows: Row[], ...columns: (ResultColumn | undefined)[]): number {
  return new Set(rows.map((row) => JSON.stringify(columns.map((column) => row.get(column))))).size;
}

/** The second key of a GROUP BY: a column with few values that tells apart the rows at each place. */
function secondKey(rows: Row[], across: ResultColumn, others: ResultColumn[]): ResultColumn | undefined {
  if (countDistinct(rows, across) === rows.length) return undefined;
  return others.find(
    (column) =>
      countDistinct(rows, column) <= MOST_SERIES && countDistinct(rows, across, column) === rows.length,
  );
}

function numberOf(cell: Cell | undefined, column: ResultColumn): number {
  if (cell === null || cell === undefined) return NaN;
  return isTime(column) ? timeOf(cell).getTime() : Number(cell);
}

/** Undefined if no column holds numbers. */
export function plotOf(result: Result, settings: Record<string, string | undefined>): Plot | undefined {
  const { columns, lines } = result;
  const numbers = columns.filter(isNumeric);
  // A GROUP BY lists its keys first, and they may be numbers too.
  const up =
    numbers.find(({ name }) => name === settings.y) ??
    numbers.findLast(({ name }) => name !== settings.x) ??
    numbers[0];
  if (!up) return undefined;
  const keys = columns.filter((column) => column !== up);
  const across =
    columns.find(({ name }) => name === settings.x) ??
    keys.find(isTime) ??
    keys.find((column) => !isNumeric(column)) ??
    keys[0] ??
    up;
  const kind = KINDS.find((one) => one === settings.kind) ?? (isTime(across) ? 'line' : 'bar');
  const rows = lines
    .slice(0, MOST_ROWS[kind])
    .map((_, index): Row => new Map(cellsOf(result, index).map((cell, at) => [columns[at], cell])));
  const split =
    settings.split === undefined
      ? secondKey(
          rows,
          across,
          keys.filter((column) => column !== across),
        )
      : columns.find(({ name }) => name === settings.split);

  const isScale = kind !== 'bar' && (isTime(across) || isNumeric(across));
  const hasRepeats = countDistinct(rows, across, split) < rows.length;
  // Bars at one place would hide each other, so each of those rows gets a place of its own.
  const isPlacePerRow = kind === 'bar' && hasRepeats;
  const places = rows.map((row) => row.get(across) ?? null);
  const categories = isPlacePerRow ? places : [...new Set(places)];
  const indexes = new Map(categories.map((cell, index) => [cell, index]));
  const points = rows.map((row, index): Point & { name: Cell } => {
    const [place, height] = [row.get(across) ?? null, row.get(up)];
    const y = numberOf(height, up);
    return {
      name: row.get(split) ?? null,
      x: isScale ? numberOf(place, across) : isPlacePerRow ? index : (indexes.get(place) ?? 0),
      y: Number.isFinite(y) ? y : null,
      texts: [place ?? 'NULL', height ?? 'NULL'],
    };
  });
  const placed = points.filter(({ x }) => Number.isFinite(x));
  const series = [...Map.groupBy(placed, ({ name }) => name)].map(([name, own]) => ({
    name,
    points: own.toSorted((a, b) => a.x - b.x),
  }));

  const leftOut = (lost: Point[], column: ResultColumn, at: 0 | 1): string[] =>
    [...Map.groupBy(lost, ({ texts }) => texts[at])]
      .slice(0, 4)
      .map(([text, own]) => `Not drawn: ${counted(own.length, 'row')} where ${column.name} is ${text}`);
  const notes = [
    lines.length > rows.length && `Only the first ${counted(rows.length, 'row')} are drawn`,
    series.length > MOST_SERIES &&
      `Only ${MOST_SERIES} of the ${series.length} values of ${split?.name} are drawn`,
    kind === 'line' &&
      hasRepeats &&
      `Several rows have the same ${across.name}, so no line joins them. Split or group them`,
    ...leftOut(
      points.filter(({ x }) => !Number.isFinite(x)),
      across,
      0,
    ),
    ...leftOut(
      placed.filter(({ y }) => y === null),
      up,
      1,
    ),
  ];
  return {
    kind,
    across,
    up,
    split,
    categories: isScale ? undefined : categories,
    series: series.slice(0, MOST_SERIES),
    isJoined: kind === 'line' && !hasRepeats,
    notes: notes.filter((note) => note !== false),
  };
}
