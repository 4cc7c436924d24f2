// Buttons and forms that change the lake by running a statement, which they show first.
import { useMutation, type UseMutationResult } from '@tanstack/react-query';
import { type FormEvent, type ReactNode, useCallback, useRef, useState } from 'react';
import { refreshAll } from '../api/queries.ts';
import type { Result } from '../api/result.ts';
import { isOutcomeKnown, newIdempotencyKey, runStatement } from '../api/sql.ts';
import { Dialog } from './basics.tsx';
import { Failure } from './states.tsx';

/** The same statement after a lost answer is the same request, and so is not applied twice. */
export function useStatement(): UseMutationResult<Result, Error, string> {
  const unanswered = useRef(new Map<string, string>());
  return useMutation({
    // A result can hold a token.
    gcTime: 0,
    async mutationFn(sql) {
      const keys = unanswered.current;
      const earlier = keys.get(sql);
      const key = earlier ?? newIdempotencyKey();
      keys.set(sql, key);
      try {
        const result = await runStatement(sql, key);
        keys.delete(sql);
        return result;
      } catch (error) {
        if (isOutcomeKnown(error, earlier !== undefined)) keys.delete(sql);
        throw error;
      } finally {
        void refreshAll();
      }
    },
  });
}

export type Fields = (name: string) => string;

export interface StatementProps {
  /** What the button that opens the dialog shows. */
  label: ReactNode;
  /** Its name for a screen reader, where a list has one in each row. */
  name?: string;
  look?: 'primary' | 'quiet';
  title: string;
  /** The button that runs the statement. */
  verb: string;
  isDangerous?: boolean;
  sql: (field: Fields) => string;
  /** The form's fields and words. */
  children?: ReactNode | ((field: Fields) => ReactNode);
  /** What the dialog shows once the statement has run. Without it, the dialog closes. */
  answer?: (result: Result) => ReactNode;
}

function StatementForm(
  props: StatementProps & { statement: ReturnType<typeof useStatement>; onClose: () => void },
): ReactNode {
  const { statement, children, onClose } = props;
  const [values, setValues] = useState<FormData>();
  const field: Fields = (name) => ((values?.get(name) as string | null) ?? '').trim();
  const read = useCallback((form: HTMLFormElement | null) => {
    if (form) setValues(new FormData(form));
  }, []);
  const submit = (event: FormEvent): void => {
    event.preventDefault();
    statement.mutate(props.sql(field), { onSuccess: props.answer ? undefined : onClose });
  };
  return (
    <form ref={read} className="form" onChange={({ currentTarget }) => read(currentTarget)} onSubmit={submit}>
      {typeof children === 'function' ? children(field) : children}
      <pre className="code">{props.sql(field)}</pre>
      <Failure error={statement.error} />
      <footer>
        <button type="button" onClick={onClose}>
          {statement.isPending ? 'Close' : 'Cancel'}
        </button>
        <button className={props.isDangerous ? 'danger' : 'primary'} disabled={statement.isPending}>
          {statement.isPending && <span className="spinner" />}
          {props.verb}
        </button>
      </footer>
    </form>
  );
}

export function StatementButton(props: StatementProps): ReactNode {
  const [isOpen, setIsOpen] = useState(false);
  const statement = useStatement();
  const answer = statement.data && props.answer?.(statement.data);
  const toggle = (next: boolean): void => {
    setIsOpen(next);
    if (!statement.isPending) statement.reset();
  };
  return (
    <>
      <button className={props.look} aria-label={props.name} onClick={() => toggle(true)}>
        {props.label}
      </button>
      {isOpen && (
        <Dialog title={props.title} onClose={() => toggle(false)}>
          {answer ? (
            <>
              {answer}
              <footer>
                <button onClick={() => toggle(false)}>Close</button>
              </footer>
            </>
          ) : (
            <StatementForm {...props} statement={statement} onClose={() => toggle(false)} />
          )}
        </Dialog>
      )}
    </>
  );
}

export function Field({ label, children }: { label: string; children: ReactNode }): ReactNode {
  return (
    <label className="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

export function Options({ values }: { values: readonly string[] }): ReactNode {
  return values.map((value) => (
    <option key={value} value={value}>
      {value}
    </option>
  ));
}
