// Nothing here sends a request. test/clouds does, to the emulators.
import { describe, expect, test } from 'vitest';
import { azureAccount } from '../../lib/storage/azure/azure-account.ts';
import { parseCloudUrl } from '../../lib/storage/cloud-url.ts';

test.each([
  ['gs://my.bucket', { bucket: 'my.bucket', prefix: '' }],
  ['gs://bucket/a b/c//', { bucket: 'bucket', prefix: 'a b/c/' }],
  ['az://lake/a', { container: 'lake', prefix: 'a/' }],
  [
    'abfss://lake@acme.dfs.core.windows.net/',
    { container: 'lake', account: 'acme', suffix: 'core.windows.net', prefix: '' },
  ],
  ['s3://bucket', undefined],
])('%s is read', (url, place) => {
  expect(parseCloudUrl(url)).toEqual(place);
});

test.each([
  'gs://',
  'gs://bucket/a/../b',
  'az://lake/a//b',
  'abfss://lake@acme.dfs.example.test/a',
  'abfss://lake@acme.dfs.core.windows.net.example.test/a',
])('%s is refused', (url) => {
  expect(() => parseCloudUrl(url)).toThrow('is not of the form');
});

test('a SAS token in a URL is refused, and not repeated', () => {
  expect(() => parseCloudUrl('az://lake/a?sig=secret')).toThrow(
    /^"az:\/\/lake\/a\?…" is not.*environment\.$/,
  );
});

describe('an Azure secret goes to its own account only', () => {
  const key = Buffer.from('dummy').toString('base64');
  const signIn = async (account: string | undefined, env: NodeJS.ProcessEnv) => {
    const { service, host } = await azureAccount({ container: 'lake', account }, env);
    return [host.split('.')[0], new URL(service.url).search, service.credential.constructor.name];
  };

  test.each([
    [{ AZURE_STORAGE_ACCOUNT: 'mine', AZURE_STORAGE_KEY: key }, '', 'StorageSharedKeyCredential'],
    [
      { AZURE_STORAGE_ACCOUNT_NAME: 'mine', AZURE_STORAGE_SAS_TOKEN: '?sig=x' },
      '?sig=x',
      'AnonymousCredential',
    ],
    [
      {
        AZURE_STORAGE_CONNECTION_STRING: `DefaultEndpointsProtocol=https;AccountName=mine;AccountKey=${key};EndpointSuffix=core.windows.net`,
      },
      '',
      'StorageSharedKeyCredential',
    ],
  ])('%o', async (env, query, credential) => {
    for (const account of [undefined, 'mine'])
      expect(await signIn(account, env)).toEqual(['mine', query, credential]);
    expect(await signIn('theirs', env)).toEqual(['theirs', '', 'DefaultAzureCredential']);
  });

  test('and with no account, the error says how to name one', async () => {
    await expect(signIn(undefined, {})).rejects.toThrow('Set AZURE_STORAGE_ACCOUNT');
  });
});
