// Hands a plot to Chart.js.
import {
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  type Scale,
  Tooltip,
} from 'chart.js';
import { type Cell, isTime } from '../api/result.ts';
import { numberTicks, timeTicks } from './axes.ts';
import type { Plot, Point } from './plot.ts';

Chart.register(
  BarController,
  BarElement,
  CategoryScale,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
);

/** For the series after the first. Each shows on both a light and a dark card. */
const COLOURS = [
  '#e8833a',
  '#7c6fe0',
  '#d9548e',
  '#3d8fe0',
  '#b59a14',
  '#8a97a3',
  '#d64545',
  '#5aa832',
  '#a8714a',
];

function labelOf(cell: Cell): string {
  const text = cell === null ? 'NULL' : cell.replace(/T00:00:00(\.0+)?Z?$/, '') || 'EMPTY';
  return text.length > 30 ? `${text.slice(0, 29)}…` : text;
}

function horizontalAxis({
  kind,
  across,
  categories,
  series,
}: Plot): { ticks?: object } & Record<string, unknown> {
  if (categories) return { type: 'category' };
  const values = series.flatMap(({ points }) => points.map(({ x }) => x));
  if (!isTime(across))
    return {
      type: 'linear',
      bounds: kind === 'line' ? 'data' : 'ticks',
      ticks: { ...numberTicks(values), includeBounds: false },
    };
  const ticks = timeTicks(values);
  return {
    type: 'linear',
    bounds: 'data',
    afterBuildTicks: (scale: Scale) => (scale.ticks = [...ticks.keys()].map((value) => ({ value }))),
    ticks: { callback: (ms: number) => ticks.get(ms) },
  };
}

export function draw(canvas: HTMLCanvasElement, plot: Plot): { destroy(): void } {
  const { kind, across, up, split, categories, series, isJoined } = plot;
  const style = getComputedStyle(canvas);
  Chart.defaults.font.family = style.fontFamily;
  Chart.defaults.color = style.color;
  const axis = (text: string): object => ({ title: { display: true, text }, border: { display: false } });
  const heights = series.flatMap(({ points }) => points.flatMap(({ y }) => y ?? []));
  return new Chart<'bar' | 'line', Point[]>(canvas, {
    type: kind === 'bar' ? 'bar' : 'line',
    data: {
      labels: categories?.map(labelOf),
      datasets: series.map(({ name, points }, index) => ({
        label: split ? labelOf(name) : up.name,
        data: points,
        backgroundColor: COLOURS[index - 1] ?? style.accentColor,
        borderColor: COLOURS[index - 1] ?? style.accentColor,
        ...(kind === 'bar'
          ? { borderRadius: 3, maxBarThickness: 56 }
          : {
              showLine: isJoined,
              borderWidth: isJoined ? 2 : 0,
              // A value between two gaps has no line to show it.
              pointRadius: isJoined && points.length > 60 && points.every(({ y }) => y !== null) ? 0 : 2.5,
            }),
      })),
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      locale: 'en',
      interaction: { mode: 'nearest', axis: kind === 'scatter' ? 'xy' : 'x', intersect: false },
      scales: {
        x: { ...axis(across.name), ...horizontalAxis(plot), grid: { display: false } },
        y: { ...axis(up.name), grid: { color: style.borderColor }, ticks: numberTicks(heights) },
      },
      plugins: {
        legend: { display: split !== undefined, labels: { boxWidth: 10, boxHeight: 10 } },
        tooltip: {
          displayColors: split !== undefined,
          callbacks: {
            title: ([item]) => (item?.raw as Point | undefined)?.texts[0],
            label: ({ raw, dataset }) => `${dataset.label}: ${(raw as Point).texts[1]}`,
          },
        },
      },
    },
  });
}
