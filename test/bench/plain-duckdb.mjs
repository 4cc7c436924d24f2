// `plain-duckdb.mjs FOLDER` times TPC-H on DuckDB as it comes, with a view over each table's Parquet files.
import { readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { tpchPasses } from './tpch-passes.mjs';

const folder = process.argv[2];
const schema = join(folder, 'tables/main');
const spill = join(tmpdir(), `duckdb-spill-${process.pid}`);
const connection = await (await DuckDBInstance.create(':memory:', { temp_directory: spill })).connect();
for (const table of readdirSync(schema)) {
  const files = join(schema, table, '*.parquet').replaceAll("'", "''");
  await connection.run(`CREATE VIEW ${table} AS FROM read_parquet('${files}')`);
}
const rowsOf = async (sql) => (await connection.runAndReadAll(sql)).getRowObjects();
console.log(JSON.stringify(await tpchPasses(folder, rowsOf)));
