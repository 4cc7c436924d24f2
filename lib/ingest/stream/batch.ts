// Some records as one change of a table, by the path that a dropped file of them would take.
import { writeFile } from 'node:fs/promises';
import { groupBy, present } from '../../base/collections.ts';
import { hasCode, type SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Wording } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { openJson } from '../../formats/json/json.ts';
import { observed } from '../../formats/observe/observed.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { field, struct } from '../../protocol/schema/schema.ts';
import { type Change, writeChange } from '../../table/commit/change.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { withSchema } from '../../table/schema/definition.ts';
import type { Table } from '../../table/table.ts';
import type { InputColumn } from '../schema/input.ts';
import { matchColumns } from '../schema/match-columns.ts';
import { changeOf } from '../place/placement.ts';
import { repeatsIn, spelled } from '../place/upsert.ts';
import type { Target } from '../schema/plan.ts';
import { findBadRows } from '../quarantine/split-bad-rows.ts';
import { asFault, Stager, type StagedRows } from '../convert/stage.ts';
import { type InputFile, landingTable, openInput, targetOf } from '../target.ts';
import { readValue, streamNameOf, type StreamRecord } from './record.ts';

export interface Fault {
  reason: Wording;
  column?: string;
}

interface Row {
  record: StreamRecord;
  line: string;
  keys: string[];
}

const PLACE = '_silt_place_in_batch';
const TOMBSTONE = 'the record is a tombstone, which does not say which row to delete. DELETE it with SQL';

/** A doubt about the source's log is no one record's fault. It stops the stream, which then loses nothing. */
function asRecordFault(error: unknown): SiltError {
  if (hasCode(error, 'ambiguous_order')) throw error;
  return asFault(error);
}

export class RecordBatch {
  readonly faults = new Map<StreamRecord, Fault>();
  readonly #session: Session;
  readonly #table: Table;
  readonly #base: Snapshot;
  readonly #rows: Row[] = [];

  constructor(session: Session, table: Table, base: Snapshot, records: readonly StreamRecord[]) {
    this.#session = session;
    this.#table = table;
    this.#base = base;
    const { key } = this.#target().settings;
    const { nestingDepth } = table.limits;
    for (const record of records) {
      const reading = readValue(record.value);
      // The engine would find this too, but only after a look at each level of each half.
      if (reading && 'depth' in reading && reading.depth > nestingDepth)
        this.faults.set(record, { reason: `the value is nested more than ${nestingDepth} deep` });
      else if (reading && 'line' in reading) this.#rows.push({ record, ...reading });
      else if (reading ?? key[0]) this.faults.set(record, { reason: reading?.fault ?? TOMBSTONE });
    }
  }

  /** The records that are neither bad nor tombstones. */
  get sound(): Row[] {
    return this.#rows.filter(({ record }) => !this.faults.has(record));
  }

  /** The change that the sound records make. An error means that some do not go in, and it is not known which. */
  async change(): Promise<Change | SiltError> {
    let outcome = await this.#stage().catch(asRecordFault);
    if (outcome instanceof Error && this.#setAsideMismatches())
      outcome = await this.#stage().catch(asRecordFault);
    if (outcome instanceof Error && (await this.#rejectBadRecords()))
      outcome = await this.#stage().catch(asRecordFault);
    const [only, other] = this.sound;
    if (!(outcome instanceof Error) || other) return outcome;
    if (!only || outcome.code.startsWith('unsupported')) throw outcome;
    this.faults.set(only.record, { reason: outcome.wording });
    return this.#stage();
  }

  /** For records that must share a commit. It tries them as it takes them in, halving where some do not go. */
  async changeOfMost(): Promise<Change> {
    const untried = (rows: Row[]): void =>
      rows.forEach(({ record }) => this.faults.set(record, { reason: '' }));
    const admit = async (rows: Row[]): Promise<void> => {
      for (const { record } of rows) this.faults.delete(record);
      const outcome = await this.#session.step(() => this.#stage()).catch(asRecordFault);
      if (!(outcome instanceof Error)) return outcome.discard?.();
      if (rows.length === 1)
        return void this.faults.set(present(rows[0]).record, { reason: outcome.wording });
      untried(rows);
      await admit(rows.slice(0, rows.length >> 1));
      await admit(rows.slice(rows.length >> 1));
    };
    await admit(this.sound);
    return this.#stage();
  }

  #target(): Target {
    const target = targetOf(this.#table, this.#base, landingTable());
    return { ...target, settings: { ...target.settings, encoding: 'utf-8' } };
  }

  async #spool(rows: Row[]): Promise<InputFile> {
    const path = this.#session.newPath();
    await writeFile(path, rows.map(({ line }) => `${line}\n`).join(''));
    return { name: 'records.jsonl', path, folderColumns: [], isTyped: true, isStreamBatch: true };
  }

  async #stage(): Promise<Change> {
    const [session, table, base, target] = [this.#session, this.#table, this.#base, this.#target()];
    const { key, sequenceBy } = target.settings;
    const { sound } = this;
    if (!sound[0]) return writeChange(base, [], 'append');
    // All are staged first, since a bad record must not displace a sound one of its key.
    const all = await this.#staged(sound, target);
    if (key.length === 0) return changeOf(session, table, base, all, {});
    const { ties, isUnique } = await repeatsIn(session, table, all.definition, all.files, {
      key,
      sequenceBy,
    });
    const [tie] = ties.values();
    // A wrapper's rows cannot take its place along. The caller then sends the records in smaller batches, in order.
    if (tie && target.settings.records !== undefined) throw tie;
    const written = tie ? await this.#staged(await this.#lastOfEach(sound, all), target) : all;
    return changeOf(session, table, base, written, { keyed: { key, sequenceBy, isUnique } });
  }

  async #staged(rows: Row[], target: Target): Promise<StagedRows> {
    const [session, table] = [this.#session, this.#table];
    const input = await openInput(session, table, target, await this.#spool(rows));
    input.file = streamNameOf(present(rows[0]).record);
    const options = {
      ...target,
      runtime: table.runtime,
      kept: this.#base,
      ingestedAtMs: table.runtime.now(),
    };
    return new Stager(session, { ...options, firstLook: 'sample' }).stageOne(input);
  }

  /**
   * Of the records with one key and sequence, the last. Only their converted values show which those are, since `1`
   * and `"1"` are one key. Staging keeps no order, so each record takes its place along.
   */
  async #lastOfEach(rows: Row[], { definition: staged }: StagedRows): Promise<Row[]> {
    const [session, table, target] = [this.#session, this.#table, this.#target()];
    const { key, sequenceBy } = target.settings;
    const schema = struct([...staged.schema.fields, field(PLACE, 'long')]);
    const { definition, files } = await this.#staged(
      rows.map((row, place) => ({
        ...row,
        line: row.line.replace('{', `{"${PLACE}":${place}${row.keys.length > 0 ? ',' : ''}`),
      })),
      { ...target, definition: withSchema(staged, schema, table.runtime.uuid) },
    );
    const { sql } = await stagedRows(session, table, definition, files);
    const tie = spelled(schema, [...key, ...sequenceBy]).map(identifier);
    const last = await session.rows<{ place: number }>(
      `SELECT max(${PLACE})::INTEGER AS place FROM (${sql}) GROUP BY ${tie.join(', ')} ORDER BY 1`,
    );
    return last.map(({ place }) => present(rows[place]));
  }

  /** A file is judged by the keys of all its records together. Here each answers for its own. */
  #setAsideMismatches(): boolean {
    const { definition, settings } = this.#target();
    if (settings.mirror || settings.records !== undefined) return false;
    const before = this.faults.size;
    for (const alike of groupBy(this.sound, ({ keys }) => JSON.stringify(keys)).values()) {
      const columns = present(alike[0]).keys.map((header, index): InputColumn => ({
        header,
        origin: 'key',
        index,
        observed: observed(),
      }));
      const source = openJson(this.#session, { path: '', size: 0, head: Buffer.alloc(0) });
      try {
        matchColumns(
          { file: '', source, folderColumns: [], columns },
          definition.schema.fields,
          definition.metadata.partitionColumns,
          settings,
        );
      } catch (error) {
        for (const { record } of alike) this.faults.set(record, { reason: asFault(error).wording });
      }
    }
    return this.faults.size > before;
  }

  async #rejectBadRecords(): Promise<boolean> {
    const { sound } = this;
    const split = await findBadRows(
      this.#session,
      this.#table,
      this.#target(),
      await this.#spool(sound),
    ).catch(asFault);
    if (split instanceof Error) return false;
    for (const { line, reason, column } of split.badRows)
      this.faults.set(present(sound[line - 1]).record, { reason, column });
    return split.badRows.length > 0;
  }
}
