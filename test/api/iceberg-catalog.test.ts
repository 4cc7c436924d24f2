import { expect, test } from 'vitest';
import { isCatalogPath } from '../../lib/api/iceberg-catalog.ts';

test("an error at the catalog's root is worded for its clients too", () => {
  expect(['/iceberg', '/iceberg/v1/config', '/icebergs'].map(isCatalogPath)).toEqual([true, true, false]);
});
