// A bad row is only text, so a purge's condition cannot be run on it. It is erased unless its text rules it out:
// the condition needs some column to hold one of certain values, and the text has none of them.
import { present, batchesOf } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { findField } from '../../protocol/schema/schema.ts';
import type { Requirement } from '../../receipts/evidence.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import type { Binder } from '../condition.ts';
import { requirementOf } from './requirement.ts';

const COLUMNS = ['file', 'column_name', 'reason', 'text'];
/** A regular expression has a limit on its size. */
const VALUES_PER_PATTERN = 100;
/** Bytes that are not text, such as Avro or gzip, may hold anything. */
const IS_OPAQUE = String.raw`text IS NULL OR starts_with(text, 'base64:') OR regexp_matches(text, '[\x00\x{FFFD}]')`;
/** A row also takes values from the `name=value` folders of its file. */
const ROW_TEXT = `concat_ws(' ', text, array_to_string(regexp_extract_all(file, '=[^/]*'), ' '))`;

export function isBadRowsTable({ schema }: Snapshot): boolean {
  return [...COLUMNS, 'sha256', 'quarantined_at'].every((name) => findField(schema, name));
}

/** A pattern for a text in each way that CSV, JSON or a path may escape it. */
function textPattern(text: string): string {
  return Array.from(text, (character) => {
    if (/[a-z\d]/i.test(character)) return character;
    const escapes = [character, character.toLowerCase(), character.toUpperCase()].flatMap((form) => [
      form
        .split('')
        .map((unit) => String.raw`\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
        .join(''),
      Buffer.from(form).toString('hex').replace(/../g, '%$&'),
    ]);
    const plain = String.raw`[\\"]?\x{${present(character.codePointAt(0)).toString(16)}}`;
    return `(?:${[plain, ...new Set(escapes), ...(character < ' ' ? [String.raw`\\[a-z]`] : [])].join('|')})`;
  }).join('');
}

/** A pattern for a whole number, with any leading zeros and any marks between its thousands. */
function numberPattern(number: string): string {
  return `0*${number.replace('-', '').replace(/\B(?=(\d{3})+$)/g, String.raw`\D?`)}`;
}

function hasAny(text: string, patterns: readonly string[], edge: string): string {
  const tests = ['false'];
  for (const batch of batchesOf(patterns, VALUES_PER_PATTERN)) {
    const some = batch.join('|');
    tests.push(`regexp_matches(${text}, ${literal(`(?i)(?:^|${edge})(?:${some})(?:${edge}|$)`)})`);
  }
  return `(${tests.join(' OR ')})`;
}

/** SQL for whether a bad row's text may meet a requirement. */
function mayMeet(requirement: Requirement): string {
  if (requirement.op !== 'oneOf') {
    const [start, joint] = requirement.op === 'and' ? ['true', ' AND '] : ['false', ' OR '];
    return `(${[start, ...requirement.parts.map(mayMeet)].join(joint)})`;
  }
  const { column, values, isNumber, isPart } = requirement;
  if (!isNumber) {
    const text = column === '_source_file' ? 'file' : ROW_TEXT;
    return hasAny(text, values.map(textPattern), isPart ? '' : String.raw`[^a-z\d]|\\[a-z]`);
  }
  // Where this is the value that was bad, nobody knows what number it stands for.
  const isUnread = `lower(column_name) = ${literal(column.toLowerCase())}`;
  const withExponent = String.raw`regexp_matches(text, '(?i)\b\d+(\.\d+)?e\+?\d+\b')`;
  return `(${isUnread} OR ${withExponent} OR ${hasAny(ROW_TEXT, values.map(numberPattern), String.raw`\D`)})`;
}

/** A condition on the table's bad rows, which holds for each one that could meet `condition` once it was mended. */
export async function badRowsCondition(editing: Editing, condition: string): Promise<string> {
  return `${IS_OPAQUE} OR ${mayMeet(await requirementOf(editing, condition))}`;
}

/** A row whose reason quotes an erased field's name goes too. */
export function badRowsBinder(mayMatch: string, quotedFields: readonly string[]): Binder {
  const condition = [mayMatch, ...quotedFields.map((text) => `contains(reason, ${literal(text)})`)].join(
    ' OR ',
  );
  return async (_session, _table, { protocol, metadata, schema }) => ({
    operation: 'PURGE',
    definition: { protocol, metadata, schema },
    alias: 'bad',
    clauses: [{ condition }],
    filter: ANY_ROW,
    findColumns: COLUMNS,
  });
}

/** The landing files that such bad rows came in. A stream's record and a request's body are no files. */
export function filesOfBadRows(
  { engine }: Table,
  latest: Snapshot,
  condition: string,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  return engine.withSession(signal, async (session) => {
    const { sql } = await scanTable(session, latest);
    const rows = await session.rows<{ file: string }>(
      `SELECT DISTINCT file FROM (${sql}) WHERE (${condition}) AND NOT regexp_matches(file, '^(/|kafka:|kinesis:|$)')`,
    );
    return rows.map(({ file }) => file);
  });
}
