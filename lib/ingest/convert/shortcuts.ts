// Two quick ways to stage files that need no conversion. Where either declines, the files are converted.
import { present, sum } from '../../base/collections.ts';
import type { Session } from '../../engine/session.ts';
import { typeSql } from '../../engine/types.ts';
import type { CopiedColumn } from '../../formats/parquet/copy.ts';
import type { Definition } from '../../protocol/features.ts';
import { type StagedFiles, stageFiles } from '../../table/write/write.ts';
import { sqlOf } from '../../values/sql-types.ts';
import { type Conversion, mayBeCopied } from './convert.ts';
import { isLineage } from '../place/lineage.ts';
import { plainRows } from './plain-rows.ts';
import type { FilePlan } from '../schema/plan.ts';

async function copied(
  session: Session,
  definition: Definition,
  { input, columns }: FilePlan,
  { fields, ingestedAtMs }: Conversion,
): Promise<StagedFiles | undefined> {
  const { source } = input;
  const kept = fields.flatMap((field): CopiedColumn[] => {
    const { name, type } = field;
    if (typeof type !== 'string' || type === 'void') return [];
    if (isLineage(field))
      return [{ name, type, constant: type === 'string' ? input.file : BigInt(ingestedAtMs) * 1000n }];
    const column = columns.get(name.toLowerCase());
    const stated = column?.origin === 'cell' && source.columns[column.index]?.type;
    return stated && typeSql(stated) === sqlOf(type) ? [{ name, type, index: column.index }] : [];
  });
  if (kept.length < fields.length) return undefined;
  const file = await (
    await import('../../table/write/write-copy.ts')
  ).stageCopy(session, definition, source, kept);
  return file && { files: [file], definition };
}

/** The rest of a large file is checked while DuckDB reads it. */
async function plain(
  session: Session,
  definition: Definition,
  group: readonly FilePlan[],
  conversion: Conversion,
): Promise<StagedFiles | undefined> {
  const rows = plainRows(group, conversion);
  if (!rows || !(await rows.holds('start'))) return undefined;
  const bytes = sum(group.map(({ input }) => input.source.size));
  const staging = stageFiles(session, definition, rows, bytes);
  const checking = rows.holds('all');
  await Promise.allSettled([staging, checking]);
  return (await checking) ? staging : undefined;
}

export function stageQuickly(
  session: Session,
  definition: Definition,
  group: readonly FilePlan[],
  conversion: Conversion,
): Promise<StagedFiles | undefined> {
  const first = present(group[0]);
  return group.length === 1 && mayBeCopied(first.input.source)
    ? copied(session, definition, first, conversion)
    : plain(session, definition, group, conversion);
}
