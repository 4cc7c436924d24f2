import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Plugin } from 'esbuild';
import { ROOT } from './launch.ts';

/** A mistake that anyone could make, as an edit to lib/. It is made in the simulator's bundle only. */
export interface Bug {
  name: string;
  file: string;
  /** Each right text must occur once in the file. */
  edits: { right: string; wrong: string }[];
  /** One that caught it when this was last written. The search starts there. */
  seed: number;
}

/** Makes the bug's edits as the code is bundled. It throws at once if they no longer fit. */
export function planting({ name, file, edits }: Bug): Plugin {
  const path = join(ROOT, file);
  const contents = edits.reduce(
    (text, { right, wrong }) => {
      const parts = text.split(right);
      if (parts.length !== 2)
        throw new Error(`${name} no longer applies to ${file}. Mend it in test/simulation/bugs.ts.`);
      return parts.join(wrong);
    },
    readFileSync(path, 'utf8'),
  );
  return {
    name,
    setup: (build) =>
      build.onLoad({ filter: /\.ts$/ }, (module) =>
        module.path === path ? { contents, loader: 'ts' } : undefined,
      ),
  };
}

export const BUGS: Bug[] = [
  {
    name: 'unconditional-put',
    file: 'lib/log/log-store.ts',
    edits: [
      {
        right: '(await store.create(key, bytes)) ?? store.get(key)',
        wrong: 'store.put(key, bytes).then(() => store.get(key))',
      },
    ],
    seed: 1,
  },
  {
    name: 'no-receipt-check',
    file: 'lib/receipts/receipts.ts',
    edits: [
      {
        right: 'if (!receipt.isOpen) return receipt;',
        wrong: 'return receipt;',
      },
    ],
    seed: 8,
  },
  {
    name: 'skipped-conflict-rule',
    file: 'lib/protocol/conflicts.ts',
    edits: [
      {
        right: 'reads.files && winner.addsData &&',
        wrong: 'false &&',
      },
    ],
    seed: 13,
  },
  {
    name: 'vacuum-takes-files-in-flight',
    file: 'lib/maintenance/vacuum/vacuum.ts',
    edits: [
      {
        right: 'Math.min(cutoffMs, runtime.now() - UNCOMMITTED_MS - limits.commitTimeMs)',
        wrong: 'cutoffMs',
      },
    ],
    seed: 174,
  },
  {
    name: 'vacuum-ignores-horizon',
    file: 'lib/maintenance/vacuum/named-files.ts',
    edits: [
      {
        right: 'WHERE version > ${horizon} OR',
        wrong: 'WHERE version > ${latest.version} OR',
      },
    ],
    seed: 24,
  },
  {
    name: 'lost-reply-taken-for-failure',
    file: 'lib/log/log-store.ts',
    edits: [
      {
        right: 'failure = error;',
        wrong: 'throw error;',
      },
    ],
    seed: 5,
  },
  {
    name: 'growth-replaces-rows',
    file: 'lib/ingest/load/decide.ts',
    edits: [
      {
        right: "if (continues && (isGrown || loads.length === 0 || mode === 'append')) return goOn();",
        // A table with no lineage would reject the file, which is too easy to catch.
        wrong: 'if (continues && !(latest && hasLineage(latest.schema))) return goOn();',
      },
    ],
    seed: 8,
  },
  {
    name: 'cancelled-job-commits',
    file: 'lib/jobs/activity.ts',
    edits: [
      {
        right: 'return found.flat();',
        wrong: 'return [];',
      },
      {
        right: 'await this.#records.running(this.#job);',
        wrong: '{ ...(await this.#records.get(this.#job.id)), isCancelling: false };',
      },
    ],
    seed: 122,
  },
  {
    name: 'name-taken-for-granted',
    file: 'lib/table/commit/creators.ts',
    edits: [
      {
        right: 'await table.assertNameIsFree();',
        wrong: '',
      },
    ],
    seed: 33,
  },
  {
    name: 'due-time-not-claimed',
    file: 'lib/lake/jobs/scheduler.ts',
    edits: [
      { right: 'definition: id, ...occasion },', wrong: 'definition: id, ...occasion, hasBegun: true },' },
      { right: 'last?.hasBegun === true &&', wrong: 'false &&' },
    ],
    seed: 42,
  },
  {
    name: 'vacuum-forgets-clones',
    file: 'lib/maintenance/vacuum/vacuum.ts',
    edits: [
      {
        right: 'any.length > 0 ? await borrowedFiles(session, resolver, table) : []',
        wrong: '[] as { paths: string }[]',
      },
    ],
    seed: 106,
  },
  {
    name: 'purge-keeps-log',
    file: 'lib/maintenance/purge/steps.ts',
    edits: [
      {
        right: 'logCut: version,',
        wrong: 'logCut: 0,',
      },
    ],
    seed: 11,
  },
  {
    name: 'offset-read-again',
    file: 'lib/ingest/stream/positions.ts',
    edits: [
      {
        right: 'record.offset > from &&',
        wrong: 'record.offset >= from &&',
      },
    ],
    seed: 7,
  },
  {
    name: 'rename-loses-values',
    file: 'lib/table/schema/columns.ts',
    edits: [
      {
        right: '(column) => ({ ...column, name }));',
        wrong:
          "(column) => ({ ...column, name, metadata: { ...column.metadata, 'delta.columnMapping.physicalName': name } }));",
      },
    ],
    seed: 123,
  },
  {
    name: 'iceberg-keeps-removed-files',
    file: 'lib/table/publish/iceberg/replay.ts',
    edits: [{ right: 'touched: new Set(touched),', wrong: 'touched: new Set<string>(),' }],
    seed: 6,
  },
];
