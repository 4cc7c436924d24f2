// What a sheet's cells refer to: the list of sheets, the date system, number formats and shared strings.
import { posix } from 'node:path';
import { formatBytes, limitExceeded, type Limits } from '../../base/limits.ts';
import { badFile } from '../source.ts';
import type { Archive, XmlHandlers } from './archive.ts';
import { type CodeFormat, codeFormatOf } from './codes.ts';
import { type DateSystem, type TimeKind, timeKindOf } from './dates.ts';

export interface Sheet {
  name: string;
  part: string;
}

export interface Workbook {
  sheets: Sheet[];
  dateSystem: DateSystem;
  /** Its writer asks for every formula to be worked out on opening, having done none itself. */
  isUncalculated: boolean;
  /** Whether a number is a date, a time or a code, by the index of its cell's style. */
  formats: (TimeKind | CodeFormat | undefined)[];
  strings: string[];
}

interface Relationship {
  id?: string;
  type: string;
  part: string;
}

/** Gathers the runs of a string, less their phonetic guides. */
export class RichText implements XmlHandlers {
  #text = '';
  #isInText = false;
  #isPhonetic = false;

  open(name: string): void {
    if (name === 'rPh') this.#isPhonetic = true;
    this.#isInText = name === 't' && !this.#isPhonetic;
  }

  text(text: string): void {
    if (this.#isInText) this.#text += text;
  }

  close(name: string): void {
    if (name === 'rPh') this.#isPhonetic = false;
    this.#isInText = false;
  }

  take(): string {
    const text = this.#text;
    this.#text = '';
    return unescaped(text);
  }
}

/** What XML cannot hold is written as `_x000D_`. */
export function unescaped(text: string): string {
  return text.replace(/_x([\da-fA-F]{4})_/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}

function isTrue(value: string | undefined): boolean {
  return value === '1' || value === 'true';
}

async function relationshipsOf(archive: Archive, part: string): Promise<Relationship[]> {
  const { dir, base } = posix.parse(part);
  const list = posix.join(dir, '_rels', `${base}.rels`);
  const found: Relationship[] = [];
  if (archive.sizeOf(list) === undefined) return found;
  await archive.read(list, {
    open(name, { Id, Type = '', Target = '' }) {
      if (name === 'Relationship')
        found.push({ id: Id, type: posix.basename(Type), part: posix.resolve('/', dir, Target).slice(1) });
    },
  });
  return found;
}

async function readFormats(archive: Archive, part: string): Promise<Workbook['formats']> {
  const codes = new Map<number, string | undefined>();
  const formats: number[] = [];
  let list = '';
  await archive.read(part, {
    open(name, { numFmtId = '0', formatCode }) {
      if (['numFmts', 'cellStyleXfs', 'cellXfs', 'dxfs'].includes(name)) list = name;
      else if (name === 'numFmt' && list === 'numFmts') codes.set(Number(numFmtId), formatCode);
      else if (name === 'xf' && list === 'cellXfs') formats.push(Number(numFmtId));
    },
  });
  const kinds = new Map(
    [...new Set(formats)].map((id) => [id, timeKindOf(id, codes.get(id)) ?? codeFormatOf(codes.get(id))]),
  );
  return formats.map((id) => kinds.get(id));
}

/** The shared strings are the only part of a workbook that is held in memory. */
async function readStrings(archive: Archive, part: string, limits: Limits): Promise<string[]> {
  const maxBytes = limits.queryMemoryBytes / 4;
  if ((archive.sizeOf(part) ?? 0) > maxBytes)
    throw limitExceeded("The size of the workbook's texts", formatBytes(maxBytes), 'Save the sheet as CSV.');
  const strings: string[] = [];
  const rich = new RichText();
  await archive.read(part, {
    open: (name) => rich.open(name),
    text: (text) => rich.text(text),
    close: (name) => (name === 'si' ? strings.push(rich.take()) : rich.close(name)),
  });
  return strings;
}

export async function readWorkbook(archive: Archive, limits: Limits): Promise<Workbook> {
  const main = (await relationshipsOf(archive, '')).find(({ type }) => type === 'officeDocument')?.part;
  if (!main || !/book[^/]*\.xml$/i.test(main))
    throw badFile(
      'The file is a zip archive, but no .xlsx workbook. Send its files, or save it as .xlsx or CSV.',
    );
  const related = await relationshipsOf(archive, main);
  const byId = new Map(related.map((relationship) => [relationship.id, relationship]));
  const book: Workbook = {
    sheets: [],
    dateSystem: 'excel',
    isUncalculated: false,
    formats: [],
    strings: [],
  };
  await archive.read(main, {
    open(name, attributes) {
      if (name === 'fileVersion' && attributes.appName === 'Calc') book.dateSystem = 'calc';
      if (name === 'workbookPr' && isTrue(attributes.date1904)) book.dateSystem = '1904';
      if (name === 'calcPr') book.isUncalculated = isTrue(attributes.fullCalcOnLoad);
      if (name !== 'sheet') return;
      const target = byId.get(Object.entries(attributes).find(([key]) => key.endsWith(':id'))?.[1]);
      if (target?.type === 'worksheet') book.sheets.push({ name: attributes.name ?? '', part: target.part });
    },
  });
  for (const { type, part } of related) {
    if (archive.sizeOf(part) === undefined) continue;
    if (type === 'styles') book.formats = await readFormats(archive, part);
    if (type === 'sharedStrings') book.strings = await readStrings(archive, part, limits);
  }
  return book;
}
