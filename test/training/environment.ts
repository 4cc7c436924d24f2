import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../lib/base/hash.ts';
import { CHECKOUT } from '../support/cli.ts';
import { cached, step } from '../support/installed.ts';

export const EXAMPLES = join(CHECKOUT, 'examples/training');

/** The interpreter of the examples' own environment, which is installed from their file as a user would. */
export function trainingPython() {
  const file = join(EXAMPLES, 'environment.yml');
  const prefix = cached(`training-${sha256(readFileSync(file)).slice(0, 16)}`, (folder) =>
    step('micromamba', ['create', '--yes', '--prefix', folder, '--file', file]),
  );
  return join(prefix, 'bin/python');
}
