// Names a deployed lake's tables in Glue, and so in Athena.
import { hasCode, SiltError } from '../base/errors.ts';
import { identifier } from '../base/quote.ts';
import type { Table } from '../table/table.ts';
import { parseTableName } from './names.ts';

/** `prefix` stands for the stack. `name` is `schema.table`. */
export function glueName(prefix: string, name: string): { database: string; table: string } {
  const { schema, table } = parseTableName(name);
  return { database: prefix + schema, table };
}

/** Tells a query that is too large for us what kept it from being split, and where its tables can be read instead. */
export function referToAthena(cause: unknown, tables: readonly Table[], obstacle?: string): never {
  const names = tables.flatMap(({ gluePrefix, name }) =>
    gluePrefix === undefined
      ? []
      : Object.values(glueName(gluePrefix, name))
          .map((part) => (/^[a-z]\w*$/.test(part) ? part : identifier(part)))
          .join('.'),
  );
  if (!hasCode(cause, 'query_too_large') || (names.length === 0 && !obstacle)) throw cause;
  const why = obstacle ? ` It cannot be split into tasks, because of ${obstacle}.` : '';
  const where =
    names.length > 0
      ? ` Query ${[...new Set(names)].join(' and ')} in Athena, with --engine athena.`
      : ' On a deployed lake, the owner can run it with --engine athena.';
  throw new SiltError(cause.code, cause.message + why + where, { cause });
}
