// A feed may write `userId` and later `userID`. Across files those fill one column, and so they do within a file,
// unless a record has both. Then each is a column of its own, as repeated headers are.
import { groupBy, present } from '../../base/collections.ts';
import { Kind, merge } from '../../formats/observe/observed.ts';
import { columnName, type StructField } from '../../protocol/schema/schema.ts';
import type { InputColumn } from './input.ts';
import { sharedNames } from './repeated-headers.ts';

/** The columns, with those keys as one that are only spellings of each other. */
export function withSpellingsJoined(columns: InputColumn[], fields: readonly StructField[]): InputColumn[] {
  const toldApart = sharedNames([], fields);
  const families = groupBy(columns, ({ origin, header, index }) =>
    origin === 'key' ? `key ${header.toLowerCase()}` : `${origin} ${index}`,
  );
  if (families.size === columns.length) return columns;
  return [...families.values()].flatMap((family) => {
    const first = present(family[0]);
    const observed = family.map((column) => column.observed).reduce(merge);
    const isApart =
      observed.kinds & Kind.besideOtherCase || toldApart.has(columnName(first.header, 0).toLowerCase());
    if (isApart || family.length === 1) return family;
    return [{ ...first, observed, spellings: family.map(({ header }) => header) }];
  });
}
