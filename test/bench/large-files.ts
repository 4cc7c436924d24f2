// Loads of one large file, each in a whole fresh process, beside delta-rs, polars and chdb.
import { deepStrictEqual } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { basename, join } from 'node:path';
import { launch, outputOf, SILT } from '../support/cli.ts';
import { pythonWith } from '../support/python.ts';
import {
  checkedInTurn,
  type Figures,
  inTurn,
  ourTask,
  peerTask,
  type Row,
  type Side,
  tableIn,
  tablesTask,
  timeRatio,
  warmProcess,
  wholeProcess,
} from './harness.ts';
import { type Format, ordersCsv, ordersIn, reviewsCsv } from './inputs.ts';
import { scaled } from './options.ts';
import { installS3Server, type S3Server, withS3Server } from '../support/s3-server.ts';

const FIRST_ROWS = 100;

export interface Input {
  /** The table is made from this file, before the clock starts. */
  first: string;
  large: string;
  rows: number;
}

interface Load {
  isNew?: boolean;
  /** delta-rs reads the file in batches, since it would not fit in memory. */
  streams?: boolean;
  partitionBy?: string;
  /** The lake is there, and not in a folder. */
  server?: S3Server;
}

export const orders = async (format: Format = 'csv', rows = scaled(5e6)): Promise<Input> => ({
  first: await ordersCsv(0, FIRST_ROWS),
  large: await ordersIn(format, FIRST_ROWS, rows),
  rows,
});

export const reviews = async (rows = scaled(1.5e6)): Promise<Input> => ({
  first: await reviewsCsv(0, FIRST_ROWS),
  large: await reviewsCsv(FIRST_ROWS, rows),
  rows,
});

const otherPeers = () => pythonWith(join(import.meta.dirname, 'load-requirements.txt'));
export const silt = (lake: string, ...args: string[]) => [process.execPath, SILT, '--lake', lake, ...args];
export const run = ([program, ...args]: string[]) => outputOf(launch(program!, args));

function load({ first, large, rows }: Input, repeats: number, options: Load = {}) {
  const { isNew = false, streams = false, partitionBy, server } = options;
  const lakeOf = (folder: string) => (server ? `${server.url}/${basename(folder)}` : folder);
  const placed = (command: string[]) => server?.command(command) ?? command;
  const side =
    (setUp: (lake: string) => string[][], ingest: (lake: string) => string[]): Side =>
    async (folder) => {
      for (const command of isNew ? [] : setUp(lakeOf(folder))) await run(placed(command));
      // Or one side would wait for what another, which never syncs, left unwritten.
      execFileSync('sync');
      return wholeProcess(placed(ingest(lakeOf(folder))));
    };
  const ourTable = (lake: string) => [
    ...(partitionBy ? [silt(lake, 'sql', `CREATE TABLE t PARTITIONED BY (${partitionBy} DATE)`)] : []),
    silt(lake, 'ingest', 't', first),
  ];
  const theirTable = (lake: string) => [
    peerTask('ingest', { table: tableIn(lake), file: first, partitionBy }),
  ];
  const other = (peer: string) =>
    side(theirTable, (lake) => [
      otherPeers(),
      join(import.meta.dirname, 'load-peers.py'),
      peer,
      JSON.stringify({ table: tableIn(lake), file: large, isNew }),
    ]);
  const sides: Record<string, Side> = {
    siltlake: side(ourTable, (lake) => silt(lake, 'ingest', 't', large)),
    'delta-rs': side(theirTable, (lake) =>
      peerTask('ingest', { table: tableIn(lake), file: large, streams }),
    ),
    polars: other('polars'),
    ...(!server && { chdb: other('chdb') }),
  };
  const digestOf = async (folder: string) =>
    JSON.parse(
      await run(placed(tablesTask('digest', { table: tableIn(lakeOf(folder)), firstId: FIRST_ROWS }))),
    );
  return inTurn(sides, { repeats, rows, digestOf });
}

function targetsOf(sides: Record<string, Figures>, atMost: number, mostMegabytes?: number) {
  const memory = { what: 'peak memory in MB', value: sides.siltlake!.peakBytes! / 1e6 };
  return [
    timeRatio('time to delta-rs', sides.siltlake!, sides['delta-rs']!, atMost),
    ...(mostMegabytes ? [{ ...memory, atMost: mostMegabytes }] : []),
  ];
}

function loadRow(
  name: string,
  work: string,
  input: () => Promise<Input>,
  { atMost, mostMegabytes, ...options }: Load & { atMost: number; mostMegabytes?: number },
): Row {
  return {
    name,
    work,
    // The first import compiles a package, which no timed process should have to do.
    prepare: () =>
      Promise.all([input(), run([otherPeers(), '-c', 'import chdb.session, deltalake, polars'])]),
    async run(repeats) {
      const sides = await load(await input(), options.streams ? 1 : repeats, options);
      return { sides, targets: targetsOf(sides, atMost, mostMegabytes) };
    },
  };
}

const PLAIN_CSV = { atMost: 0.6, mostMegabytes: 400 };

export const LARGE_FILES: Row[] = [
  loadRow('csv-5m', 'a CSV of 5M rows and 8 columns into a table, whole process', orders, PLAIN_CSV),
  loadRow('csv-5m-new', 'the same into a new table', orders, { ...PLAIN_CSV, isNew: true }),
  loadRow('csv-50m', '50M rows, with delta-rs streaming', () => orders('csv', scaled(50e6)), {
    ...PLAIN_CSV,
    streams: true,
  }),
  loadRow('csv-gzip', 'the 5M rows, gzipped', () => orders('csv.gz'), { atMost: 0.75 }),
  loadRow('csv-text', '1.5M rows of prose, with nulls, quotes and line ends in cells', reviews, {
    atMost: 0.75,
  }),
  loadRow('csv-partitioned', 'the 5M rows into a table of 365 partitions', orders, {
    atMost: 0.75,
    partitionBy: 'day',
  }),
  loadRow('jsonl-5m', 'the 5M rows as JSON Lines', () => orders('jsonl'), { atMost: 0.5 }),
  loadRow('parquet-5m', 'the 5M rows as Parquet', () => orders('parquet'), { atMost: 1 }),
  {
    name: 's3-load',
    work: 'the CSV of 5M rows into a table on an S3 server, whole process',
    prepare: () => orders().then(installS3Server),
    async run(repeats) {
      const input = await orders();
      const sides = await withS3Server((server) => load(input, repeats, { server }));
      return { sides, targets: targetsOf(sides, 1) };
    },
  },
  {
    name: 's3-query',
    work: 'a query on 3 of the 8 columns of those rows, with nothing cached',
    prepare: () => orders().then(installS3Server),
    async run(repeats) {
      const { first, large } = await orders();
      const sql =
        'SELECT sku, sum(quantity) AS n FROM t WHERE paid GROUP BY sku ORDER BY n DESC, sku LIMIT 10';
      const sides = await withS3Server(async (server) => {
        const [folder, warmUp] = [`${server.url}/large`, `${server.url}/small`];
        await run(server.command(silt(folder, 'ingest', 't', large)));
        await run(server.command(silt(warmUp, 'ingest', 't', first)));
        const theirs = peerTask('query', { table: tableIn(folder), warmUp: tableIn(warmUp), sql });
        let agreed: unknown;
        return checkedInTurn(
          {
            siltlake: () => warmProcess(server.command(ourTask('query', { folder, warmUp, sql }))),
            'delta-rs': () => warmProcess(server.command(theirs)),
          },
          repeats,
          ({ sample }) => deepStrictEqual(sample.answer, (agreed ??= sample.answer)),
        );
      });
      return { sides, targets: targetsOf(sides, 1) };
    },
  },
];
