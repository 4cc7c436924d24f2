import { expect, test } from 'vitest';
import { LARGE_TEXT_COLUMNS, largeText } from '../kernel/large-text.ts';
import { usePeer } from './peer.ts';
import { sharedTable } from './shared-table.ts';

const peer = usePeer();

/** For each column and row group, whether the footer's bounds hold the values, and are no wider than a cut string needs. */
const FOOTER_FAULTS = `
  import pyarrow.compute as pc
  faults, encodings = [], set()
  for uri in DeltaTable(path).file_uris():
      file = pq.ParquetFile(uri)
      assert file.metadata.created_by.startswith("siltlake")
      for group in range(file.num_row_groups):
          for at, values in enumerate(file.read_row_group(group).columns):
              column = file.metadata.row_group(group).column(at)
              encodings.update(column.encodings)
              found, stated = pc.min_max(values).as_py(), column.statistics
              is_cut = column.path_in_schema == "note" and stated.max > found["max"]
              if (stated.null_count, stated.min) != (values.null_count, found["min"]) or not (is_cut or stated.max == found["max"]):
                  faults.append(column.path_in_schema)
  [faults, sorted(encodings)]`;

test("delta-rs, pyarrow and DuckDB read the kernel's files alike, and skip rightly by their statistics", async () => {
  const table = sharedTable(peer);
  await table.lake.sql(`CREATE TABLE t (${LARGE_TEXT_COLUMNS})`);
  await table.load('t/a.csv', largeText(6000));
  const rows = await table.agreed();
  expect(rows).toHaveLength(6000);
  expect(await peer(FOOTER_FAULTS, { path: table.path })).toEqual([
    [],
    ['DELTA_BINARY_PACKED', 'PLAIN', 'RLE', 'RLE_DICTIONARY'],
  ]);

  for (const name of ['id', 'wide', 'small', 'cents', 'money', 'day', 'tag', 'note']) {
    const [bounds] = await table.rows(
      `SELECT min(${name})::VARCHAR AS low, max(${name})::VARCHAR AS high FROM t`,
    );
    for (const bound of [bounds.low, bounds.high]) {
      const value = name === 'cents' || name === 'money' ? `CAST('${bound}' AS DECIMAL(38,6))` : `'${bound}'`;
      const found = await table.ours(`WHERE ${name} = ${value}`);
      expect(found.length, name).toBeGreaterThan(0);
      expect(await table.byDataFusion(`WHERE ${name} = ${value}`), name).toEqual(found);
    }
  }
  const kept = `
    import pyarrow.compute as pc
    [len(list(DeltaTable(path).to_pyarrow_dataset().get_fragments(pc.field("id") >= id))) for id in (5999, 6000)]`;
  expect(await peer(kept, { path: table.path })).toEqual([1, 0]);
});
