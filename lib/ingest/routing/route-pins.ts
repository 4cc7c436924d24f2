// Two deliveries of one upload may read the routes on either side of a change, and each table would load it once.
// So for a while after a change, an upload's table is settled by creating one object. A delivery that read the
// routes before the change reads them again once its receipt is open, and then asks here too.
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { StoredDocument } from '../../storage/document.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';
import type { Router } from './routes.ts';
import { toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';

/** Far longer than it takes a delivery to get from reading the routes to opening its receipt. */
const PINNED_FOR_MS = 60 * 60 * 1000;
/** Far longer than any delivery that might still ask for a pin can last. */
const KEPT_MS = 7 * 24 * PINNED_FOR_MS;
const FOLDER = '.silt/route-pins/';

export function isChanging({ services }: Resolver, { changedMs }: Router): boolean {
  return services.runtime.now() < changedMs + PINNED_FOR_MS;
}

/** The table that the upload goes to: `proposed`, unless another delivery of it was first. */
export async function pinTable(
  resolver: Resolver,
  router: Router,
  delivery: Delivery,
  proposed: string,
): Promise<string> {
  const { file } = delivery;
  const upload = uploadOf(delivery);
  if (upload === undefined || !isChanging(resolver, router) || router.formerDestinationsOf(file).length === 0)
    return proposed;
  const key = FOLDER + sha256(`${file}\n${upload}`);
  const pin = new StoredDocument<{ table: string }>(resolver.storage.tables, key, 'Delete it.');
  return (await pin.create({ table: proposed })) ? proposed : ((await pin.read())?.table ?? proposed);
}

/** Points the pins of a table at its new name. */
export async function renamePins(
  { storage: { tables }, services }: Resolver,
  from: string,
  to: string,
): Promise<void> {
  await inParallel(await toArray(tables.list(FOLDER)), ({ key }) =>
    new StoredDocument<{ table: string }>(tables, key, 'Delete it.').update(services, (pin) =>
      pin?.table === from ? { table: to } : undefined,
    ),
  );
}

export async function expireRoutePins({ storage: { tables }, services }: Resolver): Promise<void> {
  const cutoffMs = services.runtime.now() - KEPT_MS;
  const pins = await toArray(tables.list(FOLDER));
  await tables.delete(pins.flatMap(({ key, modifiedMs }) => (modifiedMs < cutoffMs ? key : [])));
}
