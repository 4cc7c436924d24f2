import { PLAIN_READING } from '../formats/reading.ts';
import { spelledKey } from './field-marks.ts';
import { hasCode } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import { asMisfit, type Misfit } from '../formats/misfit.ts';
import { liveFiles } from '../log/file-list.ts';
import { damaged, type Snapshot } from '../log/snapshot.ts';
import type { Definition } from '../protocol/features.ts';
import { assignedRows } from '../table/insert.ts';
import { scan } from '../table/scan.ts';
import { type StagedFile, stageFiles } from '../table/write.ts';

/** The table's rows in its widened types, or the stored value that one of them cannot hold. */
export async function rewriteTable(
  session: Session,
  base: Snapshot,
  widened: Definition,
  timeZone: string,
): Promise<StagedFile[] | Misfit> {
  try {
    const rows = await scan(session, base, await liveFiles(session, base));
    const names = base.schema.fields.map(({ name }) => name);
    const { files } = await stageFiles(
      session,
      widened,
      assignedRows(widened.schema, rows, names, {
        reading: { ...PLAIN_READING, timeZone },
        keyOf: (path) => spelledKey(base.schema, path),
      }),
      rows.inputBytes,
    );
    return files;
  } catch (error) {
    const misfit = asMisfit(error);
    if (misfit) return misfit;
    // The dropped file is not to blame for these.
    throw hasCode(error, 'query_failed', 'not_found') ? damaged(base.name, error.message, error) : error;
  }
}
