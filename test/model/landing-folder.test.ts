// Writers pause anywhere, set a file's size first, append, move and compress, while the lake loads what it finds,
// rows are changed, files are unloaded, and the lake is restarted or copied. The table must end as if each file
// had been loaded once, whole.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { STILL_MS } from '../../lib/ingest/landing/unfinished.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';

const SEED = Number(process.env.SILT_SEED ?? 14);
const RUNS = Number(process.env.SILT_RUNS ?? 5);

interface Row {
  id: number;
  v: number;
  zip: string;
}

/** Every value, cut short, is a sound value of another row or type. */
const rowOf = (id: number): Row => ({ id, v: 10 * id + 1, zip: `${id % 100}AB` });

const FORMATS = {
  csv: { header: 'id,v,zip\n', line: (row: Row) => `${row.id},${row.v},${row.zip}\n` },
  jsonl: { header: '', line: (row: Row) => `${JSON.stringify(row)}\n` },
};
type Format = keyof typeof FORMATS;

/** One file and the program that writes it. `text` is what it has written or is about to. */
interface Writer {
  name: string;
  text: string;
  written: number;
  /** Each row, with the offset at which its line ends. */
  rows: { row: Row; end: number }[];
  isCompressed: boolean;
}

class LandingFolder {
  readonly expected = new Map<number, Row>();
  readonly #writers: Writer[] = [];
  readonly #format: Format;
  #aheadMs = 0;
  #serial = 100;
  #t = this.#open(temporaryFolder());

  constructor(format: Format) {
    this.#format = format;
  }

  get t() {
    return this.#t;
  }

  async begin(pick: number, setsSize = false) {
    const writer: Writer = {
      name: `t/${++this.#serial}.${this.#format}`,
      text: FORMATS[this.#format].header,
      written: 0,
      rows: [],
      isCompressed: false,
    };
    this.#addRows(writer, 2);
    this.#writers.push(writer);
    fs.mkdirSync(dirname(this.#path(writer.name)), { recursive: true });
    fs.writeFileSync(this.#path(writer.name), Buffer.alloc(setsSize ? writer.text.length : 0));
    this.#write(writer, 1 + (pick % writer.text.length));
  }

  async write(pick: number) {
    const writer = this.#choose(pick, ({ isCompressed }) => !isCompressed);
    if (!writer) return;
    if (writer.written === writer.text.length) this.#addRows(writer, 1 + (pick % 2));
    this.#write(writer, 1 + (pick % (writer.text.length - writer.written)));
  }

  /** The writer keeps the file open, as a logger does whose file is rotated. */
  async move(pick: number) {
    const writer = this.#choose(pick, () => true);
    if (!writer) return;
    const name = `t/done${++this.#serial}/${writer.name.split('/').at(-1)}`;
    fs.mkdirSync(dirname(this.#path(name)));
    fs.renameSync(this.#path(writer.name), this.#path(name));
    writer.name = name;
  }

  /** Like gzip, it writes the archive, gives it the file's time, and only then deletes the file. */
  async compress(pick: number) {
    const writer = this.#choose(pick, ({ isCompressed }) => !isCompressed);
    if (!writer) return;
    this.#write(writer, Infinity);
    const path = this.#path(writer.name);
    const { atimeMs, mtimeMs } = fs.statSync(path);
    fs.writeFileSync(`${path}.gz`, gzipSync(writer.text));
    fs.utimesSync(`${path}.gz`, atimeMs / 1000, mtimeMs / 1000);
    if (pick % 2) await this.sweep();
    fs.rmSync(path);
    Object.assign(writer, { name: `${writer.name}.gz`, isCompressed: true });
    await this.sweep();
  }

  /** A sweep that comes when every writer has been still for too long to be waited for. */
  async sweepLate() {
    this.#aheadMs = STILL_MS + 1000;
    await this.sweep();
    this.#aheadMs = 0;
  }

  async sweep() {
    expect((await this.#t.lake.files.sweep()).failures).toEqual([]);
  }

  async changeRow(pick: number, action: 'update' | 'delete') {
    const whole = this.#writers.flatMap(({ rows, written }) => rows.filter(({ end }) => end <= written));
    const loaded = await this.rows();
    const rows = whole.flatMap(({ row }) => loaded.filter(({ id, zip }) => id === row.id && zip === row.zip));
    const row = rows[pick % rows.length];
    if (!row) return;
    const where = `WHERE id = ${row.id}`;
    await this.#t.lake.sql(
      action === 'delete' ? `DELETE FROM t ${where}` : `UPDATE t SET v = -${pick} ${where}`,
    );
    if (action === 'delete') this.expected.delete(row.id);
    else this.expected.set(row.id, { ...row, v: 0 - pick });
  }

  async unload(pick: number) {
    const writer = this.#choose(pick, ({ rows }) => rows.some(({ row }) => this.expected.has(row.id)));
    if (!writer) return;
    this.#write(writer, Infinity);
    await this.sweepLate();
    await this.#t.lake.files.unload('t', writer.name);
    for (const { row } of writer.rows) this.expected.delete(row.id);
  }

  async restart(isCopied = false) {
    await this.#t.lake.close();
    const folder = isCopied ? temporaryFolder() : this.#t.folder;
    if (isCopied) fs.cpSync(this.#t.folder, folder, { recursive: true });
    this.#t = this.#open(folder);
  }

  async finish() {
    for (const writer of this.#writers) this.#write(writer, Infinity);
    await this.sweepLate();
  }

  async rows(): Promise<Row[]> {
    if ((await this.#t.lake.tables()).rows.length === 0) return [];
    // A table that was made for its key has no columns of its own until a file loads.
    if (Object.keys(await this.#t.types()).length === 0) return [];
    return (await this.#t.data()).toSorted((a, b) => a.id - b.id);
  }

  #open(folder: string) {
    const now = () => Date.now() + this.#aheadMs;
    const sleep = (durationMs: number) => systemRuntime.sleep(Math.min(durationMs, 5));
    return testLake({ folder, runtime: { ...systemRuntime, now, sleep } });
  }

  #path(name: string) {
    return join(this.#t.folder, 'landing', name);
  }

  #choose(pick: number, isFit: (writer: Writer) => boolean) {
    const fit = this.#writers.filter(isFit);
    return fit[pick % fit.length];
  }

  #addRows(writer: Writer, count: number) {
    for (let left = count; left > 0; left--) {
      const row = rowOf(++this.#serial);
      writer.text += FORMATS[this.#format].line(row);
      writer.rows.push({ row, end: writer.text.length });
      this.expected.set(row.id, row);
    }
  }

  #write(writer: Writer, bytes: number) {
    const part = writer.text.slice(writer.written, writer.written + bytes);
    if (part === '') return;
    const file = fs.openSync(this.#path(writer.name), 'r+');
    fs.writeSync(file, part, writer.written);
    fs.closeSync(file);
    writer.written += part.length;
  }
}

const STEPS = {
  begin: { weight: 2, run: (folder: LandingFolder, pick: number) => folder.begin(pick) },
  preallocate: { weight: 1, run: (folder: LandingFolder, pick: number) => folder.begin(pick, true) },
  write: { weight: 7, run: (folder: LandingFolder, pick: number) => folder.write(pick) },
  move: { weight: 2, run: (folder: LandingFolder, pick: number) => folder.move(pick) },
  compress: { weight: 1, run: (folder: LandingFolder, pick: number) => folder.compress(pick) },
  update: { weight: 1, run: (folder: LandingFolder, pick: number) => folder.changeRow(pick, 'update') },
  delete: { weight: 1, run: (folder: LandingFolder, pick: number) => folder.changeRow(pick, 'delete') },
  unload: { weight: 1, run: (folder: LandingFolder, pick: number) => folder.unload(pick) },
  restart: { weight: 1, run: (folder: LandingFolder) => folder.restart() },
  copy: { weight: 1, run: (folder: LandingFolder) => folder.restart(true) },
};

const step = fc.record({
  name: fc.oneof(
    ...Object.entries(STEPS).map(([name, { weight }]) => ({
      arbitrary: fc.constant(name as keyof typeof STEPS),
      weight,
    })),
  ),
  pick: fc.noBias(fc.nat(999)),
  sweep: fc.constantFrom('none', 'prompt', 'late', 'late'),
});
const history = fc.record({
  format: fc.constantFrom<Format>('csv', 'csv', 'jsonl'),
  first: fc.noBias(fc.nat(999)),
  steps: fc.array(step, { maxLength: 14, size: 'max' }),
});

const TABLES: Record<string, (folder: LandingFolder) => Promise<unknown>> = {
  'a table that its first file makes': async () => undefined,
  'a table that has had another file': async ({ t, expected }) => {
    expected.set(1, rowOf(1));
    await t.load('t/first.csv', FORMATS.csv.header + FORMATS.csv.line(rowOf(1)));
  },
  'a table with a key': ({ t }) => t.set('key', 'id'),
};

test.each(Object.entries(TABLES))('%s', async (_, setUp) => {
  const property = fc.asyncProperty(history, async ({ format, first, steps }) => {
    const folder = new LandingFolder(format);
    await setUp(folder);
    for (const { name, pick, sweep } of [{ name: 'begin' as const, pick: first, sweep: 'late' }, ...steps]) {
      await STEPS[name].run(folder, pick);
      if (sweep !== 'none') await (sweep === 'late' ? folder.sweepLate() : folder.sweep());
    }
    await folder.finish();
    expect(await folder.rows()).toEqual([...folder.expected.values()].toSorted((a, b) => a.id - b.id));
    expect(await folder.t.types()).toEqual({ id: 'long', v: 'long', zip: 'string' });
    const { rows: receipts } = await folder.t.lake.files.loads();
    expect(receipts.filter(({ status }) => status === 'pending' || status === 'rejected')).toEqual([]);
    await folder.t.lake.close();
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: !process.env.SILT_SHRINK });
});
