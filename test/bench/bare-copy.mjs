// `bare-copy.mjs FILE FOLDER` is the least that DuckDB can do: it is told the types, and checks and syncs nothing.
import { mkdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { extname, join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';

const [file, folder] = process.argv.slice(2);
const quoted = (text) => `'${text.replaceAll("'", "''")}'`;
const COLUMNS = `columns = {id: 'BIGINT', customer: 'BIGINT', sku: 'VARCHAR', amount: 'DOUBLE', quantity: 'BIGINT', paid: 'BOOLEAN',
  day: 'DATE', placed_at: 'TIMESTAMPTZ'}`;
const READERS = {
  '.csv': `read_csv(${quoted(file)}, header = true, auto_detect = false, ${COLUMNS})`,
  '.jsonl': `read_json(${quoted(file)}, format = 'newline_delimited', ${COLUMNS})`,
  '.parquet': `read_parquet(${quoted(file)})`,
};
mkdirSync(folder, { recursive: true });
const spill = join(tmpdir(), `duckdb-spill-${process.pid}`);
const connection = await (await DuckDBInstance.create(':memory:', { temp_directory: spill })).connect();
await connection.run(`COPY (FROM ${READERS[extname(file)]}) TO ${quoted(`${folder}/all.parquet`)}`);
