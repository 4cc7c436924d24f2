// Finds the rows to be purged: in live files, behind deletion vectors, in old and uncommitted files, and under tags.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { fileListLiteral, identifier } from '../../base/quote.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { DERIVATION } from '../../protocol/properties/properties.ts';
import { hasFieldAt } from '../../protocol/schema/field-paths.ts';
import { readsAs } from '../../protocol/schema/read-compatibility.ts';
import { type Evidence, NEVER_MET, NO_REQUIREMENT } from '../../receipts/evidence.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import { inSets } from '../../table/rows/editor.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { filesMatching } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import { hadOtherLayouts, pastOf, unlessUnreadable } from './past-files.ts';
import { withOriginsMarked } from './field-origins.ts';
import { fieldsFromFiles, isInUse, type NestedField } from './fields.ts';
import { type FileResult, type FileWork, MAX_CLUES } from './file-work.ts';
import { requirementOf } from './requirement.ts';
import { type RoundOptions, Rounds } from './rounds.ts';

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

/** Where a file's deletion vector must not hide any row. */
function whole(files: readonly Add[]): Add[] {
  return files.map((file) => ({ ...file, deletionVector: undefined }));
}

/** One purge's search of one table. */
export class Search {
  readonly evidence: Evidence = {
    sourceFiles: new Set(),
    clues: new Map(),
    requirement: NO_REQUIREMENT,
    columns: [],
    quotedFields: [],
    isMetIn: (path) => this.#isMetIn(path),
  };
  readonly rounds: Rounds;
  readonly #table: Table;
  readonly #signal: AbortSignal | undefined;

  constructor(table: Table, options: RoundOptions) {
    this.rounds = new Rounds(table, options);
    this.#table = table;
    this.#signal = options.signal;
  }

  async traces(base: Snapshot): Promise<Traces> {
    const holding = await this.#holding(base, await this.#candidates(base, base));
    const { old, uncommitted, isInDoubt } = await this.rounds.withCondition(
      base,
      async (editing, condition) => {
        await this.#noteCondition(editing, condition);
        return pastOf(editing);
      },
    );
    const rewritten = await this.rounds.rewrittenPaths();
    const others = old.filter(({ path }) => !rewritten.has(path));
    const past = await this.#holding(base, others, { mayBeUnreadable: true });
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

  async #noteCondition(editing: Editing, condition: string): Promise<void> {
    const { session, base, edit } = editing;
    const columns = edit.findColumns ?? base.schema.fields.map(({ name }) => name);
    // Such as the `WHERE false` that finishes an interrupted purge.
    const isNeverMet =
      edit.findColumns?.length === 0 && !(await session.hasRows(`SELECT 1 WHERE (${condition})`));
    this.evidence.columns = columns;
    this.evidence.requirement = isNeverMet ? NEVER_MET : await requirementOf(editing, condition, MAX_CLUES);
    for (const clue of cluesIn(condition)) this.evidence.clues.set(clue.join('\n'), clue);
  }

  async #isMetIn(path: string): Promise<boolean> {
    const base = present(await this.#table.log.latest());
    return this.rounds.withCondition(base, ({ session, edit: { alias } }, condition) =>
      session.hasRows(
        `FROM read_parquet(${fileListLiteral([path])}) AS ${identifier(alias)} WHERE (${condition})`,
      ),
    );
  }

  /** The fields from files that the erased rows had, or may have had. `isInDoubt` says that some of those rows cannot be read. */
  async #erasedFields(base: Snapshot, files: Add[], isInDoubt: boolean): Promise<NestedField[]> {
    const all = fieldsFromFiles({ ...base, schema: await withOriginsMarked(this.#table, base) });
    const had = await this.#withValues(base, whole(files), all, 'erased');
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
      const rows = snapshot === base ? 'kept' : { version: snapshot.version };
      const sets = asked().length > 0 ? inSets(this.#table, await this.#allFiles(snapshot)) : [];
      // The first files usually have every field, so the rounds start small.
      for (let count = 1; sets.length > 0 && asked().length > 0; count *= 2) {
        const found = await this.#withValues(base, sets.splice(0, count).flat(), asked(), rows);
        left = left.filter((field) => !found.has(field));
      }
    }
    return left;
  }

  async #withValues(
    base: Snapshot,
    files: Add[],
    fields: NestedField[],
    rows: Extract<FileWork, { kind: 'fields' }>['rows'],
  ): Promise<Set<NestedField>> {
    const results = fields.length > 0 ? await this.#read(base, { kind: 'fields', fields, rows }, files) : [];
    return new Set(results.flatMap((result) => result.fields ?? []).map((index) => present(fields[index])));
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
      isReshaped &&
      (await this.rounds.withCondition(tagged, async () => false).catch(unlessUnreadable)) === false;
    return fits && holdsAs(tagged);
  }

  /** Statistics may leave out the rows that a deletion vector hides. */
  #candidates(readAs: Snapshot, snapshot: Snapshot): Promise<Add[]> {
    return this.rounds.withCondition(readAs, async ({ session, edit: { filter } }) => {
      const files = await liveFiles(session, snapshot);
      return addsOf(
        session,
        `FROM (${filesMatching(readAs, files, filter)}) WHERE isWanted OR deletionVector.storageType IS NOT NULL ORDER BY modificationTime, path`,
      );
    });
  }

  /** The files with a match. What the rows tell of the files that they came from goes into the evidence. */
  async #holding(base: Snapshot, files: Add[], how?: { mayBeUnreadable: boolean }): Promise<Add[]> {
    const results = await this.#read(base, { kind: 'find', ...how }, whole(files));
    const { sourceFiles, clues } = this.evidence;
    for (const result of results) {
      for (const file of result.sourceFiles ?? []) sourceFiles.add(file);
      for (const clue of result.clues ?? [])
        if (clue.length > 0 && clues.size < MAX_CLUES) clues.set(clue.join('\n'), clue);
    }
    const paths = new Set(
      results.flatMap(({ holding = [], unreadable = [] }) => [...holding, ...unreadable]),
    );
    return files.filter(({ path }) => paths.has(path));
  }

  #read(base: Snapshot, work: FileWork, files: Add[]): Promise<FileResult[]> {
    return this.rounds.run(base, work, files, (left) => inSets(this.#table, left));
  }
}

/** The constants that a condition asks for: all of them together, or each by itself where they are alternatives. A bound is none. */
function cluesIn(condition: string): string[][] {
  const pieces = [
    ...condition.matchAll(
      /'((?:[^']|'')*)'|"(?:[^"]|"")*"|(\d+(?:\.\d+)?)|([\p{L}_][\p{L}\p{N}_]*|->>?|[<>!])/gu,
    ),
  ];
  const has = (pattern: RegExp): boolean => pieces.some(([, , , word = '']) => pattern.test(word));
  const constants = pieces.flatMap(([, text, number]) => text?.replaceAll("''", "'") || number || []);
  if (constants.length === 0 || has(/^(select|from|not|between|[<>!])$/i)) return [];
  return has(/^(or|in)$/i) ? constants.map((constant) => [constant]) : [constants];
}
