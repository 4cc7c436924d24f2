import { execFileSync } from 'node:child_process';
import { cpSync, linkSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  inTurn,
  onTables,
  ourTask,
  peerTask,
  type Row,
  type Side,
  tableIn,
  timeRatio,
  warmProcess,
} from './harness.ts';
import { cached, ordersCsv } from './inputs.ts';

const ROWS = 10;
const COUNTS = { warmUps: 10, appends: 30 };

/** Data files never change, so links to them will do. */
function copyTable(from: string, to: string) {
  cpSync(join(from, '_delta_log'), join(to, '_delta_log'), { recursive: true });
  for (const name of readdirSync(from))
    if (name.endsWith('.parquet')) linkSync(join(from, name), join(to, name));
  execFileSync('sync');
}

async function sidesOn(files: number) {
  const [old, added] = [await ordersCsv(0, ROWS), await ordersCsv(ROWS, ROWS)];
  const source = await cached(`table-of-${files}`, (table) => onTables('fill', { table, file: old, files }));
  const file = await cached('append.arrow', (out) => onTables('arrow', { file: added, out }));
  const side =
    (command: (folder: string) => string[]): Side =>
    (folder) => {
      copyTable(source, tableIn(folder));
      return warmProcess(command(folder));
    };
  return {
    arrow: side((folder) => ourTask('append', { folder, file, ...COUNTS })),
    objects: side((folder) => ourTask('append', { folder, file, ...COUNTS, asObjects: true })),
    peer: side((folder) => peerTask('append', { table: tableIn(folder), file, ...COUNTS })),
  };
}

const EXPECTED = { rows: (COUNTS.warmUps + COUNTS.appends) * ROWS, firstId: ROWS };

export const APPENDS: Row[] = [
  {
    name: 'append',
    work: 'a warm 10-row append of an Arrow table',
    prepare: () => sidesOn(2),
    async run(repeats) {
      const { arrow, objects, peer } = await sidesOn(2);
      const sides = await inTurn(
        { siltlake: arrow, 'siltlake, JS objects': objects, 'delta-rs': peer },
        { repeats, ...EXPECTED },
      );
      return { sides, targets: [timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1)] };
    },
  },
  {
    name: 'append-100k',
    work: 'the same on a table of 100,000 files',
    prepare: () => sidesOn(100_000),
    async run(repeats) {
      const [small, large] = [await sidesOn(2), await sidesOn(100_000)];
      const sides = await inTurn(
        { siltlake: large.arrow, 'siltlake, small table': small.arrow, 'delta-rs': large.peer },
        { repeats, ...EXPECTED },
      );
      const targets = [
        timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1),
        timeRatio('time to ours on a small table', sides.siltlake, sides['siltlake, small table'], 1),
      ];
      return { sides, targets };
    },
  },
];
