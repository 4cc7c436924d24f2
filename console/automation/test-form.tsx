import { PlusIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { identifier } from '../../lib/base/quote.ts';
import { useRights } from '../api/caller.ts';
import { nameOf, useCatalog } from '../api/queries.ts';
import { quoted } from '../api/sql.ts';
import { Field, Options, StatementButton } from '../parts/statement.tsx';
import { Takeover } from './takeover.tsx';

/** A row of SHOW TESTS. */
export interface DataTest {
  name: string;
  table: string;
  status: string | null;
  failing_rows: number | null;
  version: number | null;
  checked_at: string | null;
  created_by: string | null;
  sql: string;
}

/** Makes a test, or replaces the one that is given. It is absent for a caller who may do so on no table. */
export function TestForm({ test, table = test?.table }: { test?: DataTest; table?: string }): ReactNode {
  const may = useRights();
  const tables = (useCatalog().data ?? [])
    .filter(({ type }) => type === 'table')
    .map(nameOf)
    .filter((name) => name === (table ?? name) && may('ALL', name));
  if (tables.length === 0) return null;
  const create = test ? 'CREATE OR REPLACE' : 'CREATE';
  return (
    <StatementButton
      label={
        test ? (
          'Edit…'
        ) : (
          <>
            <PlusIcon /> New test
          </>
        )
      }
      look={test ? 'quiet' : 'primary'}
      title={test ? `Edit ${test.name}` : 'New test'}
      verb="Save"
      sql={(field) =>
        `${create} TEST ${identifier(test?.name ?? field('name'))} ON ${quoted(field('table'))}\nAS ${field('query')}`
      }
    >
      <Takeover creator={test?.created_by} />
      {!test && (
        <Field label="Name">
          <input name="name" required autoComplete="off" />
        </Field>
      )}
      <Field label="Runs after each commit to">
        <select name="table">
          <Options values={tables} />
        </select>
      </Field>
      <Field label="Query, which should return no rows">
        <textarea name="query" required rows={5} spellCheck={false} defaultValue={test?.sql} />
      </Field>
    </StatementButton>
  );
}
