// Turns what went wrong with a file into the message on its receipt.
import { type ErrorCode, SiltError } from '../../base/errors.ts';
import { type Misfit, misfitCode, misfitError, misfitText } from '../../formats/convert/misfit.ts';
import { FaultInFile } from '../../formats/fault.ts';
import type { Source } from '../../formats/source.ts';
import { literal } from '../../base/quote.ts';
import { partsOf, type Remedy, spelledOut, type Wording } from '../../base/wording.ts';
import type { Configuration } from '../../protocol/actions.ts';
import type { Definition } from '../../protocol/features.ts';
import { pasteable } from './remedy.ts';

const FILE_FAULTS: ErrorCode[] = [
  'query_failed',
  'invalid_schema',
  'invalid_name',
  'unsupported',
  'unsupported_feature',
];

/** Whether an error is the file's own doing. Any other is passing, or the table's, and rejects nothing. */
export function isFileFault(error: unknown): error is SiltError {
  return (
    error instanceof SiltError &&
    (error.kind === 'rejected' || error.kind === 'limit' || FILE_FAULTS.includes(error.code))
  );
}

export async function explainMisfit(misfit: Misfit, source: Source, remedy: Wording): Promise<SiltError> {
  if (misfit.row === undefined) return misfitError(misfit, 'In a row', remedy);
  const at = await source.locate(misfit.row);
  return new FaultInFile({ code: misfitCode(misfit), at, problem: misfitText(misfit), remedy });
}

/** Settings that are lists, so that one more item must not take the place of those that the table has. */
const LISTS = /^silt\.ingest\.(nullValues|rename|durationUnit|sentAs)$/;

function withEarlierItems(key: string, added: string, configuration: Configuration): string {
  if (!LISTS.test(key)) return added;
  const nameOf = (item: string): string =>
    key.endsWith('nullValues') ? item : item.slice(0, item.lastIndexOf(':')).toLowerCase();
  const items = added.split(',');
  const names = new Set(items.map(nameOf));
  const earlier = (configuration[key] ?? '').split(',').map((item) => item.trim());
  return [...earlier.filter((item) => item !== '' && !names.has(nameOf(item))), ...items].join(',');
}

/** Names the file, and spells out each remedy as a statement that can be pasted. `current` is the table, if it exists. */
export function withStatements(
  error: SiltError,
  file: string,
  table: string,
  current: Pick<Definition, 'metadata'> | undefined,
): SiltError & { remedies: string[] } {
  const name = table.split('.').map(pasteable).join('.');
  // Another file may have created the table by the time that someone reads this.
  const create = current ? [] : [`CREATE TABLE IF NOT EXISTS ${name}`];
  const configuration = current?.metadata.configuration ?? {};
  const clausesOf = (remedy: Remedy): string[] => {
    if ('clauses' in remedy) return remedy.clauses;
    const value = withEarlierItems(remedy.property, remedy.value, configuration);
    return [`SET TBLPROPERTIES (${literal(remedy.property)} = ${literal(value)})`];
  };
  const statementOf = (remedy: Remedy): string =>
    [...create, ...clausesOf(remedy).map((clause) => `ALTER TABLE ${name} ${clause}`)].join('; ');
  const remedies = partsOf(error.wording).flatMap((part) =>
    typeof part === 'string' ? [] : statementOf(part),
  );
  const message = `${file}: ${spelledOut(error.wording, statementOf)}`;
  const code = error.code === 'query_failed' ? 'bad_file' : error.code;
  return Object.assign(new SiltError(code, message, { cause: error }), { remedies });
}
