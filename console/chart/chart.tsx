import { GraphIcon } from '@primer/octicons-react';
import { type ReactNode, useEffect, useMemo, useRef } from 'react';
import { isNumeric, type Result } from '../api/result.ts';
import { Badge, Choice } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';
import { useIsDark } from '../theme.ts';
import { draw } from './draw.ts';
import { KINDS, plotOf } from './plot.ts';

export function Chart(props: {
  result: Result;
  settings: Record<string, string>;
  onChange: (change: Record<string, string>) => void;
}): ReactNode {
  const { result, onChange } = props;
  const { kind, x, y, split } = props.settings;
  const canvas = useRef<HTMLCanvasElement>(null);
  const isDark = useIsDark();
  const plot = useMemo(() => plotOf(result, { kind, x, y, split }), [result, kind, x, y, split]);
  useEffect(() => {
    const chart = canvas.current && plot && draw(canvas.current, plot);
    return () => chart?.destroy();
  }, [plot, isDark]);
  if (!plot) {
    return (
      <Empty icon={GraphIcon} title="Nothing to chart">
        <p>A chart needs a column of numbers.</p>
      </Empty>
    );
  }
  const picker = (key: string, label: string, value: string, options: { name: string }[]): ReactNode => (
    <label className="row muted">
      {label}
      <select value={value} onChange={({ target }) => onChange({ [key]: target.value })}>
        {options.map(({ name }) => (
          <option key={name} value={name}>
            {name || 'Nothing'}
          </option>
        ))}
      </select>
    </label>
  );
  const title = `${plot.up.name} by ${plot.across.name}${plot.split ? ` and ${plot.split.name}` : ''}`;
  return (
    <>
      <div className="bar">
        <Choice
          label="Kind of chart"
          options={KINDS}
          value={plot.kind}
          onChange={(next) => onChange({ kind: next })}
        />
        {picker('x', 'Across', plot.across.name, result.columns)}
        {picker('y', 'Up', plot.up.name, result.columns.filter(isNumeric))}
        {picker('split', 'Split by', plot.split?.name ?? '', [{ name: '' }, ...result.columns])}
        {plot.notes.map((note) => (
          <Badge key={note} tone="warn">
            {note}
          </Badge>
        ))}
      </div>
      <div className="chart">
        <canvas ref={canvas} role="img" aria-label={title} />
      </div>
    </>
  );
}
