// The lake of a round. It is in memory, and can open no other place.
import { SiltError } from '../../lib/base/errors.ts';
import { DEFAULT_LIMITS, MIB } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Lake } from '../../lib/lake/lake.ts';
import { storesIn } from '../../lib/storage/lake-storage.ts';
import { MemoryStore } from '../support/memory-store.ts';

async function nowhere(): Promise<never> {
  throw new SiltError('location_unreachable', 'This lake opens no other place.');
}

export async function lakeWith(scratchFolder: string, script: string) {
  const stores = storesIn(new MemoryStore(systemRuntime), nowhere);
  const limits = { ...DEFAULT_LIMITS, queryMemoryBytes: 512 * MIB };
  const lake = new Lake({
    stores,
    runtime: systemRuntime,
    limits,
    scratchFolder,
    onWarning: () => undefined,
  });
  const { rows } = await lake.sql(script);
  return { lake, stores, lastRow: rows[0] as Record<string, string> };
}
