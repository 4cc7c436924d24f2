// What is wrong with the table is no record's fault. It stops the stream, which then loses nothing.
import { SiltError } from '../../base/errors.ts';
import { type Wording, worded } from '../../base/wording.ts';
import { setting } from '../../formats/source.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { assertWritable } from '../../protocol/features.ts';
import { assertMayRemove, assertNotDerived, type Change } from '../../table/commit/change.ts';
import { creation } from '../../table/schema/create.ts';
import { newDefinition, withProperties } from '../../table/schema/definition.ts';
import { assertNoView, live, type Table } from '../../table/table.ts';
import { needsKey } from '../debezium/open.ts';
import { isObject } from '../debezium/values.ts';
import { withStatements } from '../convert/explain.ts';
import { settingsOf } from '../settings.ts';
import { landingTable } from '../target.ts';
import { parseLeniently, readValue, type StreamRecord, recordText } from './record.ts';

export interface TableOptions {
  /** The values are Debezium envelopes. A table that the stream creates gets this setting. */
  format?: 'debezium';
  userName?: string;
  signal?: AbortSignal;
}

function changesRow({ value }: StreamRecord): boolean {
  return /"op"\s*:\s*"[rcud]"/.test(recordText(value));
}

/** Debezium keys each record by its row's primary key. */
function keyColumns(records: readonly StreamRecord[]): string[] {
  for (const { key } of records) {
    const reading = readValue(key);
    if (!reading || 'fault' in reading) continue;
    const { payload } = parseLeniently(reading.line) as { payload?: unknown };
    return reading.keys.includes('schema') && isObject(payload) ? Object.keys(payload) : reading.keys;
  }
  return [];
}

/** Creates the table, or gives a mirror its key. Undefined where it is ready. */
export function preparation(
  table: Table,
  base: Snapshot | undefined,
  records: readonly StreamRecord[],
  { format }: TableOptions,
): Change | undefined {
  assertNoView(table);
  const current = live(base);
  if (!current)
    return creation(
      base,
      newDefinition(table, base, landingTable(format && { 'silt.ingest.format': format })),
    );
  assertWritable(table.name, current);
  assertNotDerived(table.name, current);
  const { mirror, mode, unsupported, key } = settingsOf(current.metadata.configuration);
  const refusal = (problem: Wording): SiltError =>
    withStatements(
      new SiltError('unsupported', problem),
      `The stream into ${table.name} has stopped`,
      table.name,
      current,
    );
  if (unsupported) throw refusal(`Its ${unsupported} is not valid. UNSET that property.`);
  if (mode === 'snapshot') throw refusal('A stream has no snapshots. UNSET silt.ingest.mode.');
  if (format && !mirror)
    throw refusal(
      worded`It carries Debezium envelopes. Let the table take them with ${setting('format', format)}.`,
    );
  if (mirror ?? key[0]) assertMayRemove(table.name, current);
  if (!mirror || mirror.key.length > 0) return undefined;
  const changes = records.filter(changesRow);
  if (changes.length === 0) return undefined;
  const columns = keyColumns(changes);
  if (columns.length === 0) throw refusal(needsKey(table.name).wording);
  return {
    operation: 'SET TBLPROPERTIES',
    definition: withProperties(current, { 'silt.ingest.key': columns.join(',') }),
  };
}
