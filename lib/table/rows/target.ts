// Scans the rows of the table that an edit changes.
import { relative, sep } from 'node:path';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { convertTyped } from '../../formats/convert/convert-typed.ts';
import { PLAIN_READING } from '../../formats/convert/reading.ts';
import { replayHead } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { type Definition, protocolFor } from '../../protocol/features.ts';
import { toLogPath } from '../../protocol/paths.ts';
import { findField, typeName } from '../../protocol/schema/schema.ts';
import { FolderStore } from '../../storage/folder/folder-store.ts';
import { sqlOf, toSqlType } from '../../values/sql-types.ts';
import { POSITION, type Scan, scan } from '../scan/scan.ts';
import { ANY_ROW } from '../scan/skipping.ts';
import type { Table } from '../table.ts';
import type { StagedFile } from '../write/write.ts';
import type { Editing } from './partial-edit.ts';

/** A file, and its place among those that are edited together. */
export type NumberedFile = Add & { position: number };

function rewritten(sql: string, { base, edit: { definition, rewrite = {} } }: Editing): string {
  const values = definition.schema.fields.map(({ name, type }) => {
    const old = findField(base.schema, name);
    const place = { path: [name], reading: PLAIN_READING, row: 'NULL' };
    const converted =
      old &&
      (typeName(old.type) === typeName(type)
        ? identifier(old.name)
        : convertTyped(identifier(old.name), toSqlType(old.type), type, place));
    return `(${(Object.hasOwn(rewrite, name) ? rewrite[name] : converted) ?? 'NULL'})::${sqlOf(type)}`;
  });
  const names = definition.schema.fields.map(({ name }) => identifier(name));
  return `FROM (SELECT ${values.join(', ')}, ${POSITION} FROM (${sql})) AS rewritten(${names.join(', ')})`;
}

/** A FROM item under the edit's alias: the new definition's columns, of which only `columns` are read, and POSITION. */
export async function targetRows(
  editing: Editing,
  files: readonly NumberedFile[],
  columns?: readonly string[],
  isJoined = true,
): Promise<string> {
  const { session, base, edit } = editing;
  const wanted = { filter: ANY_ROW, hasPositions: true, isJoined };
  const rows = edit.rewrite
    ? rewritten((await scan(session, base, files, wanted)).sql, editing)
    : (await scan(session, { ...base, ...edit.definition }, files, { ...wanted, columns })).sql;
  return `(${rows}) AS ${identifier(edit.alias)}`;
}

/** Reads staged files back, with the table's columns. */
export function stagedRows(
  session: Session,
  table: Table,
  definition: Definition,
  files: readonly StagedFile[],
): Promise<Scan> {
  const { folder } = table.engine.scratch;
  const adds = files.map(({ localPath, ...file }, index) => ({
    ...file,
    path: toLogPath(relative(folder, localPath).replaceAll(sep, '/')),
    modificationTime: index,
    dataChange: true,
  }));
  const place = {
    name: table.name,
    store: new FolderStore(folder, table.runtime),
    neighbours: async () => [],
  };
  return scan(
    session,
    replayHead(place, { version: 0, commits: [] }, undefined, [
      {
        protocol: protocolFor(definition),
        metaData: definition.metadata,
        txns: [],
        domains: [],
        sidecars: [],
      },
    ]),
    adds,
  );
}
