// Other engines follow a shallow clone's paths as they are written, so its newest version has to say where the files are.
import { liveFiles } from '../../log/file-list.ts';
import { addLines, removeLines } from '../commit/file-actions.ts';
import { transact } from '../commit/transact.ts';
import { fileUrl, loggedUrl } from '../scan/file-urls.ts';
import { live, type Table } from '../table.ts';
import { asUri } from './clone.ts';

/** Commits the present paths of the files that a rename has moved, if there are any. No row changes. */
export async function repath(clone: Table): Promise<void> {
  await transact(clone, {}, (base, commit) =>
    clone.engine.withSession(undefined, async (session) => {
      const [snapshot, unchanged] = [live(base), { version: base?.version ?? -1, rows: 0 }];
      if (!snapshot) return unchanged;
      const files = await liveFiles(session, snapshot);
      const [vector, isLent] = ['deletionVector.pathOrInlineDv', "deletionVector.storageType = 'p'"];
      const fileNow = await fileUrl(session, snapshot, files);
      const vectorNow = await fileUrl(session, snapshot, `(FROM ${files} WHERE ${isLent})`, vector);
      const moved = `(FROM (
        SELECT *, nullif(${fileNow}, ${loggedUrl(snapshot, 'path')}) AS newFile,
          CASE WHEN ${isLent} THEN nullif(${vectorNow}, ${loggedUrl(snapshot, vector)}) END AS newVector
        FROM ${files}) WHERE coalesce(newFile, newVector) IS NOT NULL)`;
      if (!(await session.hasRows(`FROM ${moved}`))) return unchanged;
      const wanted = `(SELECT * REPLACE (
        coalesce(${asUri('newFile')}, path) AS path,
        if(newVector IS NULL, deletionVector, struct_update(deletionVector, pathOrInlineDv := ${asUri('newVector')})) AS deletionVector)
        FROM ${moved})`;
      const lines = Buffer.concat([
        await removeLines(session, moved, clone.runtime.now(), false),
        await addLines(session, wanted, false),
      ]);
      return commit(session, {
        operation: 'RENAME SOURCE',
        definition: snapshot,
        lines,
        readsFiles: true,
        dataChange: false,
      });
    }),
  );
}
