import type { EditorView } from '@codemirror/view';
import { LinkIcon, PlayIcon } from '@primer/octicons-react';
import { type ReactNode, useEffect, useEffectEvent, useRef, useState } from 'react';
import { ApiError } from '../api/client.ts';
import { PageHeader } from '../parts/basics.tsx';
import { changeAddress, linkTo, readAddress, useAddress } from '../sql/address.ts';
import { DraftTabs } from '../sql/draft-tabs.tsx';
import { Editor, textToRun } from '../sql/editor.tsx';
import { markError } from '../sql/error-mark.ts';
import { Outcome, RUN_KEYS } from '../sql/outcome.tsx';
import { addToHistory, type SavedQuery } from '../sql/saved.ts';
import { withoutSecrets } from '../sql/secrets.ts';
import { draftFor, useDrafts } from '../sql/use-drafts.ts';
import { type Run, useRun } from '../sql/use-run.ts';

const NOT_RUN = { sql: '', versions: undefined, isPinned: false, isStopped: false };

/** An outage or a refused token is no fault of the text. */
function faultOfText(run: Run): { sql: string; error: Error } | undefined {
  if (run.phase !== 'failed' || !(run.error instanceof ApiError)) return undefined;
  return [400, 404, 409, 422].includes(run.error.status ?? 0) ? run : undefined;
}

function CopyLink({ link }: { link: () => string }): ReactNode {
  const [isCopied, setIsCopied] = useState(false);
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(location.origin + link());
    setIsCopied(true);
    setTimeout(() => setIsCopied(false), 1500);
  };
  return (
    <button onClick={() => void copy()}>
      <LinkIcon /> {isCopied ? 'Copied' : 'Copy link'}
    </button>
  );
}

export function SqlPage(): ReactNode {
  const view = useRef<EditorView>(null);
  const { run, start, stop, reset } = useRun();
  const address = useAddress();
  const drafts = useDrafts(() => draftFor(address));
  const isRunning = run.phase === 'reading' || run.phase === 'writing';

  // A change of the address that the page did not make itself is a reload, a link, Back or Forward.
  const followed = useRef<string>(undefined);
  const place = JSON.stringify([address.draftId, address.sql]);
  const setPlace: typeof changeAddress = (change) => {
    changeAddress(change);
    const { draftId, sql } = readAddress();
    followed.current = JSON.stringify([draftId, sql]);
  };
  const follow = useEffectEvent(() => {
    const isFirst = followed.current === undefined;
    const draft = isFirst ? drafts.opened : draftFor(address);
    const { sql, isStopped, isPinned, versions } = address;
    const isDue = sql !== '' && draft.sql.includes(sql);
    if (!isFirst) drafts.open(draft);
    setPlace({ ...(!isDue && NOT_RUN), draftId: draft.id });
    if (isDue && !isStopped) void start(sql, 'link', isPinned ? versions : undefined);
    else reset(isDue ? 'stopped' : 'idle');
  });
  useEffect(() => {
    if (place !== followed.current) follow();
  }, [place]);
  useEffect(() => {
    if (view.current) markError(view.current, faultOfText(run));
    if (run.phase === 'done') changeAddress({ versions: run.result.versions });
    if (run.phase === 'stopped') changeAddress({ isStopped: true });
  }, [run]);

  const currentText = (): string => (view.current ? textToRun(view.current) : '');
  const onRun = (): void => {
    const sql = currentText();
    if (!sql || run.phase === 'writing') return;
    addToHistory(withoutSecrets(sql));
    setPlace({ ...NOT_RUN, sql });
    void start(sql, 'run');
  };
  const onOpen = (draft: SavedQuery): void => {
    drafts.open(draft);
    setPlace({ ...NOT_RUN, settings: {}, draftId: draft.id });
    reset('idle');
  };
  const link = (): string => {
    const sql = currentText();
    return linkTo(sql === address.sql ? address : { sql, settings: address.settings });
  };
  return (
    <>
      <PageHeader title="SQL" about="DuckDB's queries and Delta's statements, in UTC.">
        {isRunning && (
          <button disabled={run.phase === 'writing' && run.isStopping} onClick={stop}>
            Stop
          </button>
        )}
        {isSecureContext && <CopyLink link={link} />}
        <button className="primary" disabled={run.phase === 'writing'} onClick={onRun}>
          <PlayIcon /> Run <kbd aria-hidden>{RUN_KEYS}</kbd>
        </button>
      </PageHeader>
      <DraftTabs drafts={drafts} isLocked={run.phase === 'writing'} onOpen={onOpen} />
      <Editor viewRef={view} opened={drafts.opened} onRun={onRun} onEdit={drafts.edit} />
      {drafts.isUnsaved && (
        <p className="banner" role="alert">
          This browser has no room to keep this draft. Copy it somewhere, or close other drafts.
        </p>
      )}
      {address.isPinned && (
        <p className="banner">
          This link reads{' '}
          {Object.entries(address.versions ?? {})
            .map(([table, read]) => `${table} at version ${read?.version}`)
            .join(', ')}
          . Run reads the newest.
        </p>
      )}
      <section className="card fill" aria-label="Outcome">
        <Outcome
          run={run}
          settings={address.settings}
          onChange={(change) => changeAddress({ settings: { ...address.settings, ...change } })}
          onRunAgain={(sql) => void start(sql, 'again')}
        />
      </section>
    </>
  );
}
