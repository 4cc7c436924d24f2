import { SquareIcon, TerminalIcon } from '@primer/octicons-react';
import { lazy, type ReactNode, Suspense } from 'react';
import { Link } from 'wouter';
import { Badge, Choice } from '../parts/basics.tsx';
import { Grid } from '../parts/grid.tsx';
import { Empty, Failure, Loading } from '../parts/states.tsx';
import { counted } from '../words.ts';
import { Downloads } from './downloads.tsx';
import { Held } from './held.tsx';
import type { Run } from './use-run.ts';

const Chart = lazy(async () => ({ default: (await import('../chart/chart.tsx')).Chart }));
export const RUN_KEYS = /Mac|iPad/.test(navigator.userAgent) ? '⌘ Enter' : 'Ctrl Enter';

export type Settings = Record<string, string>;

export function Outcome(props: {
  run: Run;
  settings: Settings;
  onChange: (change: Settings) => void;
  onRunAgain: (sql: string) => void;
}): ReactNode {
  const { run, settings, onChange, onRunAgain } = props;
  switch (run.phase) {
    case 'idle':
      return (
        <Empty icon={TerminalIcon} title="Results show here">
          <p>
            <kbd>{RUN_KEYS}</kbd> runs the text, or the part that is selected. <kbd>Ctrl Space</kbd> completes
            a name.
          </p>
        </Empty>
      );
    case 'stopped':
      return (
        <Empty icon={SquareIcon} title="This query was stopped">
          <p>Run starts it again.</p>
        </Empty>
      );
    case 'held':
      return <Held earlier={run.earlier} />;
    case 'reading':
      return <Loading label="Running" />;
    case 'writing':
      return run.job ? (
        <div className="state" role="status">
          <progress max={run.job.progress?.total} value={run.job.progress?.done ?? 0} />
          <p>
            It goes on as a job, even if you leave. <Link href="/activity">Activity</Link> can cancel it.
          </p>
        </div>
      ) : (
        <Loading label={run.isStopping ? 'Stopping' : 'Writing'} />
      );
    case 'failed':
      return (
        <Failure error={run.error}>
          {run.mayHaveWritten && (
            <p>Some or all of it may have been applied. Run finishes it, and applies nothing twice.</p>
          )}
        </Failure>
      );
    case 'done': {
      const view = settings.view === 'chart' ? 'chart' : 'grid';
      return (
        <>
          <div className="bar">
            <Choice
              label="Show as"
              options={['grid', 'chart']}
              value={view}
              onChange={(next) => onChange({ view: next })}
            />
            {run.hasWritten && <Badge tone="good">Done</Badge>}
            <span className="muted" role="status">
              {run.result.isCut && 'The first '}
              {counted(run.result.lines.length, 'row')} in {run.seconds.toFixed(2)} s
              {run.result.isCut && run.result.versions && '. A download has them all.'}
            </span>
            <Downloads result={run.result} sql={run.sql} />
          </div>
          {run.isRepeat && (
            <div className="bar" role="status">
              <span>This repeated an earlier press of Run, so the statement was applied only once.</span>
              <button onClick={() => onRunAgain(run.sql)}>Apply it again</button>
            </div>
          )}
          {view === 'grid' ? (
            <Grid result={run.result} label="Result" />
          ) : (
            <Suspense fallback={<Loading />}>
              <Chart result={run.result} settings={settings} onChange={onChange} />
            </Suspense>
          )}
        </>
      );
    }
  }
}
