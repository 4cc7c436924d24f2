// The rows that break a derived table's expectations. They are counted where they lie, so a count lasts as long as its rows.
import { useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { literal } from '../../lib/base/quote.ts';
import type { DerivedState } from '../../lib/pipelines/lineage.ts';
import { fetchDetail, nameOf, useCatalog } from '../api/queries.ts';
import { cellsOf } from '../api/result.ts';
import { quoted, runQuery } from '../api/sql.ts';
import { sqlLink } from '../links.ts';
import { number } from '../words.ts';

/** A larger table is not read merely because a page is open. */
const COUNTED_BYTES = 256 * 2 ** 20;

type Rule = DerivedState['rules'][number];

function HeldRows({ table, rule: { name, action, condition } }: { table: string; rule: Rule }): ReactNode {
  const [holder, verb] = action === 'drop' ? [`${table}_dropped`, 'dropped'] : [table, 'kept'];
  const where =
    action === 'drop' ? `_expectation = ${literal(name)}` : condition && `(${condition}) IS NOT TRUE`;
  const version = useCatalog().data?.find((entry) => nameOf(entry) === holder)?.version;
  const isReadable = version !== undefined && where !== null;
  const rows = `FROM ${quoted(holder)}\nWHERE ${where}`;
  const { data: count } = useQuery({
    queryKey: ['breaking', rows, version],
    enabled: isReadable,
    staleTime: Infinity,
    meta: { isFixed: true },
    async queryFn({ signal }) {
      if ((await fetchDetail(holder, signal)).sizeInBytes > COUNTED_BYTES) return null;
      return Number(cellsOf(await runQuery(`SELECT count(*) ${rows}`, 1, { signal }), 0)[0]);
    },
  });
  if (!isReadable) return '–';
  if (count === 0) return `0 ${verb}`;
  return <Link href={sqlLink(`SELECT *\n${rows}`)}>{count ? `${number(count)} ${verb}` : 'Show rows'}</Link>;
}

export function Expectations({ table, state }: { table: string; state: DerivedState }): ReactNode {
  if (state.rules.length === 0) return null;
  return (
    <table aria-label="Rows that break expectations">
      <thead>
        <tr>
          <th>Rows breaking</th>
          <th className="number">last refresh</th>
          <th className="number">in all</th>
        </tr>
      </thead>
      <tbody>
        {state.rules.map((rule) => {
          const count = state.expectations[rule.name] ?? 0;
          return (
            <tr key={rule.name}>
              <td className="clip" title={rule.condition ?? undefined}>
                {rule.name}
              </td>
              <td className={count > 0 ? 'number broken' : 'number muted'}>{number(count)}</td>
              <td className="number muted">
                {rule.action === 'fail' ? (
                  count > 0 ? (
                    'stopped it'
                  ) : (
                    '–'
                  )
                ) : (
                  <HeldRows table={table} rule={rule} />
                )}
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
