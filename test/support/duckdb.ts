// The benchmark uses this too, so nothing here imports vitest.
import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';

/** A DuckDB that is not Siltlake's. Left to itself it would spill to `.tmp` in the checkout. */
export function bareDuckDB() {
  return DuckDBInstance.create(':memory:', {
    autoinstall_known_extensions: 'false',
    temp_directory: join(tmpdir(), `silt-spill-${randomUUID()}`),
  });
}
