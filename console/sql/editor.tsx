import {
  acceptCompletion,
  autocompletion,
  moveCompletionSelection,
  selectedCompletion,
} from '@codemirror/autocomplete';
import { sql } from '@codemirror/lang-sql';
import { HighlightStyle, syntaxHighlighting } from '@codemirror/language';
import { Prec } from '@codemirror/state';
import { EditorView, keymap, placeholder } from '@codemirror/view';
import { tags } from '@lezer/highlight';
import { basicSetup } from 'codemirror';
import { type ReactNode, type RefObject, useEffect, useEffectEvent, useRef } from 'react';
import { completeNames, DIALECT } from './completion.ts';

const COLOURS = HighlightStyle.define([
  { tag: [tags.keyword, tags.bool, tags.null], color: 'var(--keyword)' },
  { tag: [tags.standard(tags.name), tags.typeName], color: 'var(--function)' },
  { tag: tags.string, color: 'var(--good)' },
  { tag: tags.number, color: 'var(--warn)' },
  { tag: tags.comment, color: 'var(--muted)', fontStyle: 'italic' },
]);

/** The selection, or else the whole text. */
export function textToRun({ state }: EditorView): string {
  const { from, to, empty } = state.selection.main;
  return (empty ? state.doc.toString() : state.sliceDoc(from, to)).trim();
}

/** With nothing to accept, Tab still leaves the editor. */
function acceptFirst(view: EditorView): boolean {
  if (!selectedCompletion(view.state)) moveCompletionSelection(true)(view);
  return acceptCompletion(view);
}

export function Editor({
  viewRef,
  opened,
  onRun,
  onEdit,
}: {
  viewRef: RefObject<EditorView | null>;
  /** Each new object starts the editor over with its text. */
  opened: { sql: string };
  onRun: () => void;
  onEdit: (sql: string) => void;
}): ReactNode {
  const parent = useRef<HTMLDivElement>(null);
  const run = useEffectEvent(onRun);
  const edit = useEffectEvent(onEdit);
  useEffect(() => {
    const view = new EditorView({
      parent: parent.current ?? undefined,
      doc: opened.sql,
      extensions: [
        basicSetup,
        // Enter then starts a new line, unless a completion has been picked with the arrows.
        autocompletion({ selectOnOpen: false }),
        Prec.highest(
          keymap.of([
            { key: 'Mod-Enter', run: () => (run(), true) },
            { key: 'Tab', run: acceptFirst },
          ]),
        ),
        sql({ dialect: DIALECT, upperCaseKeywords: true }),
        DIALECT.language.data.of({ autocomplete: completeNames }),
        syntaxHighlighting(COLOURS),
        placeholder('SELECT * FROM orders VERSION AS OF 0'),
        EditorView.lineWrapping,
        EditorView.cspNonce.of(document.querySelector('script')?.nonce ?? ''),
        EditorView.contentAttributes.of({ 'aria-label': 'SQL' }),
        EditorView.updateListener.of(({ docChanged, state }) => {
          if (docChanged) edit(state.doc.toString());
        }),
      ],
    });
    viewRef.current = view;
    view.focus();
    return () => view.destroy();
  }, [viewRef, opened]);
  return <div ref={parent} className="editor" />;
}
