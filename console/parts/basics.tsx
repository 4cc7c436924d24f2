import { type ReactNode, useEffect, useId, useRef, useState } from 'react';
import { ago, sentence, utc } from '../words.ts';

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

const TONES: Record<string, Tone> = {
  committed: 'good',
  succeeded: 'good',
  done: 'good',
  passed: 'good',
  pending: 'warn',
  running: 'warn',
  rejected: 'bad',
  failed: 'bad',
  error: 'bad',
};

export function Badge({ tone = 'plain', children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function Status({ status }: { status: string }): ReactNode {
  return <Badge tone={TONES[status]}>{sentence(status)}</Badge>;
}

export function Time({ at }: { at: string | null | undefined }): ReactNode {
  const [nowMs, setNowMs] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNowMs(Date.now()), 30_000);
    return () => clearInterval(timer);
  }, []);
  if (!at) return '–';
  return (
    <time dateTime={at} title={utc(at)}>
      {ago(at, nowMs)}
    </time>
  );
}

export function PageHeader(props: { title: string; about?: ReactNode; children?: ReactNode }): ReactNode {
  useEffect(() => void (document.title = `${props.title} · Siltlake`), [props.title]);
  return (
    <header className="page-header">
      <div>
        <h1>{props.title}</h1>
        {props.about && <p className="muted">{props.about}</p>}
      </div>
      <div className="row">{props.children}</div>
    </header>
  );
}

/** Names and values, side by side or as tiles. */
export function Facts({
  facts,
  look = 'pairs',
}: {
  facts: [string, ReactNode][];
  look?: 'pairs' | 'tiles';
}): ReactNode {
  return (
    <dl className={look}>
      {facts.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A short table. A heading that starts with `#` is over numbers. */
export function List({ headings, children }: { headings: string[]; children: ReactNode }): ReactNode {
  return (
    <div className="card list">
      <table>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th key={heading} className={heading.startsWith('#') ? 'number' : undefined}>
                {heading.replace(/^#/, '')}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Choice<T extends string>(props: {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
}): ReactNode {
  return (
    <div className="choice" role="group" aria-label={props.label}>
      {props.options.map((option) => (
        <button key={option} aria-pressed={option === props.value} onClick={() => props.onChange(option)}>
          {sentence(option)}
        </button>
      ))}
    </div>
  );
}

export function Dialog(props: { title: string; onClose: () => void; children: ReactNode }): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => opener?.focus();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={props.onClose}>
      <h2 id={id}>{props.title}</h2>
      {props.children}
    </dialog>
  );
}
