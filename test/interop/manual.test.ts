// Follows the pages of the manual that have examples in Python.
import { join } from 'node:path';
import { test } from 'vitest';
import { followPage } from '../docs/examples/follow.ts';
import { pythonWith } from '../support/python.ts';

const INSTALL_TIMEOUT_MS = 900_000;

test.each([
  ['docs/iceberg.md', 'requirements.txt'],
  ['docs/sharing.md', 'sharing/requirements.txt'],
])(
  'the examples of %s run',
  (page, requirements) => followPage(page, { python: pythonWith(join(import.meta.dirname, requirements)) }),
  INSTALL_TIMEOUT_MS,
);
