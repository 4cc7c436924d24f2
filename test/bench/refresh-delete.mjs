// One side of the row refresh-delete: `refresh-delete.mjs JSON`. Each time runs until gold has followed, from the end
// of a statement that changes 100 rows of the source, or from the start of a rebuild.
const { openLake } = await import(new URL('../../dist/index.js', import.meta.url).href);
const { folder, pipeline, rows, times, change, isScattered } = JSON.parse(process.argv[2]);
const lake = await openLake(folder, {
  onWarning(message) {
    throw new Error(message);
  },
});

await lake.sql(pipeline);
await lake.pipelines.settled();
const timesMs = [];
while (timesMs.length < times) {
  const turn = timesMs.length;
  const ids = Array.from({ length: 100 }, (_, index) =>
    isScattered ? Math.floor((index * rows) / 100) + turn : Math.floor(rows / 3) + turn * 100 + index,
  );
  // The refresh must not start before the clock does.
  if (change) await lake.pipelines.heldBack(() => lake.sql(`${change} WHERE id IN (${ids.join(', ')})`));
  const startMs = performance.now();
  if (!change) await lake.sql('REFRESH silver FULL');
  await lake.pipelines.settled();
  timesMs.push(performance.now() - startMs);
}
const { rows: wrong } = await lake.sql(`
  FROM gold FULL JOIN (SELECT day, count(*) AS n, sum(amount * quantity) AS amount FROM t GROUP BY day) USING (day)
  WHERE (orders = n AND abs(total - amount) < 0.01) IS NOT TRUE`);
console.log(JSON.stringify({ timesMs, answer: wrong.length === 0 }));
await lake.close();
