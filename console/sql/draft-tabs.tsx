import { HistoryIcon, PlusIcon, TrashIcon, XIcon } from '@primer/octicons-react';
import { type ReactNode, useState } from 'react';
import { Dialog, Time } from '../parts/basics.tsx';
import { eraseSavedQueries, newQuery, removeSaved, type SavedQuery, savedQueries } from './saved.ts';
import { type Drafts, draftWith, lastDraft } from './use-drafts.ts';

const SHOWN_CHARACTERS = 300;

function titleOf({ sql }: SavedQuery): string {
  return sql.trim().slice(0, SHOWN_CHARACTERS) || 'New query';
}

function PastQueries({ onOpen, onClose }: { onOpen: (sql: string) => void; onClose: () => void }): ReactNode {
  const [all, setAll] = useState(() => savedQueries('history'));
  const [search, setSearch] = useState('');
  const reread = (): void => setAll(savedQueries('history'));
  const found = all.filter(({ sql }) => sql.toLowerCase().includes(search.toLowerCase()));
  return (
    <Dialog title="History of queries" onClose={onClose}>
      <input
        type="search"
        aria-label="Search the history"
        placeholder="Search"
        value={search}
        onChange={({ target }) => setSearch(target.value)}
      />
      {found.length === 0 && (
        <p className="muted">
          {search ? 'Nothing matches.' : 'What you run, and the drafts that you close, show here.'}
        </p>
      )}
      <ol className="past">
        {found.map((past) => (
          <li key={past.id}>
            <button onClick={() => onOpen(past.sql)}>
              <span className="mono clip">{titleOf(past)}</span>
              <small className="end">
                <Time at={past.at} />
              </small>
            </button>
            <button
              className="quiet"
              aria-label="Forget"
              onClick={() => (removeSaved('history', past.id), reread())}
            >
              <TrashIcon />
            </button>
          </li>
        ))}
      </ol>
      <footer>
        {all.length > 0 && (
          <button onClick={() => (eraseSavedQueries(['history']), reread())}>Forget all</button>
        )}
        <button onClick={onClose}>Close</button>
      </footer>
    </Dialog>
  );
}

export function DraftTabs(props: {
  drafts: Drafts;
  isLocked: boolean;
  onOpen: (draft: SavedQuery) => void;
}): ReactNode {
  const { drafts, isLocked, onOpen } = props;
  const [isInHistory, setIsInHistory] = useState(false);
  const close = (draft: SavedQuery): void => {
    drafts.close(draft);
    if (draft.id === drafts.opened.id) onOpen(lastDraft());
  };
  return (
    <fieldset className="drafts" disabled={isLocked}>
      <ul aria-label="Drafts">
        {drafts.all.map((draft) => (
          <li key={draft.id} aria-current={draft.id === drafts.opened.id}>
            <button title={titleOf(draft)} onClick={() => draft.id !== drafts.opened.id && onOpen(draft)}>
              <span className="clip">{titleOf(draft)}</span>
            </button>
            <button aria-label="Close the draft" title="Move to the history" onClick={() => close(draft)}>
              <XIcon size={12} />
            </button>
          </li>
        ))}
      </ul>
      <button className="quiet" aria-label="New draft" title="New draft" onClick={() => onOpen(newQuery(''))}>
        <PlusIcon />
      </button>
      <button className="quiet end" onClick={() => setIsInHistory(true)}>
        <HistoryIcon /> History
      </button>
      {isInHistory && (
        <PastQueries
          onClose={() => setIsInHistory(false)}
          onOpen={(sql) => (setIsInHistory(false), onOpen(draftWith(sql)))}
        />
      )}
    </fieldset>
  );
}
