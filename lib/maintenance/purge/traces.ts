// Finds the rows to be purged: in live files, behind deletion vectors, in old and uncommitted files, and under tags.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { identifier } from '../../base/quote.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { DERIVATION, DROPPED_AT } from '../../protocol/properties/properties.ts';
import { hasFieldAt } from '../../protocol/schema/field-paths.ts';
import { readsAs } from '../../protocol/schema/read-compatibility.ts';
import { findField } from '../../protocol/schema/schema.ts';
import type { Evidence } from '../../receipts/evidence.ts';
import { withoutProperties } from '../../table/schema/definition.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import { inSets } from '../../table/rows/editor.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { targetRows } from '../../table/rows/target.ts';
import { POSITION, scan } from '../../table/scan/scan.ts';
import { ANY_ROW, filesMatching } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import type { Binder } from '../condition.ts';
import { hadOtherLayouts, pastOf, unlessUnreadable } from './past-files.ts';
import { withOriginsMarked } from './field-origins.ts';
import { fieldsFromFiles, hasValue, isInUse, type NestedField } from './fields.ts';

const SOURCE_FILE = '_source_file';
const MAX_CLUES = 10_000;

export interface Traces {
  /** Live files that hold such rows, even where a deletion vector hides them. */
  live: Add[];
  tags: string[];
  /** Nested fields that only such rows had. Any file may name them, so `live` then has every live file. */
  fields: NestedField[];
  /** Files of the folder that no version needs to be in, as far as the log knows. */
  uncommitted: string[];
  /** The paths of other tables' files that hold them. */
  borrowed: string[];
  /** Whether the log or any file holds them, or might. */
  isFound: boolean;
}

/** A dropped table keeps its columns, and its files are searched like any other's. */
function asLive(snapshot: Snapshot): Snapshot {
  return { ...snapshot, ...withoutProperties(snapshot, [DROPPED_AT]) };
}

/** One purge's search. It remembers the files that it has read, for its next try. */
export class Search {
  readonly evidence: Evidence = { sourceFiles: new Set(), clues: new Map(), quotedFields: [] };
  readonly #table: Table;
  readonly #bind: Binder;
  readonly #signal: AbortSignal | undefined;
  readonly #verdicts = new Map<string, boolean>();

  constructor(table: Table, bind: Binder, signal: AbortSignal | undefined) {
    this.#table = table;
    this.#bind = bind;
    this.#signal = signal;
  }

  /** Each piece of work has a session, and so a time limit, of its own. */
  withCondition<T>(
    snapshot: Snapshot,
    work: (editing: Editing, condition: string) => Promise<T>,
  ): Promise<T> {
    const [table, base] = [this.#table, asLive(snapshot)];
    return table.engine.withLockedSession(this.#signal, async (session) => {
      const edit = await this.#bind(session, table, base);
      return work({ session, table, base, edit }, present(edit.clauses[0]?.condition));
    });
  }

  async traces(base: Snapshot): Promise<Traces> {
    const holding = await this.#holding(base, await this.#candidates(base, base));
    const { old, uncommitted, isInDoubt } = await this.withCondition(base, (editing, condition) => {
      for (const clue of cluesIn(condition)) this.evidence.clues.set(clue.join('\n'), clue);
      return pastOf(editing);
    });
    const past = await this.#holdingOrUnreadable(base, old);
    const tags: string[] = [];
    for (const { name, version } of heldTags(base))
      if (await this.#isIn(base, version).catch(unlessUnreadable)) tags.push(name);
    const found = [...holding, ...past];
    const suspects = await this.#erasedFields(base, found, isInDoubt);
    const kept = suspects.length > 0 ? heldTags(base).filter(({ name }) => !tags.includes(name)) : [];
    const tagged = await inParallel(kept, ({ version }) => this.#table.log.at(version, base));
    const fields = await this.#inNoOtherRow(base, tagged, suspects);
    this.evidence.quotedFields = fields.flatMap(({ names: [name] }) => [`<${name}:`, `,${name}:`]);
    // A tag keeps its version's schema, and so the names.
    for (const [index, { schema }] of tagged.entries())
      if (fields.some(({ path }) => hasFieldAt(schema, path))) tags.push(present(kept[index]).name);
    return {
      live: fields.length > 0 ? await this.#allFiles(base) : holding,
      tags,
      fields,
      uncommitted,
      borrowed: found.map(({ path }) => path).filter((path) => /^(\/|\w+:\/)/.test(path)),
      isFound:
        found.length + tags.length + fields.length > 0 ||
        isInDoubt ||
        (await hadOtherLayouts(this.#table, base)),
    };
  }

  /** The fields from files that the erased rows had, or may have had. `isInDoubt` says that some of those rows cannot be read. */
  async #erasedFields(base: Snapshot, files: Add[], isInDoubt: boolean): Promise<NestedField[]> {
    const all = fieldsFromFiles({ ...base, schema: await withOriginsMarked(this.#table, base) });
    const had = new Set<NestedField>();
    for (const set of all.length > 0 ? inSets(this.#table, files) : []) {
      const whole = set.map((file) => ({ ...file, deletionVector: undefined }));
      const found = await this.withCondition(base, (editing, condition) =>
        fieldsWithValues(editing, base, whole, all, `(${condition})`),
      ).catch(unlessUnreadable);
      for (const field of found === true ? all.filter(({ isTyped }) => isTyped) : found) had.add(field);
    }
    // A key whose value was null leaves no sign in its row, but it is known where it is a value that is being erased.
    const texts = new Set([...this.evidence.clues.values()].flat());
    const isGone = isInDoubt && !(DERIVATION in base.metadata.configuration);
    return all.filter(
      (field) =>
        (had.has(field) || (isGone && field.isTyped) || field.names.some((name) => texts.has(name))) &&
        !isInUse(base, field),
    );
  }

  /** Those of `fields` that no row has which stays, in the table or in a tagged version. */
  async #inNoOtherRow(base: Snapshot, tagged: Snapshot[], fields: NestedField[]): Promise<NestedField[]> {
    let left = fields;
    for (const snapshot of [base, ...tagged]) {
      const asked = (): NestedField[] => left.filter(({ path }) => hasFieldAt(snapshot.schema, path));
      for (const set of asked().length > 0 ? inSets(this.#table, await this.#allFiles(snapshot)) : []) {
        if (asked().length === 0) break;
        const found = await this.withCondition(base, (editing, condition) =>
          fieldsWithValues(
            editing,
            snapshot,
            set,
            asked(),
            snapshot === base ? `(${condition}) IS NOT TRUE` : 'true',
          ),
        );
        left = left.filter((field) => !found.includes(field));
      }
    }
    return left;
  }

  #allFiles(snapshot: Snapshot): Promise<Add[]> {
    return this.#table.engine.withSession(this.#signal, async (session) =>
      addsOf(session, `FROM ${await liveFiles(session, snapshot)} ORDER BY modificationTime, path`),
    );
  }

  async #isIn(base: Snapshot, version: number): Promise<boolean> {
    const tagged = await this.#table.log.at(version, base);
    const holdsAs = async (readAs: Snapshot): Promise<boolean> =>
      (await this.#holding(readAs, await this.#candidates(readAs, tagged))).length > 0;
    if (!readsAs(tagged, base)) return holdsAs(tagged);
    if (await holdsAs(base)) return true;
    // A column may have been dropped since, and its name given to a new one.
    const isReshaped = tagged.metadata.schemaString !== base.metadata.schemaString;
    const fits =
      isReshaped && (await this.withCondition(tagged, async () => false).catch(unlessUnreadable)) === false;
    return fits && holdsAs(tagged);
  }

  /** Statistics may leave out the rows that a deletion vector hides. */
  #candidates(readAs: Snapshot, snapshot: Snapshot): Promise<Add[]> {
    return this.#table.engine.withLockedSession(this.#signal, async (session) => {
      const files = await liveFiles(session, snapshot);
      const { filter } = await this.#bind(session, this.#table, asLive(readAs));
      return addsOf(
        session,
        `FROM (${filesMatching(readAs, files, filter)}) WHERE isWanted OR deletionVector.storageType IS NOT NULL ORDER BY modificationTime, path`,
      );
    });
  }

  async #holdingOrUnreadable(base: Snapshot, files: Add[]): Promise<Add[]> {
    const found = await this.#holding(base, files).catch(unlessUnreadable);
    if (found !== true) return found;
    if (files.length === 1) return files;
    const middle = files.length >> 1;
    return [
      ...(await this.#holdingOrUnreadable(base, files.slice(0, middle))),
      ...(await this.#holdingOrUnreadable(base, files.slice(middle))),
    ];
  }

  async #holding(base: Snapshot, files: Add[]): Promise<Add[]> {
    const keyOf = ({ path }: Add): string => `${base.metadata.schemaString}\n${path}`;
    for (const set of inSets(
      this.#table,
      files.filter((file) => !this.#verdicts.has(keyOf(file))),
    )) {
      const hits = await this.withCondition(base, (editing, condition) =>
        this.#read(editing, condition, set),
      );
      for (const [position, file] of set.entries()) this.#verdicts.set(keyOf(file), hits.has(position));
    }
    return files.filter((file) => this.#verdicts.get(keyOf(file)));
  }

  /** The positions of the files with a match. What the rows tell of the files that they came from goes into the evidence. */
  async #read(editing: Editing, condition: string, files: Add[]): Promise<Set<number>> {
    const { session, base, edit } = editing;
    const columns = edit.findColumns ?? base.schema.fields.map(({ name }) => name);
    const source = findField(base.schema, SOURCE_FILE)?.name;
    const telling = columns.filter(
      (name) => name !== source && typeof findField(base.schema, name)?.type === 'string',
    );
    const whole = files.map((file, position) => ({ ...file, deletionVector: undefined, position }));
    const hits = await session.temporary(`
      SELECT DISTINCT (${POSITION} >> 32)::INTEGER AS file, ${source ? identifier(source) : 'NULL'}::VARCHAR AS source,
        [${telling.map((name) => `${identifier(name)}::VARCHAR`).join(', ')}]::VARCHAR[] AS clue
      FROM ${await targetRows(editing, whole, source ? [...columns, source] : columns)} WHERE (${condition})`);
    const distinct = async <T>(value: string, limit = ''): Promise<T[]> =>
      (
        await session.rows<{ value: T }>(
          `SELECT DISTINCT ${value} AS value FROM ${hits} WHERE value IS NOT NULL ${limit}`,
        )
      ).map((row) => row.value);
    const { sourceFiles, clues } = this.evidence;
    for (const file of await distinct<string>('source')) sourceFiles.add(file);
    for (const clue of await distinct<string[]>(
      "list_filter(clue, lambda text: text <> '')",
      `LIMIT ${MAX_CLUES}`,
    ))
      if (clue.length > 0 && clues.size < MAX_CLUES) clues.set(clue.join('\n'), clue);
    return new Set(await distinct<number>('file'));
  }
}

/** Those of `fields` that have a value in some row of these files for which `where` holds. */
async function fieldsWithValues(
  { session, edit }: Editing,
  snapshot: Snapshot,
  files: Add[],
  fields: NestedField[],
  where: string,
): Promise<NestedField[]> {
  const columns = edit.findColumns && [
    ...edit.findColumns,
    ...fields.flatMap(({ path }) => path.slice(0, 1)),
  ];
  const { sql } = await scan(session, snapshot, files, { filter: ANY_ROW, columns });
  const tests = fields.map(({ path }, index) => `bool_or(${hasValue(snapshot.schema, path)}) AS f${index}`);
  const found = await session.row<Record<string, boolean | null>>(
    `SELECT ${tests.join(', ')} FROM (${sql}) AS ${identifier(edit.alias)} WHERE ${where}`,
  );
  return fields.filter((_, index) => found[`f${index}`]);
}

/** The constants of a condition: all of them together, or each by itself where they are alternatives. */
function cluesIn(condition: string): string[][] {
  const pieces = [
    ...condition.matchAll(/'((?:[^']|'')*)'|"(?:[^"]|"")*"|(\d+(?:\.\d+)?)|([\p{L}_][\p{L}\p{N}_]*)/gu),
  ];
  const has = (pattern: RegExp): boolean => pieces.some(([, , , word = '']) => pattern.test(word));
  const constants = pieces.flatMap(([, text, number]) => text?.replaceAll("''", "'") || number || []);
  if (constants.length === 0 || has(/^(select|from|not)$/i)) return [];
  return has(/^(or|in)$/i) ? constants.map((constant) => [constant]) : [constants];
}
