// Release 0.1.0 put no mark on a nested field that a file added to a declared struct. While the log has the commit
// that added it, that tells it from a declared one.
import type { Snapshot } from '../../log/snapshot.ts';
import type { CommitInfo } from '../../protocol/actions.ts';
import { INFERRED } from '../../protocol/schema/field-metadata.ts';
import { hasFieldAt, childFields, withFieldAt } from '../../protocol/schema/field-paths.ts';
import { type DataType, isStruct, type StructType } from '../../protocol/schema/schema.ts';
import type { Table } from '../../table/table.ts';
import { entriesFrom } from '../vacuum/named-files.ts';
import { unlessUnreadable } from './past-files.ts';

/** The nested fields that have no mark, and are inside no field from a file. */
function unmarkedPaths(type: DataType, above: string[] = []): string[][] {
  return childFields(type).flatMap(({ name, type: inner, metadata }) => {
    const path = [...above, name];
    if (metadata[INFERRED] === true) return [];
    const isUnmarked = above.length > 0 && isStruct(type) && !(INFERRED in metadata);
    return [...(isUnmarked ? [path] : []), ...unmarkedPaths(inner, path)];
  });
}

/** Whether the commit loaded a file or a body. Our INSERT is a WRITE too, but it adds no field. */
function isLoad({ operation, engineInfo, siltLoads = [] }: CommitInfo = {}): boolean {
  const isOurWrite = operation === 'WRITE' && String(engineInfo).startsWith('Siltlake/');
  return isOurWrite || siltLoads.some(({ uploadedUs }) => uploadedUs !== undefined);
}

/** The table's schema, with a mark on each such field. It is the same object where there is none. */
export async function withOriginsMarked({ log }: Table, base: Snapshot): Promise<StructType> {
  let open = unmarkedPaths(base.schema);
  let marked = base.schema;
  const commits = open.length > 0 ? await log.readCommits(await entriesFrom(base, 0)) : [];
  const changes = commits.filter(({ metaData, version }) => metaData && version <= base.version);
  for (const [index, { version, commitInfo }] of [...changes.entries()].toReversed()) {
    // Such a statement declares every field anew.
    if (open.length === 0 || /CREATE|REPLACE|CLONE/.test(commitInfo?.operation ?? '')) break;
    const earlier = changes[index - 1]?.metaData;
    const before = earlier
      ? (JSON.parse(earlier.schemaString) as StructType)
      : version === 0 || (await log.at(version - 1, base).then(({ schema }) => schema, unlessUnreadable));
    if (before === true) break;
    const added = isLoad(commitInfo) ? open.filter((path) => !hasFieldAt(before, path)) : [];
    for (const path of added)
      marked = withFieldAt(marked, path, (field) => ({
        ...field,
        metadata: { ...field.metadata, [INFERRED]: true },
      }));
    open = open.filter((path) => hasFieldAt(before, path));
  }
  return marked;
}
