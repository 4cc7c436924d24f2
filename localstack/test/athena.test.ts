// The emulator's Athena only echoes constants, so this tries the calls, the permissions and the stored result.
import { expect, test } from 'vitest';
import { bodyOf, post } from './lake.ts';

test.each(['/v1/query', '/v1/sql'])('%s runs a query in Athena', async (path) => {
  const query = JSON.stringify({ sql: "SELECT 7 AS n, 'seven' AS word", engine: 'athena' });
  expect(await bodyOf(post(path, query))).toMatchObject({
    bytesScanned: expect.any(Number),
    rows: [{ n: 7, word: 'seven' }],
  });
});
