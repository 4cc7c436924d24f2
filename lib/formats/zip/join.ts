// Makes one source of an archive's members, so that they are one load: all of their rows go in, or none.
import { groupBy, present, sum } from '../../base/collections.ts';
import { hasCode, shown, SiltError } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { typeSql } from '../../engine/types.ts';
import { columnName } from '../../protocol/schema/schema.ts';
import { displayText } from '../../values/value-text.ts';
import { jsonEntries, jsonScalar } from '../json/json-sql.ts';
import { badFile, readAs, type Source, type SourceColumn, type SourceOptions } from '../source.ts';

export interface OpenMember {
  name: string;
  source: Source;
  /** From the `key=value` folders of its path. */
  folderColumns: { header: string; value: string | null }[];
}

/** Members that one query reads. */
type Group = [OpenMember, ...OpenMember[]];

/** The members' rows, as one query. */
type Joined = Pick<Source, 'format' | 'columns' | 'isCommaSeparated'> & { selects: string[] };

/** Names the member in a fault of its own. */
export function inMember<T>(name: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    if (!hasCode(error, 'bad_file', 'limit_exceeded', 'column_mismatch')) throw error;
    throw new SiltError(error.code, worded`In its member ${shown(name)}: ${error.wording}`, { cause: error });
  });
}

function rowsOf(group: Group): string {
  return `(${group[0].source.read(group.map(({ source }) => source.path))})`;
}

function perMember(group: Group, valueOf: (member: OpenMember) => string | null): string {
  return `(${literal(group.map(valueOf))}::VARCHAR[])[file::BIGINT + 1]`;
}

function joinRecords(groups: Group[]): Joined {
  const selects = groups.map((group) => {
    const json = group[0].folderColumns.reduce((object, { header }, index) => {
      const entry = perMember(group, ({ folderColumns }) => {
        const value = folderColumns[index]?.value ?? null;
        return `{${JSON.stringify(header)}:${/^(0|[1-9]\d*)$/.test(value ?? '') ? value : JSON.stringify(value)}`;
      });
      return `CASE WHEN list_contains(json_keys(json), ${literal(header)}) THEN ${object}
        ELSE ${entry} || regexp_replace(',' || (${object})[2:], '^,\\s*}', '}') END`;
    }, 'json');
    return `SELECT 0 AS file, ${json} AS json FROM ${rowsOf(group)}`;
  });
  return { format: 'json', columns: [], selects };
}

/** Among tables, a JSON member's keys are its columns. */
async function asCells(session: Session, member: OpenMember): Promise<OpenMember> {
  if (member.source.format !== 'json') return member;
  const source = (await inMember(member.name, Promise.resolve(member.source.repair?.()))) ?? member.source;
  const keys = await session.rows<{ key: string }>(`
    SELECT key FROM (SELECT unnest(keys) AS key, unnest(range(len(keys))) AS position
      FROM (SELECT json_keys(json) AS keys FROM (${source.read([source.path])})))
    GROUP BY key ORDER BY max(position), key LIMIT ${session.limits.columns + 1}`);
  const cells = keys.map(({ key }, index) => `, ${jsonScalar(`entries[${literal(key)}]`)} AS c${index}`);
  const read = (paths: string[]): string => `SELECT file ${cells.join('')}
    FROM (SELECT file, coalesce(${jsonEntries('json')}, error('a record has a key twice')) AS entries FROM (${source.read(paths)}))`;
  const columns = keys.map(({ key }) => ({ header: key }));
  return { ...member, source: { ...readAs(source, read), layout: source.path, columns, repair: undefined } };
}

/** In lower case, the names that one member spells in two ways. Their spelling, not their order, tells them apart. */
function namesToldByCase(groups: Group[]): Set<string> {
  return new Set(
    groups.flatMap(([{ source }]) => {
      const names = new Set(source.columns.map(({ header }, index) => columnName(header, index)));
      const spellings = groupBy([...names], (name) => name.toLowerCase());
      return [...spellings].flatMap(([key, { length }]) => (length > 1 ? key : []));
    }),
  );
}

/** A group's columns with the SQL for each, by a name that is the same in every member that has the column. */
function cellsOf(group: Group, toldByCase: Set<string>): Map<string, SourceColumn & { sql: string }> {
  const [{ source, folderColumns }] = group;
  const cells = new Map<string, SourceColumn & { sql: string }>();
  for (const [index, column] of source.columns.entries()) {
    const name = columnName(column.header, index);
    let key = toldByCase.has(name.toLowerCase()) ? name : name.toLowerCase();
    while (cells.has(key)) key += ' again';
    cells.set(key, { ...column, sql: `c${index}` });
  }
  for (const [index, { header }] of folderColumns.entries()) {
    const key = columnName(header, index).toLowerCase();
    const sql = perMember(group, (member) => member.folderColumns[index]?.value ?? null);
    if (!cells.has(key)) cells.set(key, { header, sql });
  }
  return cells;
}

/** A member may have more columns than the others, or fewer. One that has both is another table's. */
function assertOneTable(groups: Group[], headers: string[][], { key = [] }: SourceOptions): void {
  const widest = headers.reduce(
    (most, own, index) => (own.length > present(headers[most]).length ? index : most),
    0,
  );
  const all = new Set(headers[widest]);
  for (const [index, own] of headers.entries()) {
    const names = `The members ${shown(present(groups[widest])[0].name)} and ${shown(present(groups[index])[0].name)}`;
    if (own.some((header) => !all.has(header)))
      throw new SiltError(
        'column_mismatch',
        `${names} have different columns, and an archive is one load into one table. Send them apart.`,
      );
    // The rows of the narrower one would put nulls in the columns that it lacks.
    if (key.length > 0 && own.length < all.size)
      throw new SiltError(
        'column_mismatch',
        `${names} would update different columns of the table's rows. Send them apart.`,
      );
  }
}

/** Beside a member whose decimal mark must be the point, `1,234` in another could be read wrongly. */
async function assertNoDecimalComma(session: Session, group: Group): Promise<void> {
  const found =
    await session.rows(`SELECT 1 FROM (SELECT unnest([*COLUMNS('^c\\d+$')]) AS cell FROM ${rowsOf(group)})
    WHERE regexp_matches(cell, '^\\W*\\d[\\d. '']*,\\d+\\W*$') LIMIT 1`);
  if (found.length > 0)
    throw badFile(
      `The member ${shown(group[0].name)} writes numbers with a comma, and others are of another format. Send them apart.`,
    );
}

/** One column for what several members have under one header. */
function sharedColumn(all: SourceColumn[]): SourceColumn {
  const { type, ...first } = present(all[0]);
  if (all.every((other) => other.type && type && typeSql(other.type) === typeSql(type)))
    return { ...first, type };
  // What any member shows of its cells holds for the column.
  const shownByAny = all.flatMap((column) => Object.entries(column).filter(([, value]) => value === true));
  const hasStrings = all.some((other) => other.type && typeSql(other.type) === 'VARCHAR');
  return { ...first, durations: undefined, holdsText: hasStrings, ...Object.fromEntries(shownByAny) };
}

async function joinCells(session: Session, groups: Group[], options: SourceOptions): Promise<Joined> {
  const toldByCase = namesToldByCase(groups);
  const cells = groups.map((group) => cellsOf(group, toldByCase));
  assertOneTable(
    groups,
    cells.map((own) => [...own].flatMap(([key, { header }]) => (header === '' ? [] : key))),
    options,
  );
  const columns = [
    ...groupBy(
      cells.flatMap((own) => [...own]),
      ([key]) => key,
    ),
  ].map(([key, entries]) => {
    return { key, column: sharedColumn(entries.map(([, { sql: _, ...column }]) => column)) };
  });
  const selects = groups.map((group, at) => {
    const values = columns.map(({ key, column }, index) => {
      const cell = cells[at]?.get(key);
      // Where members differ on a column's type, it is read as text, from which every value converts exactly.
      const value = cell?.type && !column.type ? displayText(cell.sql, cell.type) : cell?.sql;
      return `${value ?? 'NULL'} AS c${index}`;
    });
    return `SELECT 0 AS file, ${values.join(', ')} FROM ${rowsOf(group)}`;
  });
  const formats = new Set(groups.map(([{ source }]) => source.format));
  const [only] = formats.size === 1 ? formats : [];
  const mayHaveComma = groups.filter(([{ source }]) => source.format === 'csv' && !source.isCommaSeparated);
  const hasPoints = mayHaveComma.length < groups.length;
  if (hasPoints) for (const group of mayHaveComma) await assertNoDecimalComma(session, group);
  return {
    format: only ?? 'csv',
    columns: columns.map(({ column }) => column),
    isCommaSeparated: hasPoints,
    selects,
  };
}

/** DuckDB limits how deep a query may be, and a chain of unions is as deep as it is long. */
function unionOf(selects: string[]): string {
  const half = selects.length >> 1;
  return half === 0
    ? present(selects[0])
    : `(${unionOf(selects.slice(0, half))}) UNION ALL (${unionOf(selects.slice(half))})`;
}

/** Finds the member that a row of the whole is from, and the row's number there. */
function rowFinder(session: Session, groups: Group[]): (row: number) => Promise<[OpenMember, number]> {
  const count = async (): Promise<{ member: OpenMember; rows: number }[]> => {
    const counts = [];
    for (const group of groups)
      for (const { file, rows } of await session.rows<{ file: number; rows: number }>(
        `SELECT file::INTEGER AS file, count(*)::DOUBLE AS rows FROM ${rowsOf(group)} GROUP BY ALL ORDER BY file`,
      ))
        counts.push({ member: present(group[file]), rows });
    return counts;
  };
  let counting: ReturnType<typeof count> | undefined;
  return async (row) => {
    let left = row;
    const found = (await (counting ??= count())).find(({ rows }) => left <= rows || ((left -= rows), false));
    return [present(found).member, left];
  };
}

/** The members, mended where they can be. Throws the fault of the first that cannot be read. */
async function repaired(session: Session, members: OpenMember[]): Promise<OpenMember[]> {
  const mended: OpenMember[] = [];
  for (const member of members) {
    const source = await inMember(member.name, Promise.resolve(member.source.repair?.()));
    mended.push({ ...member, source: source ?? member.source });
    session.throwIfStopped();
  }
  return mended;
}

export async function joinMembers(
  session: Session,
  opened: OpenMember[],
  options: SourceOptions,
): Promise<Source> {
  const isJson = opened.every(({ source }) => source.format === 'json');
  const alike: OpenMember[] = [];
  for (const member of opened) alike.push(isJson ? member : await asCells(session, member));
  const layoutOf = ({ source, folderColumns }: OpenMember): string =>
    JSON.stringify([source.layout, folderColumns.map(({ header }) => header)]);
  const groups = [...groupBy(alike, layoutOf).values()] as Group[];
  const members = groups.flat();
  const sources = members.map(({ source }) => source);
  const [first] = present(groups[0]);
  const find = rowFinder(session, groups);
  const named: Pick<Source, 'locate' | 'memberAt' | 'repair'> = {
    async locate(row) {
      const [{ name, source }, own] = await find(row);
      return { ...(await source.locate(own)), member: name };
    },
    memberAt: async (row) => (await find(row))[0].name,
    repair: async () => ({
      ...(await joinMembers(session, await repaired(session, opened), options)),
      repair: undefined,
    }),
  };
  // A lone member keeps its faster ways of being read.
  if (members.length === 1 && first.folderColumns.length === 0) return { ...first.source, ...named };

  const { selects, ...joined } = isJson ? joinRecords(groups) : await joinCells(session, groups, options);
  const { stated, statedKeys } = first.source;
  const sql = `FROM (${unionOf(selects)})`;
  const statedRows = sum(sources.map((source) => source.statedRows ?? Number.NaN));
  const linesOf = ({ lines, ...source }: Source): string =>
    lines ?? `SELECT row_number() OVER () AS line FROM (${source.read([source.path])})`;
  async function* records(): ReturnType<NonNullable<Source['records']>> {
    for (const source of sources) yield* present(source.records)();
  }
  return {
    ...joined,
    ...named,
    ...(sources.every(({ layout }) => layout === first.source.layout) && { stated, statedKeys }),
    hasOptionalColumns: sources.every(({ hasOptionalColumns }) => hasOptionalColumns),
    layout: first.source.path,
    path: first.source.path,
    size: sum(sources.map(({ size }) => size)),
    statedRows: Number.isNaN(statedRows) ? undefined : statedRows,
    notes: [...new Set(sources.flatMap(({ notes }) => notes))].slice(0, 20),
    read: () => sql,
    ...(sources.every((source) => source.records) ? { records } : { lines: unionOf(sources.map(linesOf)) }),
  };
}
