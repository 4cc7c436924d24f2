import { toArray } from '../../lib/base/collections.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { MemoryStore } from './memory-store.ts';
import { testLake } from './lake.ts';

export const NO_RETENTION = `'delta.deletedFileRetentionDuration' = 'interval 0 hours'`;
export const NO_LOG = `'delta.logRetentionDuration' = 'interval 0 hours', 'delta.checkpointInterval' = '2'`;

/** A lake in memory with a clock that the test moves. Checkpoints are written when the test says `settle`. */
export function agingLake(setup: Parameters<typeof testLake>[0] = {}) {
  let skippedMs = 0;
  const runtime = {
    ...systemRuntime,
    now: () => Date.now() + skippedMs,
    sleep: async (durationMs: number) => void (skippedMs += Math.ceil(durationMs)),
  };
  const store = new MemoryStore(runtime);
  const test = testLake({ runtime, store, hasCommitEvents: true, ...setup });
  const keys = async (table = 't') =>
    (await toArray(store.list(`tables/main/${table}/`))).map(({ key }) => key.split('/').slice(3).join('/'));
  return {
    ...test,
    runtime,
    pass: (days: number) => void (skippedMs += days * 86_400_000),
    keys,
    dataFiles: async (table = 't') => (await keys(table)).filter((key) => /(^|\/)part-/.test(key)),
    version: async (table = 't') => (await test.lake.table(table).describe()).version,
    settle: async (table = 't') =>
      test.lake.afterCommit({ schema: 'main', table }, (await test.lake.table(table).describe()).version),
  };
}
