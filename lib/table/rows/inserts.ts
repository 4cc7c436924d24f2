// The rows that an edit adds. They come last, when it is known which source rows matched nothing.
import { sum } from '../../base/collections.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Definition } from '../../protocol/features.ts';
import { afterFilling } from '../write/filled-columns.ts';
import { type StagedFile, writeFiles } from '../write/write.ts';
import { CLAUSE, firstClause, SOURCE, SOURCE_ROW } from './edit.ts';
import { clauseRows, soundRows } from './new-rows.ts';
import {
  addChanges,
  addFiles,
  type Editing,
  makePartialEdit,
  type PartialEdit,
  unionOf,
} from './partial-edit.ts';
import { stagedRows } from './target.ts';

const USUAL_VALUE_BYTES = 16;

export interface Inserts extends PartialEdit {
  /** The table after them: an identity column has moved on. */
  definition: Definition;
}

/** In base64, the source rows that any partial edit matched. */
export function sourceMaskOf(partials: readonly PartialEdit[]): string {
  const masks = partials.flatMap(({ sourceMask }) => (sourceMask ? [Buffer.from(sourceMask, 'base64')] : []));
  const [all = Buffer.alloc(0), ...others] = masks;
  for (const mask of others)
    for (let at = 0; at < all.length; at++) all[at] = (all[at] ?? 0) | (mask[at] ?? 0);
  return all.toString('base64');
}

function isFull(mask: string, rows: number): boolean {
  const bits = Buffer.from(mask, 'base64');
  const rest = rows % 8 === 0 || (bits[rows >> 3] ?? 0) >> (8 - (rows % 8)) === 2 ** (rows % 8) - 1;
  return bits.length * 8 >= rows && rest && bits.subarray(0, rows >> 3).every((byte) => byte === 255);
}

/** Stores the unmatched source rows and `staged`. With `withChanges`, the commit has change files, which must then tell of these too. */
export async function insertRows(
  editing: Editing,
  staged: readonly StagedFile[],
  sourceMask: string,
  withChanges: boolean,
): Promise<Inserts> {
  const { session, table, edit } = editing;
  const { source } = edit;
  let { definition } = edit;
  const partial = await makePartialEdit(editing, async (made) => {
    const files = [...staged];
    if (source && source.notMatched.length > 0 && !isFull(sourceMask, source.rows)) {
      const alias = identifier(source.alias);
      const isNew = sourceMask
        ? `get_bit(from_base64(${literal(sourceMask)})::BIT, ${SOURCE_ROW}::INTEGER) = 0`
        : 'true';
      const rows = await session.temporary(
        `SELECT ${alias}.*, ${firstClause(source.notMatched)} AS ${CLAUSE} FROM ${SOURCE} AS ${alias} WHERE ${isNew}`,
      );
      const counts = await session.rows<{ clause: number; count: number }>(
        `SELECT ${CLAUSE} AS clause, count(*)::DOUBLE AS count FROM ${rows} WHERE ${CLAUSE} IS NOT NULL GROUP BY ALL ORDER BY ALL`,
      );
      const queries = counts.map(({ clause, count }) => {
        const input = clauseRows(
          edit,
          source.notMatched[clause]?.set ?? [],
          `FROM ${rows} AS ${alias} WHERE ${CLAUSE} = ${clause}`,
          false,
        );
        const query = soundRows(definition, input);
        definition = afterFilling(definition, input, count);
        return query;
      });
      const bytes =
        sum(counts.map(({ count }) => count)) * definition.schema.fields.length * USUAL_VALUE_BYTES;
      if (queries.length > 0) files.push(...(await writeFiles(session, definition, unionOf(queries), bytes)));
    }
    made.inserted = sum(files.map(({ rows }) => rows));
    if (withChanges && files.length > 0) {
      const { sql, inputBytes } = await stagedRows(session, table, definition, files);
      await addChanges(editing, made, [`SELECT *, 'insert' FROM (${sql})`], inputBytes);
    }
    await addFiles(editing, made, files);
  });
  return { ...partial, definition };
}
