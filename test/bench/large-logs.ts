import { deepStrictEqual } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { copyFileSync, linkSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  checkedInTurn,
  onTables,
  ourTask,
  peerTask,
  type Row,
  runPython,
  type Side,
  tableIn,
  timeRatio,
  warmProcess,
} from './harness.ts';
import { cached } from './inputs.ts';

const WARM_UP_FILES = 2000;
/** They span three files. */
const IDS = { firstId: 1_234_500, lastId: 1_236_499 };
const DUE_VERSION = 20;

/** A lake whose table has a checkpoint at version 10, and commits up to `version`. */
function lakeOf(files: number, version: number) {
  return cached(`log-of-${files}-at-${version}`, (folder) =>
    runPython('large-log.py', JSON.stringify({ table: tableIn(folder), files, version, ...IDS })),
  );
}

/** Of a log's files, only the pointer to the checkpoint changes, so links will do for the rest. */
function copyLog(fromLake: string, toLake: string) {
  const [from, to] = [join(tableIn(fromLake), '_delta_log'), join(tableIn(toLake), '_delta_log')];
  mkdirSync(to, { recursive: true });
  for (const name of readdirSync(from))
    (name === '_last_checkpoint' ? copyFileSync : linkSync)(join(from, name), join(to, name));
}

export const LARGE_LOGS: Row[] = [
  {
    name: 'open-1m',
    work: 'open a table of 1,000,000 files, warm process; we run a selective query, delta-rs lists its files',
    prepare: () => Promise.all([lakeOf(WARM_UP_FILES, 15), lakeOf(1e6, 15)]),
    async run(repeats) {
      const [warmUp, folder] = [await lakeOf(WARM_UP_FILES, 15), await lakeOf(1e6, 15)];
      const filter = `id BETWEEN ${IDS.firstId} AND ${IDS.lastId}`;
      // No other data file exists, so a query that chose one would fail.
      const files = readdirSync(tableIn(folder)).filter((name) => name.endsWith('.parquet'));
      const expected = {
        siltlake: { rows: IDS.lastId - IDS.firstId + 1, filesRead: files.length },
        'delta-rs': files.toSorted(),
      };
      const sides = await checkedInTurn(
        {
          siltlake: () => warmProcess(ourTask('open', { folder, warmUp, filter })),
          'delta-rs': () =>
            warmProcess(peerTask('open', { table: tableIn(folder), warmUp: tableIn(warmUp), filter })),
        },
        repeats,
        ({ name, sample }) => deepStrictEqual(sample.answer, expected[name]),
      );
      const memory = sides.siltlake.peakBytes! / sides['delta-rs'].peakBytes!;
      const targets = [
        timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1),
        { what: 'peak memory to delta-rs', value: memory, atMost: 1 },
      ];
      return { sides, targets };
    },
  },
  {
    name: 'checkpoint-300k',
    work: 'open a table of 300,000 files and checkpoint it, ten commits after the last time, warm process',
    prepare: () => Promise.all([lakeOf(WARM_UP_FILES, DUE_VERSION), lakeOf(300_000, DUE_VERSION)]),
    async run(repeats) {
      const [small, large] = [await lakeOf(WARM_UP_FILES, DUE_VERSION), await lakeOf(300_000, DUE_VERSION)];
      const expected = await onTables('files', { table: tableIn(large) });
      const side =
        (command: (folder: string, warmUp: string) => string[]): Side =>
        (folder) => {
          const warmUp = join(folder, 'warm-up');
          copyLog(small, warmUp);
          copyLog(large, folder);
          execFileSync('sync');
          return warmProcess(command(folder, warmUp));
        };
      const sides = await checkedInTurn(
        {
          siltlake: side((folder, warmUp) => ourTask('checkpoint', { folder, warmUp, version: DUE_VERSION })),
          'delta-rs': side((folder, warmUp) =>
            peerTask('checkpoint', { table: tableIn(folder), warmUp: tableIn(warmUp) }),
          ),
        },
        repeats,
        async ({ name, folder }) => {
          const files = await onTables('files', { table: tableIn(folder), onlyVersion: DUE_VERSION });
          deepStrictEqual(files, expected, `The checkpoint of ${name} holds other files`);
        },
      );
      const targets = [
        timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1),
        { what: 'peak memory in GB', value: sides.siltlake.peakBytes! / 1e9, atMost: 1 },
      ];
      return { sides, targets };
    },
  },
];
