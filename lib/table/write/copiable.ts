// Checks that a data file's rows can be copied to a new file without harm, before a rewrite does so.
import { unescape } from 'node:querystring';
import { SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import { type Add, CHECKSUM_TAG } from '../../protocol/actions.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import { checksumOf, OTHER_BYTES, SMALL_FILE_BYTES } from '../../storage/folder/file-identity.ts';
import { chooseFiles } from '../scan/chosen-files.ts';
import { asFiles } from '../commit/file-actions.ts';
import { localPaths } from '../scan/local-paths.ts';
import { scan } from '../scan/scan.ts';
import { ANY_ROW } from '../scan/skipping.ts';

/** A scan verifies only small files. Damage in a large one must not pass into a new file, which would hide it. */
async function assertUnchanged({ name, store }: Snapshot, adds: readonly Add[]): Promise<void> {
  for (const { path, size, tags } of isReadInPlace(store) ? adds : []) {
    const logged = tags?.[CHECKSUM_TAG];
    if (!logged || size <= SMALL_FILE_BYTES) continue;
    const key = unescape(path);
    // One that is missing, or is another table's, is left to the scan.
    if ((await store.head(key)) && (await checksumOf(store.url(key), size)) !== logged)
      throw damaged(name, `the data file ${key} ${OTHER_BYTES}.`);
  }
}

/** DuckDB reads a variant that is JSON's null as SQL's NULL, so a copy of its row would change it for other engines. */
export async function assertCopiable(
  session: Session,
  snapshot: Snapshot,
  adds: readonly Add[],
): Promise<void> {
  await assertUnchanged(snapshot, adds);
  const twins = physical(snapshot).schema.fields;
  for (const [index, { name, type }] of snapshot.schema.fields.entries()) {
    if (type !== 'variant' || adds.length === 0) continue;
    const files = asFiles(adds.map((add) => ({ ...add, deletionVector: undefined })));
    const { sql } = await scan(session, snapshot, files, { filter: ANY_ROW, columns: [name] });
    const chosen = await chooseFiles(session, snapshot, `SELECT *, true AS isWanted FROM ${files}`, {});
    const { isLossy } = await session.row<{ isLossy: boolean | null }>(`
      SELECT sum(row_group_num_rows - coalesce(stats_null_count, 0)) > (SELECT count(${identifier(name)}) FROM (${sql})) AS isLossy
      FROM parquet_metadata(${await localPaths(session, snapshot, chosen, [])})
      WHERE path_in_schema = ${literal(`${twins[index]?.name}, metadata`)}`);
    if (!isLossy) continue;
    throw new SiltError(
      'unsupported_feature',
      `Siltlake cannot copy the rows of ${snapshot.name}: its variant column ${name} holds JSON's null, which would become SQL's NULL. Make this change with Spark.`,
    );
  }
}
