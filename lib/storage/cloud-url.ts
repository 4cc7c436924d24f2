import { shown, SiltError } from '../base/errors.ts';

export interface AzurePlace {
  container: string;
  /** An az:// URL has no account or suffix: they come from the environment. */
  account?: string;
  suffix?: string;
}

/** `prefix` is empty, or ends in `/`. */
export type CloudPlace = { prefix: string } & ({ bucket: string } | AzurePlace);

const GCS_BUCKET = /^[a-z0-9][a-z0-9._-]{1,221}$/;
/** Only Azure's own hosts are accepted, because the user's token is sent to the host. */
const AZURE_CONTAINER =
  /^([a-z0-9-]{3,63})(?:@([a-z0-9]{3,24})\.(?:dfs|blob)\.(core\.(?:windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)))?$/;

/** Undefined where the URL is of neither GCS nor Azure. */
export function parseCloudUrl(url: string): CloudPlace | undefined {
  const [, scheme, authority = '', path = ''] = /^(gs|az|abfss?):\/\/([^/]*)\/*(.*?)\/*$/s.exec(url) ?? [];
  if (!scheme) return undefined;
  const prefix = path && `${path}/`;
  // A query would be a pasted SAS token, which must be neither stored nor shown.
  if (!url.includes('?') && !/(^|\/)\.{0,2}\//.test(prefix)) {
    if (scheme === 'gs' && GCS_BUCKET.test(authority)) return { bucket: authority, prefix };
    const [, container, account, suffix] = AZURE_CONTAINER.exec(authority) ?? [];
    if (scheme !== 'gs' && container) return { container, account, suffix, prefix };
  }
  const form =
    scheme === 'gs'
      ? 'gs://bucket/prefix'
      : 'az://container/prefix or abfss://container@account.dfs.core.windows.net/prefix';
  throw new SiltError(
    'invalid_argument',
    `${shown(url.replace(/\?.*/s, '?…'))} is not of the form ${form}. Credentials go in the environment.`,
  );
}
