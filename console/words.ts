const UNITS: [Intl.RelativeTimeFormatUnit, number][] = [
  ['year', 31_536_000],
  ['month', 2_592_000],
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
];

export function number(value: number): string {
  return value.toLocaleString('en');
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function bytes(count: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  const amount = count / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function ago(time: string, nowMs: number): string {
  const seconds = (Date.parse(time) - nowMs) / 1000;
  const [unit, length] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit && length
    ? new Intl.RelativeTimeFormat('en').format(Math.trunc(seconds / length), unit)
    : seconds > 5
      ? 'within a minute'
      : 'just now';
}

export function utc(time: string): string {
  return `${time.slice(0, 19).replace('T', ' ')} UTC`;
}

/** `STREAMING UPDATE` and `rejected_file` as a sentence starts. */
export function sentence(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replaceAll('_', ' ');
}
