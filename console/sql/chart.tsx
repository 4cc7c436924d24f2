import { GraphIcon } from '@primer/octicons-react';
import {
  BarController,
  BarElement,
  CategoryScale,
  Chart as ChartJs,
  type ChartConfiguration,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
} from 'chart.js';
import { type ReactNode, useEffect, useRef } from 'react';
import { cellsOf, isNumeric, isTime, type Result, timeOf } from '../api/result.ts';
import { Choice } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';
import { useIsDark } from '../theme.ts';
import { counted } from '../words.ts';

ChartJs.register(
  BarController,
  BarElement,
  CategoryScale,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
);

const KINDS = ['bar', 'line', 'scatter'] as const;
type Kind = (typeof KINDS)[number];
const MOST_POINTS: Record<Kind, number> = { bar: 200, line: 10_000, scatter: 10_000 };
const DAY_MS = 86_400_000;

interface Point {
  x: number | string;
  y: number | null;
  /** The values with every digit. */
  texts: [string, string];
}

function configure(
  result: Result,
  kind: Kind,
  x: number,
  y: number,
  style: CSSStyleDeclaration,
): ChartConfiguration<'bar' | 'line', Point[]> {
  const [across = { name: '', type: '' }, up = across] = [result.columns[x], result.columns[y]];
  const hasTimes = isTime(across);
  const isScale = kind !== 'bar' && (hasTimes || isNumeric(across));
  const data = result.lines.slice(0, MOST_POINTS[kind]).map((_, index): Point => {
    const cells = cellsOf(result, index);
    const texts: Point['texts'] = [cells[x] ?? 'NULL', cells[y] ?? 'NULL'];
    const place = hasTimes ? timeOf(texts[0]).getTime() : Number(texts[0]);
    return {
      x: isScale ? place : index,
      y: Number.isFinite(Number(texts[1])) ? Number(texts[1]) : null,
      texts,
    };
  });
  const points = isScale
    ? data.filter((point) => Number.isFinite(point.x)).toSorted((a, b) => Number(a.x) - Number(b.x))
    : data;
  const spanMs = Number(points.at(-1)?.x) - Number(points[0]?.x);
  const isInDays = across.type === 'date' || spanMs > 5 * DAY_MS;
  const timeText = (ms: number | string): string =>
    new Date(ms)
      .toISOString()
      .slice(0, isInDays ? 10 : 19)
      .replace('T', ' ');
  const timeTicks = {
    callback: timeText,
    stepSize: isInDays ? Math.max(1, Math.ceil(spanMs / DAY_MS / 8)) * DAY_MS : undefined,
  };
  const axis = (text: string): object => ({
    title: { display: true, text, color: style.color },
    border: { display: false },
  });
  const ticks = { color: style.color };
  return {
    type: kind === 'bar' ? 'bar' : 'line',
    data: {
      labels: isScale ? undefined : data.map(({ texts }) => texts[0].slice(0, 30)),
      datasets: [
        {
          data: points,
          backgroundColor: style.accentColor,
          borderColor: style.accentColor,
          ...(kind === 'bar'
            ? { borderRadius: 3, maxBarThickness: 56 }
            : {
                showLine: kind === 'line',
                borderWidth: kind === 'line' ? 2 : 0,
                pointRadius: kind === 'line' && points.length > 60 ? 0 : 2.5,
              }),
        },
      ],
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: 'nearest', axis: kind === 'scatter' ? 'xy' : 'x', intersect: false },
      scales: {
        x: isScale
          ? {
              ...axis(across.name),
              type: 'linear',
              bounds: kind === 'line' ? 'data' : 'ticks',
              grid: { display: false },
              ticks: { ...ticks, includeBounds: false, ...(hasTimes && timeTicks) },
            }
          : { ...axis(across.name), type: 'category', grid: { display: false }, ticks },
        y: { ...axis(up.name), grid: { color: style.borderColor }, ticks },
      },
      plugins: {
        tooltip: {
          displayColors: false,
          callbacks: {
            title: ([item]) => (item?.raw as Point | undefined)?.texts[0],
            label: ({ raw }) => `${up.name}: ${(raw as Point).texts[1]}`,
          },
        },
      },
    },
  };
}

export function Chart(props: {
  result: Result;
  settings: Record<string, string>;
  onChange: (change: Record<string, string>) => void;
}): ReactNode {
  const { result, settings, onChange } = props;
  const canvas = useRef<HTMLCanvasElement>(null);
  const isDark = useIsDark();
  const { columns } = result;
  const numbers = columns.filter(isNumeric);
  const across =
    columns.find(({ name }) => name === settings.x) ??
    columns.find((column) => !isNumeric(column)) ??
    columns[0];
  const up =
    numbers.find(({ name }) => name === settings.y) ??
    numbers.find((column) => column !== across) ??
    numbers[0];
  const kind = KINDS.find((one) => one === settings.kind) ?? (across && isTime(across) ? 'line' : 'bar');
  useEffect(() => {
    if (!canvas.current || !across || !up) return undefined;
    const style = getComputedStyle(canvas.current);
    ChartJs.defaults.font.family = style.fontFamily;
    const chart = new ChartJs(
      canvas.current,
      configure(result, kind, columns.indexOf(across), columns.indexOf(up), style),
    );
    return () => chart.destroy();
  }, [result, columns, kind, across, up, isDark]);
  if (!across || !up) {
    return (
      <Empty icon={GraphIcon} title="Nothing to chart">
        <p>A chart needs a column of numbers.</p>
      </Empty>
    );
  }
  const picker = (key: string, label: string, value: string, options: Result['columns']): ReactNode => (
    <label className="row muted">
      {label}
      <select value={value} onChange={({ target }) => onChange({ [key]: target.value })}>
        {options.map(({ name }) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
  return (
    <>
      <div className="bar">
        <Choice
          label="Kind of chart"
          options={KINDS}
          value={kind}
          onChange={(next) => onChange({ kind: next })}
        />
        {picker('x', 'Across', across.name, columns)}
        {picker('y', 'Up', up.name, numbers)}
        {result.lines.length > MOST_POINTS[kind] && (
          <span className="badge warn end">Only the first {counted(MOST_POINTS[kind], 'row')} are drawn</span>
        )}
      </div>
      <div className="chart">
        <canvas ref={canvas} role="img" aria-label={`${up.name} by ${across.name}`} />
      </div>
    </>
  );
}
