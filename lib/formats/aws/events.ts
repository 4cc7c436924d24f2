// What AWS's formats share: a file is walked once, and its events are written to the scratch disk as plain rows.
import { isUtf8 } from 'node:buffer';
import { stat, writeFile } from 'node:fs/promises';
import { present } from '../../base/collections.ts';
import { messageOf, shown } from '../../base/errors.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { FaultInFile } from '../fault.ts';
import { halfPairFault } from '../json/surrogates.ts';
import { setting, type Source, type SourceOptions } from '../source.ts';
import type { TextRecord } from '../text/records.ts';

/** An event as the file has it, with either its row or what is wrong with it. */
export type LogEvent = TextRecord & ({ row: string; fault?: undefined } | { fault: string });

/** Walks a file from its start, each time that it is called. */
export type EventReader = () => AsyncIterable<LogEvent[]>;

/** Thrown by a parser for one event. Its message continues "the record …". */
export class MalformedEvent extends Error {}

/** The events that `parse` finds in a record, or the record as one bad event. */
export function eventsIn(record: TextRecord, parse: (text: string) => string | LogEvent[]): LogEvent[] {
  if (!isUtf8(record.bytes)) return [{ ...record, fault: 'is not valid UTF-8' }];
  try {
    const row = parse(record.bytes.toString());
    return typeof row === 'string'
      ? [{ bytes: record.bytes, line: record.line, offset: record.offset, row }]
      : row;
  } catch (error) {
    if (error instanceof MalformedEvent) return [{ ...record, fault: error.message }];
    if (error instanceof SyntaxError)
      return [{ ...record, fault: `is not valid JSON (${messageOf(error)})` }];
    // JSON.parse takes any depth, but JSON.stringify recurses.
    if (error instanceof RangeError && error.message.includes('call stack'))
      return [{ ...record, fault: 'is nested too deep' }];
    throw error;
  }
}

export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** JSON.stringify escapes a surrogate only where its partner is missing, and no column can hold that. */
export function jsonOf(value: unknown): string {
  const json = JSON.stringify(value);
  const fault = json.includes('\\ud') && halfPairFault(Buffer.from(json));
  if (fault) throw new MalformedEvent(fault);
  return json;
}

/** Writes one line for each sound event. The result finds its rows in the original file again. */
export async function copyEvents(
  session: Session,
  read: EventReader,
  { onBadRecord, resumeAt }: SourceOptions,
  onRow?: (row: string) => void,
): Promise<Required<Pick<Source, 'path' | 'size' | 'records' | 'locate'>>> {
  async function* unloaded(): AsyncGenerator<LogEvent[]> {
    let toSkip = resumeAt?.rows ?? 0;
    for await (const batch of read()) {
      yield batch.slice(toSkip);
      toSkip = Math.max(0, toSkip - batch.length);
    }
  }
  const lineOf = (event: LogEvent): string => {
    if (event.fault === undefined) {
      onRow?.(event.row);
      return `${event.row}\n`;
    }
    const { line, bytes, fault } = event;
    if (!onBadRecord)
      throw new FaultInFile({
        lead: 'The record at',
        at: { line },
        problem: `${fault}: ${shown(bytes.toString('utf8', 0, 500))}`,
        remedy: worded`Send the file again, or set such records aside with ${setting('badRows', 'quarantine')}.`,
      });
    onBadRecord({ line, text: bytes.toString(), reason: `the record ${fault}` });
    return '';
  };
  async function* chunks(): AsyncGenerator<string> {
    for await (const batch of unloaded()) yield batch.map(lineOf).join('');
  }
  async function* records(): AsyncGenerator<TextRecord[]> {
    for await (const batch of unloaded()) yield batch.filter(({ fault }) => fault === undefined);
  }
  const path = session.newPath();
  await writeFile(path, chunks());
  return {
    path,
    size: (await stat(path)).size,
    records,
    async locate(row) {
      let left = row;
      for await (const batch of records()) {
        if (left <= batch.length) return { line: present(batch[left - 1]).line, record: row };
        left -= batch.length;
      }
      return { row };
    },
  };
}
