import { execFileSync } from 'node:child_process';
import { SILT } from '../support/cli.ts';
import { inTurn, peerTask, type Row, type Side, tableIn, timeRatio, wholeProcess } from './harness.ts';
import { ordersCsv } from './inputs.ts';

const FIRST_ROWS = 100;

async function load(rows: number, repeats: number, { isNew = false, streams = false } = {}) {
  const [first, large] = [await ordersCsv(0, FIRST_ROWS), await ordersCsv(FIRST_ROWS, rows)];
  const side =
    (ingest: (folder: string, file: string) => string[]): Side =>
    async (folder) => {
      if (!isNew) await wholeProcess(ingest(folder, first));
      // Or one side would wait for what the other, which never syncs, left unwritten.
      execFileSync('sync');
      return wholeProcess(ingest(folder, large));
    };
  const sides = {
    siltlake: side((folder, file) => [process.execPath, SILT, '--lake', folder, 'ingest', 't', file]),
    'delta-rs': side((folder, file) => peerTask('ingest', { table: tableIn(folder), file, streams })),
  };
  return inTurn(sides, { repeats, rows, firstId: FIRST_ROWS });
}

let measured5m: ReturnType<typeof load> | undefined;
const load5m = (repeats: number) => (measured5m ??= load(5e6, repeats));

export const LARGE_CSV: Row[] = [
  {
    name: 'csv-5m',
    work: 'a 5M-row, 8-column CSV into an existing table, whole process',
    async run(repeats) {
      const sides = await load5m(repeats);
      return { sides, targets: [timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1.25)] };
    },
  },
  {
    name: 'csv-5m-new',
    work: 'the same into a new table',
    async run(repeats) {
      const sides = await load(5e6, repeats, { isNew: true });
      return { sides, targets: [timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1.6)] };
    },
  },
  {
    name: 'csv-50m',
    work: '50M rows into an existing table, whole process, run once; delta-rs streams',
    async run(repeats) {
      const smaller = await load5m(repeats);
      const sides = await load(50e6, 1, { streams: true });
      const memory = { what: 'peak memory in GB', value: sides.siltlake.peakBytes! / 1e9, atMost: 1 };
      return {
        sides,
        targets: [timeRatio('time to ours at 5M rows', sides.siltlake, smaller.siltlake, 11), memory],
      };
    },
  },
];
