// Which account a URL means, and how to sign in to it. A secret goes to no account but its own.
import { BlobServiceClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import { messageOf, SiltError } from '../../base/errors.ts';
import type { AzurePlace } from '../cloud-url.ts';

const PUBLIC_CLOUD = 'core.windows.net';
const OPTIONS = { retryOptions: { maxTries: 1 } };

export interface AzureAccount {
  service: BlobServiceClient;
  /** As Spark spells it in an abfss:// URL. */
  host: string;
}

function fromConnectionString(text: string): AzureAccount {
  try {
    const service = BlobServiceClient.fromConnectionString(text, OPTIONS);
    const suffix = /\.blob\.(core\..+)$/.exec(new URL(service.url).hostname)?.[1] ?? PUBLIC_CLOUD;
    return { service, host: `${service.accountName}.dfs.${suffix}` };
  } catch (cause) {
    throw new SiltError(
      'invalid_argument',
      `AZURE_STORAGE_CONNECTION_STRING cannot be read: ${messageOf(cause)}`,
    );
  }
}

export async function azureAccount(place: AzurePlace, env = process.env): Promise<AzureAccount> {
  // The Azure command line reads the first name of each pair, and delta-rs the second.
  const named = env.AZURE_STORAGE_ACCOUNT || env.AZURE_STORAGE_ACCOUNT_NAME;
  const key = env.AZURE_STORAGE_KEY || env.AZURE_STORAGE_ACCOUNT_KEY;
  const sas = env.AZURE_STORAGE_SAS_TOKEN;
  const { account = named, suffix = PUBLIC_CLOUD } = place;
  const host = `${account}.dfs.${suffix}`;
  if (env.AZURE_STORAGE_CONNECTION_STRING) {
    const connected = fromConnectionString(env.AZURE_STORAGE_CONNECTION_STRING);
    if (place.account === undefined || connected.host === host) return connected;
  }
  if (!account || !/^[a-z0-9]{3,24}$/.test(account))
    throw new SiltError(
      'invalid_argument',
      `az://${place.container} names no account. Set AZURE_STORAGE_ACCOUNT to its name or set AZURE_STORAGE_CONNECTION_STRING, or write abfss://${place.container}@<account>.dfs.${PUBLIC_CLOUD}.`,
    );
  const url = `https://${account}.blob.${suffix}`;
  if (account === named && key)
    return {
      host,
      service: new BlobServiceClient(url, new StorageSharedKeyCredential(account, key), OPTIONS),
    };
  if (account === named && sas)
    return { host, service: new BlobServiceClient(`${url}?${sas.replace(/^\?/, '')}`, undefined, OPTIONS) };
  const { DefaultAzureCredential } = await import('@azure/identity');
  return { host, service: new BlobServiceClient(url, new DefaultAzureCredential(), OPTIONS) };
}
