// The binary forms of dates and times, which count days or microseconds from the start of 2000.
import { int32 } from '../messages.ts';

const DAY_MS = 86_400_000;
const DAY_MICROS = 86_400_000_000n;
/** The calendar repeats every 400 years, so years that a Date cannot hold are moved into one such cycle. */
const CYCLE_DAYS = 146_097;
const EPOCH_MS = Date.UTC(2000, 0, 1);
const [MAX_INT32, MAX_INT64] = [2 ** 31 - 1, 2n ** 63n - 1n];

interface TimeCodec {
  write(text: string): Buffer;
  read(bytes: Buffer): string;
}

function int64(value: bigint): Buffer {
  const out = Buffer.allocUnsafe(8);
  out.writeBigInt64BE(value);
  return out;
}

function daysOf(text: string): number {
  const [, digits, month, day] = /^(\d+)-(\d\d)-(\d\d)/.exec(text) ?? [];
  if (digits === undefined) throw new RangeError('It is not a date.');
  const year = text.endsWith(' BC') ? 1 - Number(digits) : Number(digits);
  const cycles = Math.floor((year - 2000) / 400);
  return (
    cycles * CYCLE_DAYS + (Date.UTC(year - 400 * cycles, Number(month) - 1, Number(day)) - EPOCH_MS) / DAY_MS
  );
}

function dateText(days: number, time = ''): string {
  const cycles = Math.floor(days / CYCLE_DAYS);
  const date = new Date(EPOCH_MS + (days - cycles * CYCLE_DAYS) * DAY_MS);
  const year = date.getUTCFullYear() + 400 * cycles;
  const digits = String(year > 0 ? year : 1 - year).padStart(4, '0');
  return `${digits}${date.toISOString().slice(4, 10)}${time}${year > 0 ? '' : ' BC'}`;
}

function microsOf(text: string): bigint {
  const [, sign, hours = 0, minutes = 0, seconds = 0, fraction = ''] =
    /(-?)(\d+):(\d\d):(\d\d)(?:\.(\d+))?/.exec(text) ?? [];
  const micros =
    BigInt(Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1_000_000n +
    BigInt(fraction.padEnd(6, '0'));
  return sign ? -micros : micros;
}

function clockText(micros: bigint): string {
  const seconds = micros / 1_000_000n;
  const parts = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map((part) =>
    String(part).padStart(2, '0'),
  );
  return `${parts.join(':')}.${String(micros % 1_000_000n).padStart(6, '0')}`;
}

export const DATE_CODEC: TimeCodec = {
  write: (text) => int32({ infinity: MAX_INT32, '-infinity': -MAX_INT32 - 1 }[text] ?? daysOf(text)),
  read(bytes) {
    const days = bytes.readInt32BE();
    return days === MAX_INT32 ? 'infinity' : days < -MAX_INT32 ? '-infinity' : dateText(days);
  },
};

export const TIME_CODEC: TimeCodec = {
  write: (text) => int64(microsOf(text)),
  read: (bytes) => clockText(bytes.readBigInt64BE()),
};

export function timestampCodec(zone: string): TimeCodec {
  return {
    write: (text) =>
      int64(
        { infinity: MAX_INT64, '-infinity': -MAX_INT64 - 1n }[text] ??
          BigInt(daysOf(text)) * DAY_MICROS + microsOf(text),
      ),
    read(bytes) {
      const micros = bytes.readBigInt64BE();
      if (micros === MAX_INT64) return 'infinity';
      if (micros < -MAX_INT64) return '-infinity';
      const inDay = ((micros % DAY_MICROS) + DAY_MICROS) % DAY_MICROS;
      return dateText(Number((micros - inDay) / DAY_MICROS), ` ${clockText(inDay)}${zone}`);
    },
  };
}

export const INTERVAL_CODEC: TimeCodec = {
  write(text) {
    const count = (unit: string): number => Number(new RegExp(`(-?\\d+) ${unit}`).exec(text)?.[1] ?? 0);
    return Buffer.concat([
      int64(microsOf(text)),
      int32(count('day')),
      int32(12 * count('year') + count('mon')),
    ]);
  },
  read: (bytes) =>
    `${bytes.readInt32BE(12)} months ${bytes.readInt32BE(8)} days ${bytes.readBigInt64BE()} microseconds`,
};
