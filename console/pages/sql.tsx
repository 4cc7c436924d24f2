import type { EditorView } from '@codemirror/view';
import { LinkIcon, PlayIcon, TerminalIcon } from '@primer/octicons-react';
import { lazy, type ReactNode, Suspense, useEffect, useEffectEvent, useRef, useState } from 'react';
import { Link } from 'wouter';
import { navigate, useLocationProperty } from 'wouter/use-browser-location';
import { sqlLink } from '../links.ts';
import { Badge, Choice, PageHeader } from '../parts/basics.tsx';
import { Grid } from '../parts/grid.tsx';
import { Empty, Failure, Loading } from '../parts/states.tsx';
import { Downloads } from '../sql/downloads.tsx';
import { Editor, textToRun } from '../sql/editor.tsx';
import { Held } from '../sql/held.tsx';
import { type Run, useRun } from '../sql/use-run.ts';
import { counted } from '../words.ts';

const Chart = lazy(async () => ({ default: (await import('../sql/chart.tsx')).Chart }));
const RUN_KEYS = /Mac|iPad/.test(navigator.userAgent) ? '⌘ Enter' : 'Ctrl Enter';

type Settings = Record<string, string>;

function Outcome(props: {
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
        <Loading label="Writing" />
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

export function SqlPage(): ReactNode {
  const view = useRef<EditorView>(null);
  const { run, start, stop } = useRun();
  const [copied, setCopied] = useState(false);
  const hash = useLocationProperty(() => location.hash);
  const { q: linked = '', ...settings } = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  const own = useRef('');
  const setLink = (sql: string, change: Settings = {}): void => {
    own.current = sql;
    navigate(sqlLink(sql, { ...settings, ...change }), { replace: true });
  };
  const onRun = (): void => {
    const sql = view.current && textToRun(view.current);
    if (!sql || run.phase === 'writing') return;
    setLink(sql);
    void start(sql, 'run');
  };
  const open = useEffectEvent((sql: string) => {
    own.current = sql;
    view.current?.dispatch({ changes: { from: 0, to: view.current.state.doc.length, insert: sql } });
    void start(sql, 'link');
  });
  useEffect(() => {
    if (linked && linked !== own.current) open(linked);
  }, [linked]);
  const copyLink = async (): Promise<void> => {
    const sql = view.current ? textToRun(view.current) : '';
    await navigator.clipboard.writeText(location.origin + sqlLink(sql, settings));
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return (
    <>
      <PageHeader title="SQL" about="DuckDB's queries and Delta's statements, in UTC.">
        {isSecureContext && (
          <button onClick={() => void copyLink()}>
            <LinkIcon /> {copied ? 'Copied' : 'Copy link'}
          </button>
        )}
        {run.phase === 'reading' && <button onClick={stop}>Stop</button>}
        <button className="primary" disabled={run.phase === 'writing'} onClick={onRun}>
          <PlayIcon /> Run <kbd aria-hidden>{RUN_KEYS}</kbd>
        </button>
      </PageHeader>
      <Editor viewRef={view} onRun={onRun} />
      <section className="card fill" aria-label="Outcome">
        <Outcome
          run={run}
          settings={settings}
          onChange={(change) => setLink(linked, change)}
          onRunAgain={(sql) => void start(sql, 'again')}
        />
      </section>
    </>
  );
}
