// Decides whether a landing or quarantined file holds rows that PURGE erases: by its text where that is enough, and
// otherwise by reading it again and running the condition.
import { sum } from '../../base/collections.ts';
import { ignoring } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { isSurelyFound, searchable, textFinder } from '../../formats/search.ts';
import { horizonOf } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { fieldId, physicalPath } from '../../protocol/schema/column-mapping.ts';
import { findField, sameName } from '../../protocol/schema/schema.ts';
import type { Evidence, Requirement } from '../../receipts/evidence.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { withoutRules } from '../../table/schema/definition.ts';
import type { Table } from '../../table/table.ts';
import { reread } from '../growth/earlier-rows.ts';
import { folderColumns, folderColumnsAlong } from '../landing/landing-path.ts';
import { dataFields, hasLineage, INGESTED_AT } from '../place/lineage.ts';
import type { Target } from '../schema/plan.ts';
import { landingTable, targetOf } from '../target.ts';

/** A number with fewer digits turns up in most files by chance. */
const DISTINCTIVE_DIGITS = 7;

function isDistinctive(text: string): boolean {
  return Number.isNaN(Number(text)) || text.length >= DISTINCTIVE_DIGITS;
}

/** How far the rows of the kept versions lead to a file, by `_source_file`. It is `cut` if vacuum may have taken some. */
type Trace = 'whole' | 'cut' | 'none';

function traceOf(loads: readonly ReceiptEntry[], latest: Snapshot | undefined): Trace {
  const isTraced = loads.length > 0 && loads.every(({ status }) => status === 'committed');
  if (!latest || !hasLineage(latest.schema) || !isTraced) return 'none';
  return loads.some(({ version = 0 }) => version < horizonOf(latest)) ? 'cut' : 'whole';
}

function wordsOf(requirement: Requirement): string[] {
  if (requirement.op !== 'oneOf') return requirement.parts.flatMap(wordsOf);
  return requirement.isPart ? [] : requirement.values;
}

/** Only whole words are searched for, so a part of one rules nothing out. */
function mayMeet(requirement: Requirement, has: (text: string) => boolean): boolean {
  if (requirement.op === 'oneOf')
    return requirement.isPart || requirement.values.some((value) => has(value) || !isSurelyFound(value));
  return requirement.parts[requirement.op === 'and' ? 'every' : 'some']((part) => mayMeet(part, has));
}

/** The paths that a file has been moved from, oldest first. */
function formerPaths(loads: readonly ReceiptEntry[]): string[] {
  return loads
    .flatMap(({ formerly = [], loadedAs = [] }) => [formerly, loadedAs].flat())
    .map(({ file }) => file);
}

/** An old file need not meet the rules that the table has gained, and may have columns that it has lost. */
function lenientTarget(table: Table, latest: Snapshot | undefined): Target {
  const { definition, settings, isNew } = targetOf(table, latest, landingTable());
  return {
    definition: withoutRules(definition, table.runtime.uuid),
    settings: { ...settings, newColumns: 'add' },
    isNew,
  };
}

/** Whether a column's first name is now another's, so that an old file would give its values to that one. */
function hasLostItsName(definition: Definition, column: string): boolean {
  const [first = column] = physicalPath(definition, [column]);
  return !sameName(first, column) && findField(definition.schema, first) !== undefined;
}

/** Whether a file has a column that was added after one that it lacks, and so may have taken that one's old name. */
function hasNewerColumn({ schema }: Definition, lacked: string, omitted: readonly string[]): boolean {
  const older = findField(schema, lacked);
  const olderId = (older && fieldId(older)) ?? Infinity;
  return dataFields(schema.fields).some(
    (field) => !omitted.includes(field.name) && (fieldId(field) ?? 0) > olderId,
  );
}

export interface SearchedFile {
  store: ObjectStore;
  key: string;
  /** Its landing path, where that is not `key`. */
  name?: string;
  /** What its receipt says of it, if its rows may be traced by that. */
  loads?: readonly ReceiptEntry[];
}

export class FileSearch {
  readonly #table: Table;
  readonly #latest: Snapshot | undefined;
  readonly #evidence: Evidence;
  readonly #clues: string[][];
  readonly #find: ReturnType<typeof textFinder>;

  constructor(table: Table, latest: Snapshot | undefined, evidence: Evidence) {
    const { clues, requirement } = evidence;
    [this.#table, this.#latest, this.#evidence] = [table, latest, evidence];
    // The values that a query gives tell as much as those that the condition spells out.
    const listed = requirement.op === 'oneOf' ? wordsOf(requirement).filter(isDistinctive) : [];
    this.#clues = [...clues.values(), ...listed.map((value) => [value])];
    this.#find = textFinder(new Set([...this.#clues.flat(), ...wordsOf(requirement)]));
  }

  /** Whether a message quotes a value of such a row. */
  async isQuotedIn(message: string): Promise<boolean> {
    const found = await this.#find([Buffer.from(message)]);
    return this.#clues.some((clue) => clue.some((text) => found.has(text) && isDistinctive(text)));
  }

  holds(session: Session, { store, key, name = key, loads = [] }: SearchedFile): Promise<boolean> {
    const { requirement } = this.#evidence;
    const trace = traceOf(loads, this.#latest);
    const names = [...new Set([...formerPaths(loads), name])];
    const sought = trace === 'whole' ? this.#clues.filter((clue) => clue.some(isDistinctive)) : this.#clues;
    const mayHaveUnseenRows = trace !== 'whole' && mayMeet(requirement, () => true);
    return session.step(async () => {
      const object = sought.length > 0 || mayHaveUnseenRows ? await store.head(key) : undefined;
      if (!object?.size) return false;
      const path = await session.localPath(store, object);
      const hasMatch = (): Promise<boolean> => this.#hasMatch(session, path, names, loads);
      const content = await searchable(session, path);
      if (!content) return (trace === 'none' && sought.length > 0) || (mayHaveUnseenRows && hasMatch());
      const found = await this.#find(content);
      const met = sought.filter((clue) => clue.every((text) => found.has(text)));
      if (met.flat().some(isDistinctive) || (met.length > 0 && trace === 'none')) return true;
      // A row also takes values from its file's path.
      const values = names.flatMap(folderColumns).map(({ value }) => value);
      const inPath = await this.#find([Buffer.from([...names, ...values].join('\n'))]);
      return (
        mayHaveUnseenRows && mayMeet(requirement, (text) => found.has(text) || inPath.has(text)) && hasMatch()
      );
    });
  }

  /** A file that can no longer be read as the table's rows cannot be ruled out. */
  async #hasMatch(
    session: Session,
    path: string,
    names: string[],
    loads: readonly ReceiptEntry[],
  ): Promise<boolean> {
    const [table, { columns, isMetIn }] = [this.#table, this.#evidence];
    const isRead = (column: string): boolean => columns.some((read) => sameName(read, column));
    const target = lenientTarget(table, this.#latest);
    if (columns.some((column) => hasLostItsName(target.definition, column))) return true;
    // The rows of a file that has moved or grown came under several paths, and at several times.
    const times = isRead(INGESTED_AT) ? loads.flatMap(({ ingestedMs }) => ingestedMs ?? []) : [];
    for (const name of names)
      for (const ingestedAtMs of new Set([times[0], times.at(-1)])) {
        const inFolders = folderColumnsAlong(...names.slice(0, names.indexOf(name) + 1));
        const rows = await reread(
          { session, table, target },
          { name, formatName: names.at(-1), path, folderColumns: inFolders },
          {
            ingestedAtMs: ingestedAtMs ?? table.runtime.now(),
            skipsBadRows: target.settings.quarantinesRows,
          },
        );
        if (rows instanceof Error || rows.badRows > sum(loads.map(({ badRows = 0 }) => badRows))) return true;
        // The file may have the column under the name that it had then.
        const lacked = rows.omitted.filter(isRead);
        if (
          lacked.some(
            (column) => rows.hasOtherColumns || hasNewerColumn(target.definition, column, rows.omitted),
          )
        )
          return true;
        const copy = session.newPath();
        await session.run(`COPY (${rows.sql}) TO ${literal(copy)} (FORMAT parquet)`);
        if (await isMetIn(copy).catch((error: unknown) => ignoring('query_failed')(error) ?? true))
          return true;
      }
    return false;
  }
}
