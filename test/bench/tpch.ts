import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { launch, outputOf } from '../support/cli.ts';
import { pythonWith } from '../support/python.ts';
import {
  checkedInTurn,
  median,
  onTables,
  ourTask,
  peerTask,
  type Row,
  timeRatio,
  warmProcess,
} from './harness.ts';
import { cached } from './inputs.ts';

const PLAIN_DUCKDB = fileURLToPath(new URL('./plain-duckdb.mjs', import.meta.url));
/** Each repeat runs the queries twice on three engines. */
const MOST_REPEATS = 3;

/** Each query's time, and its rows as text. */
type Answer = { ms: number; rows: string[][] }[];

function tpchLake() {
  return cached('tpch-1', async (folder) => {
    const python = pythonWith(join(import.meta.dirname, 'tpch-requirements.txt'));
    await outputOf(launch(python, [join(import.meta.dirname, 'tpch-inputs.py'), folder]));
    await onTables('convert', { schema: join(folder, 'tables/main') });
  });
}

/** DataFusion cuts a quotient of decimals at six places, where DuckDB gives a double. */
const isSame = (a: string, b?: string) => a === b || Math.abs(Number(a) - Number(b)) < 2e-6;

function assertAgrees(name: string, answer: Answer, agreed: Answer) {
  for (const [query, { rows }] of agreed.entries()) {
    const found = answer[query]!.rows;
    const at = rows.findIndex(
      (row, index) => !row.every((cell, column) => isSame(cell, found[index]?.[column])),
    );
    if (at >= 0) throw new Error(`Q${query + 1}: ${name} gave ${found[at]?.join()} for ${rows[at]!.join()}`);
    if (found.length !== rows.length)
      throw new Error(`Q${query + 1}: ${name} gave ${found.length} rows for ${rows.length}`);
  }
}

function timesByQuery(answers: Record<string, Answer[]>) {
  const lines = answers.siltlake![0]!.map((_, query) => {
    const times = Object.values(answers).map((runs) => median(runs.map((run) => run[query]!.ms)));
    return [`Q${query + 1}`, ...times.map((ms) => ms.toFixed(0)), `${(times[0]! / times[1]!).toFixed(2)}x`];
  });
  return [['median ms', ...Object.keys(answers), 'to DuckDB'], ...lines];
}

export const TPCH: Row = {
  name: 'tpch',
  work: 'the 22 queries of TPC-H at scale 1, warm, all engines on the same Parquet files',
  prepare: tpchLake,
  async run(repeats) {
    const folder = await tpchLake();
    const answers = { siltlake: [] as Answer[], DuckDB: [] as Answer[], 'delta-rs': [] as Answer[] };
    const sides = await checkedInTurn(
      {
        siltlake: () => warmProcess(ourTask('tpch', { folder })),
        DuckDB: () => warmProcess([process.execPath, PLAIN_DUCKDB, folder]),
        'delta-rs': () => warmProcess(peerTask('tpch', { folder })),
      },
      Math.min(repeats, MOST_REPEATS),
      ({ name, sample }) => {
        answers[name].push(sample.answer as Answer);
        assertAgrees(name, sample.answer as Answer, answers.siltlake[0]!);
      },
    );
    const targets = [
      timeRatio('time to plain DuckDB', sides.siltlake, sides.DuckDB, 1.05),
      timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], 1),
    ];
    return { sides, targets, details: timesByQuery(answers) };
  },
};
