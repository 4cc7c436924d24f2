import { DownloadIcon } from '@primer/octicons-react';
import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { readPages } from '../../client/pages.ts';
import { type Result, type Versions } from '../api/result.ts';
import { runQuery, sendQuery } from '../api/sql.ts';
import { Failure } from '../parts/states.tsx';
import { counted } from '../words.ts';
import { csvOf } from './csv.ts';

/** Excel's limit, less the heading. */
const SHEET_ROWS = 1_048_575;
/** A workbook is built in memory. */
const SHEET_CELLS = 3_000_000;

const FORMATS = {
  xlsx: { label: 'Excel', hint: 'For spreadsheets: text stays text', make: workbook },
  csv: { label: 'CSV', hint: "Text that a spreadsheet would run as a formula gets a ' in front", make: csv },
  parquet: { label: 'Parquet', hint: 'For programs, with every value and type kept', make: parquet },
};
type Format = keyof typeof FORMATS;

/** For what the page does not hold, the query runs again at the versions that it read. */
function versionsOf({ versions }: Result): Versions {
  if (versions) return versions;
  throw new Error('Only the first rows of this result were kept. To download all, run its query by itself.');
}

async function csv(shown: Result, sql: string): Promise<Blob> {
  return csvOf(shown.isCut ? readPages(await sendQuery(sql, { versions: versionsOf(shown) })) : [shown]);
}

async function parquet(shown: Result, sql: string): Promise<Blob> {
  const accept = 'application/vnd.apache.parquet';
  return (await sendQuery(sql, { accept, versions: versionsOf(shown) })).blob();
}

async function workbook(shown: Result, sql: string): Promise<Blob> {
  const most = Math.min(SHEET_ROWS, Math.floor(SHEET_CELLS / shown.columns.length));
  const result = shown.isCut ? await runQuery(sql, most, { versions: versionsOf(shown) }) : shown;
  if (result.isCut || result.lines.length > most)
    throw new Error(
      `This is too much for a workbook, which takes up to ${counted(most, 'row')} of these columns. Select less, or download Parquet or CSV.`,
    );
  const worker = new Worker('/assets/workbook.js', { type: 'module' });
  return new Promise<Blob>((resolve, reject) => {
    worker.addEventListener('message', ({ data }: MessageEvent<Blob | Error>) =>
      data instanceof Blob ? resolve(data) : reject(data),
    );
    worker.addEventListener('error', () =>
      reject(new Error('The workbook could not be made. Download Parquet or CSV.')),
    );
    worker.postMessage(result);
  }).finally(() => worker.terminate());
}

export function Downloads({ result, sql }: { result: Result; sql: string }): ReactNode {
  const download = useMutation({
    async mutationFn(format: Format) {
      const blob = await FORMATS[format].make(result, sql);
      const link = Object.assign(document.createElement('a'), {
        href: URL.createObjectURL(blob),
        download: `result.${format}`,
      });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    },
  });
  const formats: Format[] = result.versions ? ['xlsx', 'csv', 'parquet'] : ['xlsx', 'csv'];
  return (
    <>
      <div className="row end" role="group" aria-label="Download">
        {formats.map((format) => (
          <button
            key={format}
            className={format === 'xlsx' ? undefined : 'quiet'}
            title={FORMATS[format].hint}
            disabled={download.isPending}
            onClick={() => download.mutate(format)}
          >
            {download.isPending && download.variables === format ? (
              <span className="spinner" />
            ) : (
              format === 'xlsx' && <DownloadIcon />
            )}
            {FORMATS[format].label}
          </button>
        ))}
      </div>
      <Failure error={download.error} />
    </>
  );
}
