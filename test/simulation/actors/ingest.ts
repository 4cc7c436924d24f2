// Files land, and their events have them loaded.
import type { FileReceipt } from '../../../lib/ingest/load/receipt-view.ts';
import type { ObjectInfo } from '../../../lib/storage/object-store.ts';
import type { Parcel } from '../checker.ts';
import { Violation } from '../history.ts';
import { MINUTE } from '../scheduler.ts';
import type { World } from '../world.ts';
import { Queue } from './queue.ts';
import { update } from './writers.ts';

export class Ingest {
  readonly #world: World;
  readonly #queue: Queue<ObjectInfo>;
  readonly #files = new Map<string, Parcel[]>();

  constructor(world: World) {
    this.#world = world;
    this.#queue = new Queue(world, 'landing events', async (objects) => {
      const what = `land ${objects.map(({ key }) => key).join(' ')}`;
      const { receipts, failures } = await world.call(what, (lake) => lake.files.land(objects));
      for (const receipt of receipts) this.#checkReceipt(receipt);
      if (failures[0]) throw failures[0].error;
    });
  }

  upload(): Promise<void> {
    const { random, scheduler } = this.#world;
    const isSound = random.chance(0.85);
    scheduler.count(isSound ? 'file landed' : 'bad file landed');
    return this.#put(`t/${this.#world.serial()}.csv`, isSound);
  }

  /** Uploads a file again, with more rows at its end. */
  async grow(): Promise<void> {
    const { random, scheduler } = this.#world;
    const growable = () =>
      [...this.#files].filter(([, [first]]) => first!.isSound && Object.keys(first!.rows[0]!).length === 3);
    if (growable().length === 0) {
      await this.upload();
      await scheduler.sleep(random.scale(100, MINUTE));
      // The growth must not undo what has become of the first rows.
      if (random.chance(0.5)) await update(this.#world);
    }
    if (growable().length === 0) return;
    scheduler.count('file grown');
    return this.#put(random.pick(growable())[0], true);
  }

  async sweep(): Promise<void> {
    try {
      const { receipts, failures } = await this.#world.call('sweep', (lake) => lake.files.sweep());
      for (const receipt of receipts) this.#checkReceipt(receipt);
      if (failures[0]) throw failures[0].error;
    } catch (error) {
      this.#world.assertExcusable('sweep', error);
    }
  }

  /** The events alone must have seen to every file. */
  async checkFinished(): Promise<void> {
    const { rows } = await this.#world.call('list receipts', (lake) => lake.files.loads());
    for (const [name, parcels] of this.#files) {
      const receipts = rows.filter(({ file }) => file === name);
      const isWaiting =
        receipts.some(({ status }) => status === 'pending') ||
        (!this.#holdsPurgedRow(name) &&
          parcels.some(({ isSound, committed }) => isSound && committed === undefined));
      if (isWaiting || receipts.length === 0 || receipts.length > parcels.length)
        throw new Violation(`Work did not finish: ${name} has the receipts ${JSON.stringify(receipts)}.`);
      for (const receipt of receipts) this.#checkReceipt(receipt);
    }
  }

  async #put(name: string, isSound: boolean): Promise<void> {
    const { checker, cloud } = this.#world;
    const rows = isSound && !this.#files.has(name) ? this.#world.newLoadedRows() : this.#world.newRows();
    const parcel = { name, rows, isSound };
    const parcels = [...(this.#files.get(name) ?? []), parcel];
    const lines = [
      Object.keys(rows[0]!).join(),
      ...parcels.flatMap((each) => each.rows.map((row) => Object.values(row).join())),
      isSound ? '' : '0,0,many\n',
    ];
    checker.parcels.push(parcel);
    this.#files.set(name, parcels);
    await cloud.bucket.put(`landing/${name}`, Buffer.from(lines.join('\n')));
    this.#queue.send({ ...(await cloud.bucket.head(`landing/${name}`))!, key: name });
  }

  /** Such a file is never loaded again, even if it has grown. */
  #holdsPurgedRow(name: string): boolean {
    const ids = [...this.#world.checker.purges.values()];
    return this.#files.get(name)!.some(({ rows }) => rows.some(({ id }) => ids.includes(id!)));
  }

  #checkReceipt({ file, status, version, error }: FileReceipt): void {
    const parcels = this.#files.get(file)!;
    const versions = parcels.map(({ committed }) => committed);
    // A restore makes a load `removed`, and an upload that a longer one overtook is `superseded`.
    const isRight = parcels[0]!.isSound
      ? (['committed', 'duplicate', 'removed'].includes(status) && versions.includes(version ?? undefined)) ||
        (status === 'superseded' && parcels.length > 1) ||
        (status === 'rejected' && this.#holdsPurgedRow(file) && !!error?.includes('PURGE'))
      : status === 'rejected';
    if (!isRight)
      throw new Violation(
        `A receipt is wrong: ${file} is ${status} (${error ?? version}), and was loaded in ${versions.join()}.`,
      );
  }
}
