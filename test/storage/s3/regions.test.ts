import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { awsStorage } from '../../../lib/storage/s3/aws-storage.ts';

const REGIONS: Record<string, string> = { home: 'us-east-1', abroad: 'eu-west-1', 'opt-in': 'af-south-1' };
const regionIn = (credential = '') => /\/\d{8}\/([^/]+)\//.exec(decodeURIComponent(credential))?.[1];

test("each bucket's requests and URLs are signed for its own region, which it is told once", async () => {
  const redirected: string[] = [];
  const server = createServer(({ url = '', headers }, response) => {
    const bucket = url.split('/')[1]!;
    if (regionIn(headers.authorization) === REGIONS[bucket]) {
      setTimeout(() => response.end(bucket), bucket === 'home' ? 0 : 30);
      return;
    }
    redirected.push(bucket);
    response.writeHead(bucket === 'opt-in' ? 400 : 301, { 'x-amz-bucket-region': REGIONS[bucket] }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    vi.unstubAllEnvs();
  });
  const environment = {
    AWS_ENDPOINT_URL_S3: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    AWS_REGION: 'us-east-1',
    AWS_PROFILE: undefined,
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
  const storage = awsStorage({ lakeBucket: 'home' }, systemRuntime);

  const buckets = Object.keys(REGIONS);
  await Promise.all(
    buckets.map(async (bucket) => {
      for (let round = 0; round < 4; round++)
        expect(String((await (await storage.elsewhere(`s3://${bucket}/t`)).get('a'))?.bytes)).toBe(bucket);
    }),
  );

  expect(redirected.toSorted()).toEqual(['abroad', 'opt-in']);
  const urls = await Promise.all(
    buckets.map((bucket) => storage.signer!.objectUrl(`s3://${bucket}/t/a`, 60)),
  );
  expect(urls.map(regionIn)).toEqual(Object.values(REGIONS));
});
