// Repeats a Parquet write that fails part-way, in each of the engine's databases, and fails if one hangs.
import { tmpdir } from 'node:os';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { literal } from '../../lib/base/quote.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Engine } from '../../lib/engine/engine.ts';
import type { Session } from '../../lib/engine/session.ts';

const WRITES = Number(process.argv[2] ?? 2000);
const HUNG_AFTER_MS = 60_000;

/** Small row groups put many writes in flight. With DuckDB's own settings, this hangs within some dozens of tries. */
async function failWriting(session: Session, badRow: number) {
  const rows = `SELECT hash(i) AS a, hash(i + 1) AS b, hash(i + 2) AS c, hash(i + 3) AS d,
    if(i = ${badRow}, 'bad', '1')::INTEGER AS e FROM range(40000) AS numbers(i)`;
  await session.run(`COPY (${rows}) TO ${literal(session.newPath())} (FORMAT parquet, ROW_GROUP_SIZE 2048)`);
}

const engine = new Engine({
  runtime: systemRuntime,
  limits: DEFAULT_LIMITS,
  scratchFolder: tmpdir(),
  tablesFolder: undefined,
});
const doors = ['withSession', 'withLockedSession', 'withBackgroundSession'] as const;
for (let write = 0; write < WRITES; write++) {
  const door = doors[write % doors.length]!;
  const watchdog = setTimeout(() => {
    console.error(`Write ${write + 1} hangs, in ${door}.`);
    // An exit would wait for the thread that hangs.
    process.kill(process.pid, 'SIGKILL');
  }, HUNG_AFTER_MS);
  const outcome = await engine[door](undefined, (session) =>
    failWriting(session, 12_000 + ((write * 7919) % 20_000)),
  ).then(() => 'no error', String);
  clearTimeout(watchdog);
  if (!outcome.includes("Could not convert string 'bad'")) throw new Error(`Write ${write + 1}: ${outcome}`);
}
await engine.close();
console.log(`${WRITES} writes failed part-way, and none hung.`);
