// Converts a table's stored values when a new file has widened a column past what its data files can be read as.
import { hasCode } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { convertTyped } from '../../formats/convert/convert-typed.ts';
import { asMisfit, type Misfit } from '../../formats/convert/misfit.ts';
import { PLAIN_READING } from '../../formats/convert/reading.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import { findField } from '../../protocol/schema/schema.ts';
import { someSet } from '../../table/rows/editor.ts';
import { toSqlType } from '../../values/sql-types.ts';
import { spelledKey } from '../schema/field-marks.ts';
import { onlyAddsFields } from '../schema/widen.ts';

/** For each column that the table's files can no longer be read as, SQL for its widened value. */
export function widenedValues(base: Snapshot, widened: Definition, timeZone: string): Record<string, string> {
  const place = {
    reading: { ...PLAIN_READING, timeZone },
    row: 'NULL',
    keyOf: (path: string[]) => spelledKey(base.schema, path),
  };
  return Object.fromEntries(
    base.schema.fields.flatMap(({ name, type }) => {
      const wider = findField(widened.schema, name)?.type ?? type;
      if (onlyAddsFields(type, wider)) return [];
      return [[name, convertTyped(identifier(name), toSqlType(type), wider, { ...place, path: [name] })]];
    }),
  );
}

/** A stored value that its wider type cannot hold. Only those columns are read, a cacheful at a time. */
export async function storedMisfit(
  session: Session,
  base: Snapshot,
  values: Record<string, string>,
  files?: readonly Add[],
): Promise<Misfit | undefined> {
  try {
    const hash = `max(hash(${Object.values(values).join(', ')}))`;
    await someSet(
      session,
      base,
      Object.keys(values),
      (rows) => session.run(`SELECT ${hash} FROM (${rows})`),
      files,
    );
    return undefined;
  } catch (error) {
    const misfit = asMisfit(error);
    if (misfit) return misfit;
    // The dropped file is not to blame for these.
    throw hasCode(error, 'query_failed', 'not_found') ? damaged(base.name, error.message, error) : error;
  }
}
