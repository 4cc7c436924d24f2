// Sends the same text through the kernel and through the general path, which defines what is right.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { parquetMetadata } from 'hyparquet';
import { SiltError } from '../../lib/base/errors.ts';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { literal } from '../../lib/base/quote.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Engine } from '../../lib/engine/engine.ts';
import type { Session } from '../../lib/engine/session.ts';
import { convertText } from '../../lib/formats/convert/convert-text.ts';
import { SILENT } from '../../lib/formats/convert/misfit.ts';
import { PLAIN_READING } from '../../lib/formats/convert/reading.ts';
import { kernelEncoding } from '../../lib/formats/kernel/column-types.ts';
import { runHere } from '../../lib/formats/kernel/threads.ts';
import { boundText } from '../../lib/formats/parquet/types.ts';
import type { Source } from '../../lib/formats/source.ts';
import { Stager, type StagedInputs } from '../../lib/ingest/convert/stage.ts';
import type { Input } from '../../lib/ingest/schema/input.ts';
import { landingTable, openInput, targetOf } from '../../lib/ingest/target.ts';
import { type PrimitiveType, struct } from '../../lib/protocol/schema/schema.ts';
import { BOUNDS_COVER_NAN } from '../../lib/protocol/statistics.ts';
import type { Table } from '../../lib/table/table.ts';
import type { StagedFile } from '../../lib/table/write/write.ts';
import { sqlOf } from '../../lib/values/sql-types.ts';
import type { Case } from './cases.ts';
import { oddSpelling, PLAIN, QuickRandom } from './spellings.ts';

const ROW_VALUES = 1000;

export async function withEngine<T>(work: (engine: Engine) => Promise<T>) {
  const engine = new Engine({
    runtime: systemRuntime,
    limits: DEFAULT_LIMITS,
    scratchFolder: tmpdir(),
    tablesFolder: undefined,
  });
  try {
    return await work(engine);
  } finally {
    await engine.close();
  }
}

/** Each value that the kernel takes must be what SQL makes of it. Returns how many it took, of the plain and of the odd. */
export async function compareValues(session: Session, type: PrimitiveType, seed: number, rows: number) {
  const random = new QuickRandom(`${type} ${seed}`);
  const columns = Array.from({ length: ROW_VALUES }, () => ({
    ...kernelEncoding(type, PLAIN_READING),
    header: '',
  }));
  const layout = { framing: 'csv', separator: '|', hasHeaderRow: false } as const;
  const [lines, taken] = [[] as string[], { plain: 0, odd: 0 }];
  for (let row = 0; row < rows; row++) {
    const texts = columns.map((_, at) => (at % 2 ? oddSpelling(random, type) : PLAIN[type]!(random)));
    const paths = [await session.newFile(texts.join('|'))];
    const task = { layout, columns, paths, from: { file: 0, offset: 0 }, bytes: 1e5, lineBytes: 1e5 };
    for (const [at, { isRaw, bounds }] of (await runHere(task, () => undefined))!.columns.entries()) {
      if (isRaw || !bounds) continue;
      taken[at % 2 ? 'odd' : 'plain']++;
      lines.push(
        `${texts[at]}|${Object.is(bounds[0], -0) ? '-0.0' : boundText(bounds[0] as bigint, type)}\n`,
      );
    }
  }
  const general = convertText('text', type, { path: ['x'], reading: PLAIN_READING, row: SILENT });
  const differing = await session.rows(`
    FROM (SELECT text, kernel::${sqlOf(type)}::VARCHAR AS kernel, (${general})::VARCHAR AS general
      FROM read_csv(${literal(await session.newFile(lines.join('')))}, delim = '|', header = false, columns = {text: 'VARCHAR', kernel: 'VARCHAR'}))
    WHERE kernel IS DISTINCT FROM general LIMIT 10`);
  assert.deepEqual(differing, []);
  return taken;
}

export function isKernelFile(path: string) {
  return (
    parquetMetadata(new Uint8Array(readFileSync(path)).buffer).created_by?.startsWith('siltlake') === true
  );
}

function withText(source: Source, change: (text: Source['text']) => Source['text']): Source {
  const repair = source.repair && (async () => withText(await source.repair!(), change));
  return { ...source, text: change(source.text), repair };
}

const partitionOf = ({ partitionValues }: StagedFile) => JSON.stringify(partitionValues);

/** For each load, all that it must have in common with any other of the same file. */
async function outcomesOf(session: Session, loads: StagedInputs[]) {
  const paths = loads.flatMap(({ written }) => written?.files.map(({ localPath }) => localPath) ?? []);
  const rows = new Map<string, string[]>(paths.map((path) => [path, []]));
  for (const row of paths.length > 0
    ? await session.rows<{ filename: string; row: string }>(
        `SELECT filename, typeof(stored) || stored::VARCHAR AS row FROM (SELECT filename, struct_pack(*COLUMNS(* EXCLUDE filename)) AS stored
      FROM read_parquet(${literal(paths)}, filename = true, hive_partitioning = false))`,
      )
    : [])
    rows.get(row.filename)!.push(row.row);
  return loads.map(({ written, rejected }) => {
    const files =
      written?.files.toSorted((a, b) => Buffer.from(partitionOf(a)).compare(Buffer.from(partitionOf(b)))) ??
      [];
    const isOneFileEach = new Set(files.map(partitionOf)).size === files.length;
    return {
      errors: [...rejected.values()].map(({ code, message }) => `${code}: ${message}`),
      schema: written?.definition.metadata.schemaString,
      loaded: [...(written?.loaded.values() ?? [])],
      rows: files.flatMap((file) => rows.get(file.localPath)!.map((row) => partitionOf(file) + row)),
      statistics: isOneFileEach
        ? files.map(({ stats, tags }) => [exactly(stats!), tags?.[BOUNDS_COVER_NAN]])
        : undefined,
    };
  });
}

/** Keeps each digit of a long number, and drops the differences between spellings of a double. */
function exactly(stats: string) {
  return stats.replace(/"(?:\\.|[^"\\])*"|-?\d[\d.e+-]*/g, (token) => {
    if (token.startsWith('"') || /^-?\d{16,19}$/.test(token)) return token;
    return /\.\d{6}$/.test(token) && token.length > 16 ? token : String(Number(token));
  });
}

/** Returns how many chunkings were compared, the rows in all of them, and how many the kernel wrote data files for. */
export async function compareCase(
  session: Session,
  { name, content, fields, partitionColumns, configuration }: Case,
  cutsEverywhere = true,
) {
  const runtime = { ...systemRuntime, now: () => 0 };
  const table = { name: 'main.t', runtime, limits: session.limits } as Table;
  const bare = landingTable(configuration);
  const spec = { ...bare, schema: struct([...fields, ...bare.schema.fields]), partitionColumns };
  const target = targetOf(table, undefined, spec);
  const file = { name, path: await session.newFile(content), folderColumns: [], defersCheck: true };
  const opened = await openInput(session, table, target, file).catch((error) =>
    assert(error instanceof SiltError, error),
  );
  if (!opened) return { chunkings: 0, rows: 0, byKernel: 0 };

  const stage = (input: Input, firstLook: 'sample' | 'all') => {
    const random = new QuickRandom('names');
    const options = { ...target, kept: undefined, ingestedAtMs: 1e12, firstLook };
    return new Stager(session, { ...options, runtime: { ...runtime, uuid: () => random.uuid() } }).stage([
      input,
    ]);
  };
  const chunked = (input: Input, chunkBytes?: number) => ({
    ...input,
    source: withText(input.source, (text) => text && { ...text, chunkBytes }),
  });
  const general = await stage({ ...opened, source: withText(opened.source, () => undefined) }, 'all');
  const whole = chunked(opened);
  const loads = [await stage(whole, 'sample')];
  const isByKernel = ({ written }: StagedInputs) =>
    !!written?.files.some(({ localPath }) => isKernelFile(localPath));
  // A load that needs no query is quick enough to cut at every byte. An array may be cut wrongly, and then needs one.
  const isQuick = isByKernel(loads[0]!) && opened.source.text?.framing !== 'array' && content.length < 400;
  const sizes =
    isQuick && cutsEverywhere
      ? Array.from(content, (_, at) => at + 1)
      : [content.length < 5000 ? 1 + (content.length >> 2) : content.length >> 4];
  // A small file has been looked at whole by now, which need not be done again.
  for (const size of sizes)
    loads.push(await stage(chunked(whole.depth === 'all' ? whole : opened, size), 'sample'));

  const [expected, ...outcomes] = await outcomesOf(session, [general, ...loads]);
  for (const [index, outcome] of outcomes.entries()) {
    const where = `In chunks of ${sizes[index - 1] ?? 'any size'}: ${JSON.stringify(content.toString('utf8', 0, 2000))}`;
    assert.deepEqual(
      { ...outcome, statistics: outcome.statistics ?? expected!.statistics, where },
      { ...expected, where },
    );
  }
  return {
    chunkings: loads.length,
    rows: loads.length * expected!.rows.length,
    byKernel: loads.filter(isByKernel).length,
  };
}
