// A value far into a file may call for another type than the sample did. The kernel has shown most values to be plain,
// so only the columns and chunks that it left raw need a look.
import { present } from '../../base/collections.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { Kind, merge, NumberTrait, observed, type Observed } from '../../formats/observe/observed.ts';
import { readAs } from '../../formats/source.ts';
import type { StructField } from '../../protocol/schema/schema.ts';
import { isOnly, NUMERIC } from '../schema/infer.ts';
import type { Input } from '../schema/input.ts';
import { observe } from '../schema/observe.ts';
import type { IngestSettings } from '../settings.ts';
import type { PlannedColumn } from './text-plan.ts';
import type { TextSegment } from './text-segments.ts';

/** Whether a longer whole number fits a double, only a look at each can tell. */
const SURE_DIGITS = 15;

export interface LateValues {
  input: Input;
  columns: readonly PlannedColumn[];
  segments: readonly TextSegment[];
}

/** The raw values, as the file's `Source.read` would give them. All others are null. */
function rawRows({ input, columns, segments }: LateValues): string {
  const queries = segments.flatMap(({ file, raw }) => {
    if (!raw) return [];
    const cells = columns.map(({ index }, at) => `${raw[at] ? `c${index}` : 'NULL::VARCHAR'} AS c${index}`);
    const members = columns.flatMap(({ header, index }, at) =>
      raw[at] ? [`${literal(`${JSON.stringify(header)}:`)} || c${index}`] : [],
    );
    const record = `'{' || concat_ws(',', ${[...members, 'NULL'].join(', ')}) || '}' AS json`;
    return `SELECT file, ${input.source.format === 'json' ? record : cells.join(', ')}
      FROM read_parquet(${fileListLiteral([file.path])}, hive_partitioning = false)`;
  });
  return queries.join(' UNION ALL ');
}

/** All that plain whole numbers can show, which their bounds tell. */
function plainIntegers(segments: readonly TextSegment[], at: number): Observed {
  const bounds = segments.flatMap(({ file, raw }) => {
    const { min, max } = raw?.[at] ? {} : file.boundsOf(file.columns.findIndex(({ from }) => from === at));
    return [min ?? [], max ?? []].flat();
  });
  const integerDigits = Math.max(0, ...bounds.map((bound) => bound.replace(/^[-0]/, '').length));
  return observed(bounds.length > 0 ? Kind.number | Kind.bareNumber : 0, {
    traits: 0,
    integerDigits,
    scale: 0,
  });
}

/** Undefined where the column's type may turn on plain values that have not been looked at. */
function seenInAll(
  { columns, segments }: LateValues,
  at: number,
  sample: Observed,
  late: Observed,
): Observed | undefined {
  const { kind, parts } = present(columns[at]);
  if (segments.every(({ raw }) => raw?.[at])) return late;
  if (parts) return undefined;
  const plain = kind === 'integer' ? plainIntegers(segments, at) : observed();
  const seen = [sample, plain, late].reduce(merge);
  if (!isOnly(seen, NUMERIC)) return seen;
  const hasOtherDigits =
    seen.numbers['.'].traits & (NumberTrait.pastDouble | NumberTrait.unreadable) ||
    seen.kinds & Kind.comma ||
    seen.currencies;
  const isOpen =
    kind === 'decimal' ||
    (kind === 'double' && hasOtherDigits) ||
    plain.numbers['.'].integerDigits > SURE_DIGITS;
  return isOpen ? undefined : seen;
}

/** Adds to what the input's columns have shown. False where the whole file must be looked at after all. */
export async function observeLateValues(
  session: Session,
  late: LateValues,
  known: StructField[],
  settings: IngestSettings,
): Promise<boolean> {
  const { input, columns, segments } = late;
  const wanted = [...columns.keys()].filter((at) => segments.some(({ raw }) => raw?.[at]));
  if (wanted.length === 0) return false;
  const source = readAs(input.source, () => rawRows(late));
  const rest: Input = { file: input.file, source, folderColumns: [], columns: [] };
  await observe(session, [rest], 'all', known, settings);
  for (const at of wanted) {
    const { index, header } = present(columns[at]);
    const isIt = (other: Input['columns'][number]): boolean =>
      other.origin === 'key' ? other.header === header : other.origin === 'cell' && other.index === index;
    const column = present(input.columns.find(isIt));
    const seen = seenInAll(late, at, column.observed, rest.columns.find(isIt)?.observed ?? observed());
    if (!seen) return false;
    column.observed = seen;
  }
  return true;
}
