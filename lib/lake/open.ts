import { tmpdir } from 'node:os';
import { SiltError, shown } from '../base/errors.ts';
import { DEFAULT_LIMITS, type Limits } from '../base/limits.ts';
import { systemRuntime } from '../base/runtime.ts';
import { FolderStore } from '../storage/folder-store.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { prefixed } from '../storage/prefixed.ts';
import type { LakeStores } from './lake-files.ts';
import { Lake } from './lake.ts';

export interface LakeOptions {
  /** Each can also be set in the environment: `queryTimeMs` as `SILT_LIMIT_QUERY_TIME_MS`. */
  limits?: Partial<Limits>;
  /** Where files wait on their way in or out. The system's temporary folder by default. */
  scratchFolder?: string;
  /** Hears of background work that failed, such as a checkpoint. */
  onWarning?: (message: string) => void;
}

function limitsFromEnvironment(): Partial<Limits> {
  const entries = Object.keys(DEFAULT_LIMITS).flatMap((name) => {
    const variable = `SILT_LIMIT_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
    const text = process.env[variable];
    if (text && !/^[1-9]\d{0,14}$/.test(text))
      throw new SiltError('invalid_argument', `${variable} must be a whole number, not ${shown(text)}.`);
    return text ? [[name, Number(text)]] : [];
  });
  return Object.fromEntries(entries);
}

export function storesIn(root: ObjectStore): LakeStores {
  return {
    landing: prefixed(root, 'landing/'),
    tables: prefixed(root, 'tables/'),
    quarantine: prefixed(root, 'quarantine/'),
  };
}

/** Opens the lake in a folder, which the first write creates. */
export async function openLake(
  location: string = process.env.SILT_LAKE ?? 'lake',
  options: LakeOptions = {},
): Promise<Lake> {
  if (/^[a-z][a-z0-9]+:/.test(location))
    throw new SiltError('unsupported', `A lake is a folder on this machine; ${shown(location)} is not one.`);
  return new Lake({
    stores: storesIn(new FolderStore(location, systemRuntime)),
    runtime: systemRuntime,
    limits: { ...DEFAULT_LIMITS, ...limitsFromEnvironment(), ...options.limits },
    scratchFolder: options.scratchFolder ?? tmpdir(),
    onWarning: options.onWarning ?? ((message) => process.emitWarning(message)),
  });
}
