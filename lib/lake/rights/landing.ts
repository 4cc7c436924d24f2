// The lake loads whatever lies in landing, so a user's rights are checked before a file gets there.
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { tableForFolder } from '../../ingest/landing/landing-path.ts';
import { qualified } from '../../catalog/names.ts';
import { tableNamed } from '../../ingest/landing/dispatch.ts';
import { readRouter, type Router } from '../../ingest/routing/routes.ts';
import { amendReceipt } from '../../ingest/moves/move-loads.ts';

/** `files` are paths under landing/. A route may take one to another table than its folder names. */
export async function assertMayLand(
  parent: Resolver,
  router: Router,
  files: readonly string[],
): Promise<void> {
  if (!parent.user) return;
  const resolver = parent.forRequest({});
  const folders = new Map(files.map((file) => [router.destinationOf(file), file]));
  for (const [destination, file] of folders) {
    if (destination !== '' && (await resolver.may(destination, 'append'))) {
      resolver.audit('append', 'allowed', { table: destination });
      continue;
    }
    // The refusal speaks of the table that the caller named, and gives no route away.
    const named = qualified(tableForFolder(file.split('/')[0] ?? ''));
    await resolver.resolve(named, 'append');
    throw new SiltError('access_denied', `${file} would not go to ${named}. Give it another name.`);
  }
}

/** Has the history name the user for the file that they are about to put in landing. */
export async function noteUploader(
  resolver: Resolver,
  file: string,
  upload: { sha256: string } | { untilMs: number },
): Promise<void> {
  if (!resolver.user) return;
  const uploader = { name: resolver.user.name, ...upload };
  const table = await tableNamed(resolver.asOwner(), (await readRouter(resolver)).destinationOf(file));
  await amendReceipt(table, file, (receipt) => ({ ...receipt, uploader }));
}
