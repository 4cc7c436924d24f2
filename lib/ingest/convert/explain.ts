// Turns what went wrong with a file into the message on its receipt.
import { type ErrorCode, SiltError } from '../../base/errors.ts';
import { type Misfit, misfitCode, misfitError, misfitText } from '../../formats/convert/misfit.ts';
import { FaultInFile } from '../../formats/fault.ts';
import { setting, type Source } from '../../formats/source.ts';
import { looksLikeLocalDate } from '../../formats/convert/text-dates.ts';
import { identifier } from '../../base/quote.ts';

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

function remedyFor({ problem, type = '', value }: Misfit, source: Source): string {
  const text = value.trim().replace(/^"(.*)"$/s, '$1');
  if (problem === 'unknownField')
    return `Let the table take new fields with ${setting('newColumns', 'add')}.`;
  if (problem === 'inexact') return 'Export the column as integers, and send the file again.';
  if (problem !== 'type') return 'Mend the row and send the file again.';
  if (/^(date|timestamp)/.test(type) && looksLikeLocalDate(text)) {
    return `Its day, month or century is in doubt. Say how this feed writes dates with ${setting('dateFormat', 'DMY')}, or 'MDY' for month first.`;
  }
  if (
    source.format === 'csv' &&
    /^-?\d[\d ']*[.,][\d.,]*\d$/.test(text) &&
    (text.includes(',') || !source.isCommaSeparated)
  ) {
    return `If its decimal mark could be read in two ways, state it with ${setting('decimalMark', ',')}, or '.'.`;
  }
  const isWord = source.format !== 'typed' && /^[^\d,]{1,20}$/.test(text);
  return isWord
    ? `Mend the value, or if it means "no value" say so with ${setting('nullValues', text)}.`
    : 'No value is changed to make it fit. Mend it, or first CREATE the table with a column that holds it; a STRING holds anything.';
}

export async function explainMisfit(misfit: Misfit, source: Source): Promise<SiltError> {
  const remedy = remedyFor(misfit, source);
  if (misfit.row === undefined) return misfitError(misfit, 'In a row', remedy);
  const at = await source.locate(misfit.row);
  return new FaultInFile({ code: misfitCode(misfit), at, problem: misfitText(misfit), remedy });
}

/** Names the file, and spells out each setting in the message as a statement that can be pasted. */
export function withStatements(error: SiltError, file: string, table: string, exists: boolean): SiltError {
  const name = table
    .split('.')
    .map((part) => (/^[a-z_]\w*$/.test(part) ? part : identifier(part)))
    .join('.');
  // Another file may have created the table by the time that someone reads this.
  const statement = `${exists ? '' : `CREATE TABLE IF NOT EXISTS ${name}; `}ALTER TABLE ${name} SET TBLPROPERTIES`;
  const message = error.message.replace(
    /'silt\.ingest\.\w+' = '(?:[^']|'')*'/g,
    (property) => `${statement} (${property})`,
  );
  return new SiltError(error.code === 'query_failed' ? 'bad_file' : error.code, `${file}: ${message}`, {
    cause: error,
  });
}
