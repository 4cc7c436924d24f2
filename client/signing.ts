// Signs requests for a deployed lake's gateway.
import { AwsV4Signer } from 'aws4fetch';

export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

export interface AwsSigning {
  region: string;
  /** Asked for each request, since they expire. */
  credentials(): Promise<AwsCredentials>;
}

interface Unsigned {
  method: string;
  headers?: Headers;
  body?: ArrayBuffer | string;
}

/** The region that an API Gateway address names. */
export function gatewayRegion({ hostname }: URL): string | undefined {
  return /^\w+\.execute-api\.([a-z\d-]+)\.amazonaws\.com(\.cn)?$/.exec(hostname)?.[1];
}

/** The AWS SDK's usual chain, which is loaded at the first request and refreshes what expires. */
export function defaultCredentials(): AwsSigning['credentials'] {
  let loading: Promise<AwsSigning['credentials']> | undefined;
  return async () => {
    loading ??= import('@aws-sdk/credential-provider-node').then((sdk) => sdk.defaultProvider());
    return (await loading)();
  };
}

/** The gateway would change text that is not UTF-8, and the API refuses what may have been, so it goes as bytes. */
function withIntactBody({ headers: given, body = '' }: Unsigned): Headers {
  const headers = new Headers(given);
  const type = headers.get('content-type')?.replace(/;.*/s, '') ?? '';
  if (!/^text\/|json|xml|javascript/i.test(type)) return headers;
  const text = Buffer.from(typeof body === 'string' ? body : new Uint8Array(body));
  if (text.toString().includes('\uFFFD'))
    headers.set('content-type', `application/octet-stream; type="${type}"`);
  return headers;
}

export async function signRequest(
  { region, credentials }: AwsSigning,
  url: URL,
  request: Unsigned,
): Promise<{ url: URL; headers: Headers }> {
  // A signature spells a space %20, so the request must too.
  const query = url.searchParams.toString().replaceAll('+', '%20');
  const { accessKeyId, secretAccessKey, sessionToken } = await credentials();
  return new AwsV4Signer({
    ...request,
    headers: withIntactBody(request),
    url: `${url.origin}${url.pathname}${query && `?${query}`}`,
    accessKeyId,
    secretAccessKey,
    sessionToken,
    region,
    service: 'execute-api',
  }).sign();
}
