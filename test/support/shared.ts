import { resolve } from 'node:path';

/** Test data that belongs to other projects, and so lies beside the checkout. */
export function shared(...path: string[]) {
  return resolve(process.env.SILT_SHARED ?? '../shared', ...path);
}
