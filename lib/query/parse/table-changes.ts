// `table_changes('t', 3, 7)` is cut out of a query as AS OF is, and becomes a table of its own.
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import { type TableName, tableName } from '../../catalog/names.ts';
import { inserted, is, skipGroup, splitAtCommas, stringOf, type Token } from './tokens.ts';

export interface Feed {
  /** This schema stands in for the table's own in the query. */
  schema: string;
  name: TableName;
  /** These expressions give its first and last version, or time. */
  bounds: Token[][];
}

/** `earlier` counts the feeds that the same query has elsewhere. */
export function extractFeeds(tokens: readonly Token[], earlier: number): { tokens: Token[]; feeds: Feed[] } {
  const kept: Token[] = [];
  const feeds: Feed[] = [];
  for (let at = 0; at < tokens.length; at++) {
    if (!is(tokens[at], 'TABLE_CHANGES') || !is(tokens[at + 1], '(')) {
      kept.push(tokens[at] as Token);
      continue;
    }
    const end = skipGroup(tokens, at + 1);
    const [[table, ...more] = [], ...bounds] = splitAtCommas(tokens.slice(at + 2, end - 1));
    const text = stringOf(table);
    if (text === undefined || more.length > 0 || bounds.length === 0 || bounds.length > 2) {
      throw new SiltError('invalid_sql', "Write table_changes('table', first version[, last version]).");
    }
    const schema = `changes ${earlier + feeds.length + 1}`;
    feeds.push({
      schema,
      name: tableName(text.replaceAll('"', '').replaceAll('`', '').split('.')),
      bounds,
    });
    kept.push({ ...inserted(`${identifier(schema)}.table_changes`, 'quoted'), place: table?.place });
    at = end - 1;
  }
  return { tokens: kept, feeds };
}
