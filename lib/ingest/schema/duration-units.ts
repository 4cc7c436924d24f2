// A file's durations load as text. A column of numbers takes them as counts, and so only ever in one unit.
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { setting, type SourceColumn } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { childField, childFields, findPath } from '../../protocol/schema/field-paths.ts';
import {
  type DataType,
  findField,
  isNumeric,
  isStruct,
  type StructField,
} from '../../protocol/schema/schema.ts';
import { someSet } from '../../table/rows/editor.ts';
import { DURATION_UNIT } from './field-marks.ts';
import type { Input } from './input.ts';
import type { Match } from './match-columns.ts';
import type { IngestSettings } from '../settings.ts';

/** A file's struct may go to a column that is a map, where any name leads to the values. */
function childOrValue(type: DataType, name: string): StructField | undefined {
  return childField(type, name) ?? (isStruct(type) ? undefined : childFields(type).at(-1));
}

/** The field metadata that records the units in which `field` takes the column's durations. Throws where it has had others. */
export function durationMarks(
  { durations = [] }: SourceColumn,
  field: StructField,
  { durationUnits }: IngestSettings,
): Record<string, string> {
  const marks: Record<string, string> = {};
  for (const { path, unit } of durations) {
    const type = path.length > 0 ? findPath(field.type, path, childOrValue)?.at(-1)?.type : field.type;
    if (!type || !isNumeric(type)) continue;
    const [mark, name] = [DURATION_UNIT, field.name].map((first) => [first, ...path].join('.')) as [
      string,
      string,
    ];
    const earlier =
      durationUnits.get(name.toLowerCase()) ?? (field.metadata[mark] as string | undefined) ?? unit;
    if (earlier !== unit)
      throw new SiltError(
        'type_mismatch',
        `The column ${name} counts durations in ${earlier}, but the file has them in ${unit}. Write them in ${earlier}, or load the file into a table where the column is text.`,
      );
    marks[mark] = unit;
  }
  return marks;
}

export function hasValues(session: Session, base: Snapshot, column: string): Promise<boolean> {
  const isSet = `${identifier(column)} IS NOT NULL`;
  return someSet(session, base, [column], (rows) => session.hasRows(`FROM (${rows}) WHERE ${isSet}`));
}

/**
 * Throws where a plan records a first unit for a column that already has numbers, whose unit only the user knows.
 * They may be in the table, or in an earlier file of the same commit.
 */
export async function assertUnitsKnown(
  session: Session,
  base: Snapshot | undefined,
  { fields, files }: { fields: readonly StructField[]; files: readonly (Match & { input: Input })[] },
  {
    definition: { schema },
    settings: { durationUnits },
  }: { definition: Definition; settings: IngestSettings },
): Promise<void> {
  for (const field of fields) {
    for (const mark of Object.keys(field.metadata).filter((key) => key.startsWith(DURATION_UNIT))) {
      const stored = base && findField(base.schema, field.name);
      const name = field.name + mark.slice(DURATION_UNIT.length);
      if (findField(schema, field.name)?.metadata[mark] || durationUnits.has(name.toLowerCase())) continue;
      const first = files.find(({ columns }) => columns.has(field.name.toLowerCase()));
      const column = first?.columns.get(field.name.toLowerCase());
      const followsNumbers = !first?.input.source.columns[column?.index ?? -1]?.durations?.length;
      if (!followsNumbers && !(stored && (await hasValues(session, base, stored.name)))) continue;
      const unit = field.metadata[mark] as string;
      const stated = [...durationUnits, [name, unit]].map((pair) => pair.join(':')).join(', ');
      throw new SiltError(
        'type_mismatch',
        worded`The file has durations in ${unit} for the column ${name}, which holds numbers whose unit is not recorded. If those are in ${unit} too, say so with ${setting('durationUnit', stated)}.`,
      );
    }
  }
}
