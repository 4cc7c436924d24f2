// Serves the audit trail as the table `information_schema.audit`.
import { identifier, literal } from '../../base/quote.ts';
import { auditEvents } from '../../catalog/audit/days.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import { field } from '../../protocol/schema/schema.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import { toSqlType } from '../../values/sql-types.ts';
import type { Binding } from '../bindings.ts';

/** Each column comes from this key of a stored event. */
const COLUMNS = [
  { key: 'at', ...field('event_time', 'timestamp') },
  { key: 'user', ...field('user_name', 'string') },
  { key: 'action', ...field('action', 'string') },
  { key: 'outcome', ...field('outcome', 'string') },
  { key: 'table', ...field('table_name', 'string') },
  { key: 'view', ...field('through_view', 'string') },
  { key: 'version', ...field('version', 'long') },
];

/** Gives a condition that holds for each `day` on which a wanted event can lie. */
function dayCondition(filter: Filter): string {
  if ('filters' in filter)
    return `(${[String(filter.op === 'and'), ...filter.filters.map(dayCondition)].join(` ${filter.op} `)})`;
  if (!('values' in filter) || filter.path[0] !== 'event_time' || filter.op === '<>') return 'true';
  const op = filter.op === '=' ? '=' : `${filter.op[0]}=`;
  return `(${filter.values.map((time) => `day::DATE ${op} (${time})::DATE`).join(' OR ')}) IS NOT FALSE`;
}

export function bindAudit(
  session: Session,
  resolver: Resolver,
  isDescribed: boolean,
): Omit<Binding, 'schema' | 'table'> {
  resolver.assertOwner('The audit trail');
  return {
    fields: COLUMNS.map(({ key: _, ...column }) => column),
    async scan({ filter }) {
      const events = await auditEvents(session, resolver, async (days) => {
        const chosen = await session.rows<{ day: string }>(
          `FROM unnest(${literal(isDescribed ? [] : days)}::VARCHAR[]) AS days(day) WHERE ${dayCondition(filter)}`,
        );
        return chosen.map(({ day }) => day);
      });
      return {
        sql: `SELECT ${COLUMNS.map(({ key, name }) => `${identifier(key)} AS ${name}`).join(', ')} FROM (${events})`,
        columns: COLUMNS.map(({ name, type }) => ({ name, type: toSqlType(type) })),
        inputBytes: 0,
        filesRead: 0,
        filesSkipped: 0,
      };
    },
  };
}
