// Consumers hand a stream's records to the table. Their batches repeat, overlap and race, as after a rebalance.
import type { StreamRecord } from '../../../lib/ingest/stream/record.ts';
import { type Parcel, SOURCE } from '../checker.ts';
import { parquetRows } from '../delta-reader.ts';
import { type Version, Violation } from '../history.ts';
import { MINUTE, SECOND } from '../scheduler.ts';
import type { World } from '../world.ts';
import { insist } from './calls.ts';

const BAD_ROWS = `${SOURCE}_bad_rows`;

interface Partition {
  sent: { record: StreamRecord; parcel: Parcel }[];
  /** A consumer has been told that this many are stored, so the next may start anywhere up to there. */
  acknowledged: number;
}

export class Stream {
  readonly #world: World;
  readonly #system: StreamRecord['system'];
  readonly #partitions: Partition[] = [0, 1].map(() => ({ sent: [], acknowledged: 0 }));
  #quarantined: string[] = [];

  constructor(world: World) {
    this.#world = world;
    this.#system = world.random.pick(['kafka', 'kinesis'] as const);
    world.checker.rules.set(BAD_ROWS, (version) => this.#checkBadRows(version));
  }

  async produce(): Promise<void> {
    const world = this.#world;
    const { random, scheduler } = world;
    for (const row of world.newLoadedRows()) {
      const partition = random.below(this.#partitions.length);
      const { sent } = this.#partitions[partition]!;
      const isSound = random.chance(0.85);
      const record: StreamRecord = {
        system: this.#system,
        stream: 'events',
        partition: String(partition),
        // Kinesis's sequence numbers are long, and far apart.
        offset: this.#system === 'kafka' ? BigInt(sent.length) : 10n ** 55n + 1000n * BigInt(sent.length),
        timestampMs: scheduler.nowMs,
        value: Buffer.from(JSON.stringify(isSound ? row : { id: row.id, part: row.part, n: 'many' })),
      };
      const name = `${record.system}:events/${partition}@${record.offset}`;
      const parcel = { name, rows: [row], isSound, isRecord: true };
      sent.push({ record, parcel });
      world.checker.parcels.push(parcel);
    }
    while (random.chance(0.45)) {
      scheduler.count('racing or repeated batch');
      const delayMs = random.pick([random.scale(1, SECOND), random.scale(SECOND, 6000 * MINUTE)]);
      world.spawn('a consumer', delayMs, () => this.#consume(false));
    }
    await this.#consume(true);
  }

  async #consume(readsToEnd: boolean): Promise<void> {
    const world = this.#world;
    const { random, scheduler } = world;
    const ranges = this.#partitions.map(({ sent, acknowledged }) => {
      const start = random.chance(0.5) ? acknowledged : random.below(acknowledged + 1);
      return [start, readsToEnd ? sent.length : start + random.below(sent.length - start + 1)] as const;
    });
    const batch = this.#partitions.flatMap(({ sent }, index) => sent.slice(...ranges[index]!));
    if (batch.length === 0) return;
    const records = batch.map(({ record }) => record);
    const { version } = await insist(world, `consume ${ranges.join(' ')}`, (lake) =>
      lake.table(SOURCE).consume(records),
    );
    for (const { name, isSound, committed = Infinity } of batch.map(({ parcel }) => parcel))
      if (isSound ? committed > version : !this.#quarantined.includes(name))
        throw new Violation(`An acknowledged write is not there: ${name}, in version ${version}.`);
    for (const [index, partition] of this.#partitions.entries())
      partition.acknowledged = Math.max(partition.acknowledged, ranges[index]![1]);
    scheduler.count(`batch from ${this.#system}`);
  }

  async #checkBadRows({ number, files }: Version): Promise<void> {
    const { checker, scheduler } = this.#world;
    const stored = [...files.values()].map(({ keys: [key] }) => parquetRows(checker.objects.get(key!)!));
    const names: string[] = (await Promise.all(stored)).flat().map(({ file }) => file);
    const isBad = (name: string) => checker.parcels.some((parcel) => parcel.name === name && !parcel.isSound);
    if (
      new Set(names).size < names.length ||
      !names.every(isBad) ||
      !this.#quarantined.every((name) => names.includes(name))
    )
      throw new Violation(
        `A bad record is not there once: version ${number} of ${BAD_ROWS} has ${names.join()} after ${this.#quarantined.join()}.`,
      );
    scheduler.count('record quarantined', names.length - this.#quarantined.length);
    this.#quarantined = names;
  }
}
