import { expect, test } from 'vitest';
import { usePeer } from './peer.ts';
import { SAMPLES, valuesOf } from './samples.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();

const LONG = 'x'.repeat(31);
const CASES = Object.entries({
  ...SAMPLES,
  // DataFusion reads a timestamp in a filter as nanoseconds, which end in 2262.
  TIMESTAMP: SAMPLES.TIMESTAMP_NTZ!,
  STRING: ['a', `${LONG}😀z`, `${LONG}${LONG}z`, '😀'.repeat(80), '\uffff'],
});

/** For each value and comparison, where delta-rs with that filter differs from filtering all rows. */
const WRONG_ANSWERS = `
  import operator
  import pyarrow.compute as pc
  table = DeltaTable(path)
  every = table.to_pyarrow_dataset().to_table()
  filters = [pc.field("v").is_null(), pc.field("v").is_valid()] + [
      compare(pc.field("v"), value)
      for value in every["v"].drop_null()
      for compare in [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
  ]
  ids = lambda found: sorted(found["id"].to_pylist())
  [str(f) for f in filters if ids(table.to_pyarrow_dataset().to_table(filter=f)) != ids(every.filter(f))]`;

async function oneFilePerValue(type: string, texts: string[]) {
  const table = sharedTable(peer);
  await table.lake.sql(`CREATE TABLE t (id INT, v ${type})`);
  for (let id = 0; id <= texts.length; id++)
    await table.lake.sql(`INSERT INTO t FROM (${valuesOf(type, texts)}) AS given(id, v) WHERE id = ${id}`);
  return table;
}

test.each(CASES)('our %s statistics hide no row from a filter in delta-rs', async (type, texts) => {
  const table = await oneFilePerValue(type, texts);
  const expectEveryRowFound = async () => {
    expect(await peer(WRONG_ANSWERS, { path: table.path })).toEqual([]);
    for (const [id, text] of texts.entries()) {
      const value = /^(BOOLEAN|DECIMAL)/.test(type) ? `CAST('${text}' AS ${type})` : `'${text}'`;
      expect(await table.byDataFusion(`WHERE v = ${value}`), text).toMatchObject([{ id: String(id) }]);
    }
  };
  await expectEveryRowFound();
  await table.checkpoint();
  table.trimLog();
  await expectEveryRowFound();
});

test('delta-rs skips files by our statistics', async () => {
  const { path } = await oneFilePerValue('BIGINT', ['1', '2', '3']);
  const kept = await peer(
    `
    import pyarrow.compute as pc
    len(list(DeltaTable(path).to_pyarrow_dataset().get_fragments(pc.field("v") == 2)))`,
    { path },
  );
  expect(kept).toBe(1);
});

test('delta-rs finds a NaN that shares a file with numbers', async () => {
  const table = sharedTable(peer);
  await table.lake.sql(
    `CREATE TABLE t (id INT, v DOUBLE); INSERT INTO t ${valuesOf('DOUBLE', ['1', 'NaN'])}`,
  );
  expect(await table.byDataFusion('WHERE v != 1')).toEqual([{ id: '1', v: 'NaN' }]);
});
