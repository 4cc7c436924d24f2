// Has the kernel parse one chunk of text into its columns. It blocks, and so mostly runs in a worker thread.
import { bytesIn, type Kernel } from './instance.ts';
import { loadRanges, loadText, type TextStretch } from './load-text.ts';
import { type ChunkTask, type EncodedChunk, KERNEL_KINDS, type KernelColumn, type OnCut } from './task.ts';

const [LF, OPEN_OBJECT] = [10, 123];
/** Records that lack most keys could need far more memory than their text. */
const MOST_CELLS = 2 ** 26;

function defineColumns(kernel: Kernel, columns: readonly KernelColumn[]): void {
  // The loop also visits what it appends, so the parts of parts follow.
  const all = [...columns];
  for (const { parts = [] } of all) all.push(...parts);
  kernel.reserveColumns(columns.length, all.length - columns.length);
  let firstPart = columns.length;
  for (const [index, { header, kind, width, scale = 0, limit = 0n, parts = [] }] of all.entries()) {
    const length = Buffer.byteLength(header);
    const name = kernel.defineColumn(index, KERNEL_KINDS.indexOf(kind), width, scale, limit, length);
    bytesIn(kernel, name, name + length).write(header);
    kernel.defineParts(index, firstPart, parts.length);
    firstPart += parts.length;
  }
}

function readRows(
  kernel: Kernel,
  { layout, lineBytes }: ChunkTask,
  stretches: readonly TextStretch[],
  mostRows: number,
): EncodedChunk['files'] | undefined {
  kernel.clearCells(mostRows);
  // Whether a line's end counts towards the limit is left to DuckDB.
  kernel.startRows(mostRows, lineBytes - 2);
  const isCsv = layout.framing === 'csv';
  const separator = isCsv ? layout.separator.charCodeAt(0) : 0;
  const files: EncodedChunk['files'] = [];
  for (const { file, start, end, isFileStart } of stretches) {
    const before = kernel.rowCount();
    let at = isCsv && isFileStart && layout.hasHeaderRow ? kernel.skipHeader(start, end, separator) : start;
    while (at > 0 && at < end)
      at = isCsv ? kernel.readCsv(at, end, separator) : kernel.readJson(at, end, layout.framing === 'array');
    if (at !== end) return undefined;
    if (kernel.rowCount() > before) files.push({ file, rows: kernel.rowCount() - before });
  }
  return files;
}

/** Undefined where the text's structure is not plain. A value that is not plain only makes its column raw. */
export function readChunk(
  kernel: Kernel,
  task: ChunkTask,
  onCut: OnCut,
): (Pick<EncodedChunk, 'rows' | 'files'> & { textBytes: number }) | undefined {
  const { columns, layout, paths, ranges } = task;
  kernel.reset();
  defineColumns(kernel, columns);
  const { stretches = [], next } =
    (ranges ? loadRanges(kernel, paths[0] ?? '', ranges) : loadText(kernel, task)) ?? {};
  onCut(next);
  const [start, end] = [stretches[0]?.start, stretches.at(-1)?.end];
  if (start === undefined || end === undefined || !kernel.isUtf8(start, end)) return undefined;

  const marks = kernel.countByte(start, end, layout.framing === 'array' ? OPEN_OBJECT : LF);
  const mostRows =
    layout.framing === 'csv' ? Math.min(marks, Math.ceil((end - start) / columns.length)) : marks;
  if (mostRows * columns.length > MOST_CELLS) return undefined;
  kernel.reserveCells(mostRows, end - start);
  let files = readRows(kernel, task, stretches, mostRows);
  // A column that became raw on the way holds values of both kinds.
  if (files && columns.some(({ kind }, index) => KERNEL_KINDS[kernel.kindOf(index)] !== kind))
    files = readRows(kernel, task, stretches, mostRows);
  return files && { rows: kernel.rowCount(), files, textBytes: end - start };
}
