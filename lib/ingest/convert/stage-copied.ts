// Stages a Parquet file that needs no conversion. Where this declines, the file is converted.
import type { Session } from '../../engine/session.ts';
import { typeSql } from '../../engine/types.ts';
import type { CopiedColumn } from '../../formats/parquet/copy.ts';
import type { Definition } from '../../protocol/features.ts';
import type { StagedFiles } from '../../table/write/write.ts';
import { sqlOf } from '../../values/sql-types.ts';
import type { Conversion } from './convert.ts';
import { isLineage } from '../place/lineage.ts';
import type { FilePlan } from '../schema/plan.ts';

export async function stageCopied(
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
