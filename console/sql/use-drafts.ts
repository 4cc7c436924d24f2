import { useRef, useState } from 'react';
import type { Address } from './address.ts';
import { addToHistory, newQuery, removeSaved, type SavedQuery, savedQueries, saveDraft } from './saved.ts';
import { withoutSecrets } from './secrets.ts';

export interface Drafts {
  /** The open one is among them, though it is stored only once it has been edited. */
  all: SavedQuery[];
  /** The draft in the editor, with the text that it was opened with. */
  opened: SavedQuery;
  /** The browser had no room for the last edit. */
  isUnsaved: boolean;
  open: (draft: SavedQuery) => void;
  edit: (sql: string) => void;
  /** Moves a draft to the history. */
  close: (draft: SavedQuery) => void;
}

export function draftWith(sql: string): SavedQuery {
  return savedQueries('drafts').find((draft) => draft.sql.trim() === sql.trim()) ?? newQuery(sql);
}

export function lastDraft(): SavedQuery {
  return savedQueries('drafts').toSorted((a, b) => b.at.localeCompare(a.at))[0] ?? newQuery('');
}

/** A link gets a draft of its own, and so overwrites none. */
export function draftFor({ draftId, sql }: Address): SavedQuery {
  return savedQueries('drafts').find(({ id }) => id === draftId) ?? (sql ? draftWith(sql) : lastDraft());
}

export function useDrafts(first: () => SavedQuery): Drafts {
  const [opened, setOpened] = useState(first);
  const [stored, setStored] = useState(() => savedQueries('drafts'));
  const [isUnsaved, setIsUnsaved] = useState(false);
  const savedText = useRef(opened.sql);
  const reread = (): void => setStored(savedQueries('drafts'));
  return {
    all: stored.some(({ id }) => id === opened.id) ? stored : [...stored, opened],
    opened,
    isUnsaved,
    open(draft) {
      // Another tab may have edited it since it was listed.
      const newest = savedQueries('drafts').find(({ id }) => id === draft.id) ?? draft;
      savedText.current = newest.sql;
      setOpened(newest);
      setIsUnsaved(false);
      reread();
    },
    edit(sql) {
      const kept = withoutSecrets(sql);
      const isSaved = saveDraft(opened.id, kept, savedText.current);
      if (isSaved) savedText.current = kept;
      setIsUnsaved(!isSaved);
      reread();
    },
    close(draft) {
      addToHistory(savedQueries('drafts').find(({ id }) => id === draft.id)?.sql ?? '');
      removeSaved('drafts', draft.id);
      reread();
    },
  };
}
