import { copyFileSync, mkdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { launchSilt, queryOver, urlOf } from '../support/cli.ts';
import {
  inTurn,
  ourTask,
  peerTask,
  type Row,
  type Sample,
  tableIn,
  timeRatio,
  warmProcess,
} from './harness.ts';
import { CACHE, ordersCsvs } from './inputs.ts';
import { scaled } from './options.ts';

const ROWS_EACH = 100;
const POLL_MS = 20;
const GIVE_UP_MS = 60_000;

/** The first file, which creates the table, warms the server up. */
async function dropOneByOne(folder: string, files: string[]): Promise<Sample> {
  const landing = join(folder, 'landing/t');
  mkdirSync(landing, { recursive: true });
  const server = launchSilt(['--lake', folder, 'start', '--port', '0']);
  try {
    const url = await urlOf(server);
    const timesMs = [];
    for (const [index, file] of files.entries()) {
      const startMs = performance.now();
      copyFileSync(file, join(landing, basename(file)));
      while ((await queryOver(url, 'SELECT count(*) AS n FROM t'))?.[0].n !== (index + 1) * ROWS_EACH) {
        if (performance.now() - startMs > GIVE_UP_MS)
          throw new Error(`${file} did not load:\n${server.output.stderr}`);
        await setTimeout(POLL_MS);
      }
      timesMs.push(performance.now() - startMs);
    }
    return { timesMs: timesMs.slice(1) };
  } finally {
    server.child.kill();
    await server.ended;
  }
}

export const SMALL_FILES: Row[] = [
  {
    name: 'burst',
    work: '1,000 files of 100 rows at once; delta-rs reads them as one dataset and commits once',
    prepare: () => ordersCsvs(scaled(1000), ROWS_EACH),
    async run(repeats) {
      const files = await ordersCsvs(scaled(1000), ROWS_EACH);
      // Names alone, since a thousand paths can pass the size limit of an argument.
      const input = { source: CACHE, files: files.map((file) => basename(file)), warmUps: 20 };
      const sides = await inTurn(
        {
          siltlake: (folder) => warmProcess(ourTask('burst', { folder, ...input })),
          'delta-rs': (folder) => warmProcess(peerTask('burst', { table: tableIn(folder), ...input })),
        },
        { repeats, rows: files.length * ROWS_EACH },
      );
      return { sides, targets: [timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1)] };
    },
  },
  {
    name: 'drop',
    work: 'a small file, from its drop until a query over HTTP sees it',
    async run(repeats) {
      const files = await ordersCsvs(8, ROWS_EACH);
      const sides = await inTurn(
        { siltlake: (folder) => dropOneByOne(folder, files) },
        { repeats, rows: files.length * ROWS_EACH },
      );
      return {
        sides,
        targets: [{ what: 'median in seconds', value: sides.siltlake.medianMs / 1000, atMost: 1 }],
      };
    },
  },
];
