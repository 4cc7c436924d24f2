// Log cleanup takes away the entries that open receipts would be settled from. It first writes their
// loads into the receipts, and then notes their versions here, so that they do not count as a gap.
import type { Runtime } from '../base/runtime.ts';
import { StoredDocument } from '../storage/document.ts';
import type { ObjectStore } from '../storage/object-store.ts';

/** Both ends are included. */
interface Range {
  from: number;
  through: number;
}

const NONE: Range = { from: 0, through: -1 };

function settledDocument(store: ObjectStore): StoredDocument<Range> {
  return new StoredDocument(store, '_silt/settled', 'Put back an earlier copy, or delete it.');
}

/** The first version after `asOf` whose loads may be in the log and not in their receipts. */
export async function firstUnsettled(store: ObjectStore, asOf: number): Promise<number> {
  const { from, through } = (await settledDocument(store).read()) ?? NONE;
  return from <= asOf + 1 ? Math.max(asOf, through) + 1 : asOf + 1;
}

export async function noteSettled(
  store: ObjectStore,
  runtime: Runtime,
  { from, through }: Range,
): Promise<void> {
  await settledDocument(store).update({ runtime }, (noted = NONE) =>
    noted.through >= through ? undefined : { from: from <= noted.through + 1 ? noted.from : from, through },
  );
}
