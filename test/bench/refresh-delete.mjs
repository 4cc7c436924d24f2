// The row refresh-delete: `refresh-delete.mjs JSON`. Each time runs until gold has followed, from the commit of a
// delete in the source, or from the start of a rebuild.
const { openLake } = await import(new URL('../../dist/index.js', import.meta.url).href);
const { folder, pipeline, rows, times, rebuilds } = JSON.parse(process.argv[2]);
const lake = await openLake(folder, {
  onWarning(message) {
    throw new Error(message);
  },
});

await lake.sql(pipeline);
await lake.pipelines.settled();
const timesMs = [];
while (timesMs.length < times) {
  const ids = Array.from({ length: 100 }, (_, index) => (index * rows) / 100 + timesMs.length);
  if (!rebuilds) await lake.sql(`DELETE FROM t WHERE id IN (${ids.join(', ')})`);
  const startMs = performance.now();
  if (rebuilds) await lake.sql('REFRESH silver FULL');
  await lake.pipelines.settled();
  timesMs.push(performance.now() - startMs);
}
const { rows: wrong } = await lake.sql(`
  FROM gold FULL JOIN (SELECT day, count(*) AS n, sum(amount * quantity) AS amount FROM t GROUP BY day) USING (day)
  WHERE (orders = n AND abs(total - amount) < 0.01) IS NOT TRUE`);
console.log(JSON.stringify({ timesMs, answer: wrong.length === 0 }));
await lake.close();
