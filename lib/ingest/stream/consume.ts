// Takes a batch from a stream into a table. However batches repeat and regroup, each record ends once: as a row,
// or in `<table>_bad_rows`.
import { groupBy, present } from '../../base/collections.ts';
import { hasCode } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { Session } from '../../engine/session.ts';
import { badFile } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { findField } from '../../protocol/schema/schema.ts';
import type { Change } from '../../table/commit/change.ts';
import { scanTable } from '../../table/scan/scan.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import { live, type Table } from '../../table/table.ts';
import { transact } from '../../table/commit/transact.ts';
import { badRowsName, BadRowsTable } from '../quarantine/bad-rows.ts';
import { withStatements } from '../convert/explain.ts';
import { ingestedAt } from '../place/lineage.ts';
import { RecordBatch } from './batch.ts';
import { streamPositionIn, unread, withPositions } from './positions.ts';
import { preparation, type TableOptions } from './prepare.ts';
import { partitionOf, placeOf, streamNameOf, type StreamRecord, recordText } from './record.ts';

export interface ConsumeOptions extends TableOptions {
  /** How long Kinesis keeps a record, and so how long a closed shard is remembered. By default, its longest. */
  retentionMs?: number;
}

export interface Consumed {
  version: number;
  loaded: number;
  quarantined: number;
  /** The rest: repeats and tombstones. */
  skipped: number;
}

function identityOf(record: StreamRecord): { file: string; sha256: string } {
  return { file: placeOf(record), sha256: sha256(record.value ?? '') };
}

/** Bad rows are stored before the commit. If an attempt died between the two, its verdicts stand. */
async function quarantinedEarlier(
  session: Session,
  side: Table,
  base: Snapshot,
  records: StreamRecord[],
): Promise<Set<StreamRecord>> {
  const held = live(await side.log.latest());
  if (!held || !['file', 'sha256', 'quarantined_at'].every((name) => findField(held.schema, name)))
    return new Set();
  const firsts = [...groupBy(records, partitionOf).values()].map((group) =>
    streamPositionIn(base, present(group[0])),
  );
  const since = ingestedAt(
    Math.min(...firsts.map((position) => position?.committedMs ?? base.metadata.createdTime ?? 0)),
  );
  const filter: Filter = { op: '>=', path: ['quarantined_at'], values: [since] };
  const { sql } = await scanTable(session, held, {
    filter,
    columns: ['file', 'sha256', 'quarantined_at'],
  });
  const rows = await session.rows<{ file: string; sha256: string }>(
    `SELECT file, sha256 FROM (${sql}) WHERE quarantined_at >= ${since}`,
  );
  const byPlace = groupBy(rows, ({ file }) => file);
  return new Set(
    records.filter((record) =>
      byPlace.get(placeOf(record))?.some((row) => row.sha256 === identityOf(record).sha256),
    ),
  );
}

/** The first `size` records, and the rest of an aggregated one that this would cut. */
function startOf(records: StreamRecord[], size: number): StreamRecord[] {
  const last = records[size - 1];
  const end = records.findIndex(
    (record, index) =>
      index >= size && (record.offset !== last?.offset || record.partition !== last.partition),
  );
  return end < 0 ? records : records.slice(0, end);
}

/** Where it is not known which record is at fault, halving finds it. What comes before it is committed first. */
async function soundStart(
  session: Session,
  table: Table,
  base: Snapshot,
  records: StreamRecord[],
  settled: Set<StreamRecord>,
): Promise<[StreamRecord[], RecordBatch, Change]> {
  const batch = new RecordBatch(
    session,
    table,
    base,
    records.filter((record) => !settled.has(record)),
  );
  const change = await batch.change();
  if (!(change instanceof Error)) return [records, batch, change];
  const half = startOf(records, records.length >> 1);
  if (half.length < records.length) return soundStart(session, table, base, half, settled);
  return [records, batch, await batch.changeOfMost()];
}

async function consumeStream(
  table: Table,
  records: StreamRecord[],
  options: ConsumeOptions,
  total: Consumed,
): Promise<void> {
  const { engine, runtime } = table;
  const side = await table.beside(badRowsName(''));
  for (let [size, isDone] = [records.length, false]; !isDone;) {
    const { version } = await transact(table, options, (latest, commit) =>
      engine.withSession(options.signal, async (session) => {
        const first = preparation(table, latest, records, options);
        if (first) return commit(session, first);
        const base = present(latest);
        const waiting = unread(base, records);
        isDone = waiting.length === 0;
        if (isDone) return { version: base.version, rows: 0 };
        const settled = await quarantinedEarlier(session, side, base, waiting);
        const [taken, batch, change] = await soundStart(
          session,
          table,
          base,
          startOf(waiting, size),
          settled,
        );
        const bad = [...batch.faults].map(([record, { reason, column }]) => ({
          ...identityOf(record),
          badRows: [
            {
              line: 1,
              column,
              text: recordText(record.value ?? record.key),
              reason: withStatements(badFile(reason), '', table.name, base).message.slice(2),
            },
          ],
        }));
        if (bad.length > 0) await new BadRowsTable(session, table).put(bad, runtime.now());
        const written = await commit(
          session,
          withPositions(change, base, { records, taken }, { ...options, nowMs: runtime.now() }),
        );
        if (!written) return undefined;
        total.loaded += batch.sound.length;
        total.quarantined += bad.length + taken.filter((record) => settled.has(record)).length;
        [size, isDone] = [2 * taken.length, taken.length === waiting.length];
        return written;
      }),
    );
    total.version = version;
  }
}

export async function consume(
  table: Table,
  records: readonly StreamRecord[],
  options: ConsumeOptions,
): Promise<Consumed> {
  const total = { version: table.log.held?.version ?? -1, loaded: 0, quarantined: 0, skipped: 0 };
  for (const own of groupBy(records, streamNameOf).values())
    await consumeStream(table, own, options, total).catch((error: unknown) => {
      if (!hasCode(error, 'ambiguous_order')) throw error;
      throw withStatements(error, `The stream into ${table.name} has stopped`, table.name, table.log.held);
    });
  return { ...total, skipped: records.length - total.loaded - total.quarantined };
}
