// A CSV file of several row groups, whose columns between them need every encoding that the kernel writes.
export const LARGE_TEXT_COLUMNS = `id BIGINT, wide BIGINT, small INT, tiny TINYINT, x DOUBLE, cents DECIMAL(7,2), money DECIMAL(38,6),
  paid BOOLEAN, day DATE, seen TIMESTAMP, wall TIMESTAMP_NTZ, tag STRING, note STRING`;

/** The cells of a row, spelled as DuckDB prints their values. */
export function largeTextRow(id: number): (string | null)[] {
  const mixed = Math.imul(id, 0x9e3779b1) >>> 0;
  const time = new Date(Date.UTC(1969, 11, 1) + id * 61_000 + 123)
    .toISOString()
    .slice(0, 23)
    .replace('T', ' ');
  const cells = [
    id,
    BigInt.asIntN(64, BigInt(mixed) * 0x9e3779b97f4a7c15n),
    (mixed >> 8) - id,
    ((id >> 9) % 256) - 128,
    (mixed - 2 ** 31 + 0.5) / 7,
    `${(mixed % 19_999) - 9999 || 1}.${String(id % 100).padStart(2, '0')}`,
    `${id - 5000 || 1}.000001`,
    mixed % 3 === 0,
    new Date((mixed % 30_000) * 86_400_000).toISOString().slice(0, 10),
    `${time}+00`,
    time,
    `${String(Math.floor(id / 1000)).padStart(4, '0')} é`,
    `${'👍'.repeat(id % 5000 === 0 ? 200 : 0)}say "${mixed.toString(36)}",\nplease`,
  ];
  return cells.map((cell, at) => (at > 0 && (mixed >> 4) % 13 === at ? null : String(cell)));
}

export function largeText(rows: number) {
  const header = [...LARGE_TEXT_COLUMNS.matchAll(/([a-z]+) [A-Z]/g)].map(([, name]) => name).join();
  const spell = (cell: string | null) =>
    cell?.includes('"') ? `"${cell.replaceAll('"', '""')}"` : (cell ?? '');
  return `${header}\n${Array.from({ length: rows }, (_, id) => `${largeTextRow(id).map(spell).join()}\n`).join('')}`;
}
