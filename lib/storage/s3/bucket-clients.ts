// Each bucket has clients of its own, which learn its region from S3's first redirect. The SDK's
// followRegionRedirects would not do: it remembers nothing, and switches the whole client while it repeats a request.
import { S3Client, type S3ClientConfig } from '@aws-sdk/client-s3';
import { httpStatusOf } from './aws-failure.ts';

/** A region that must be opted in to answers 400 where the others answer 301. */
function redirectedRegion(error: unknown): string | undefined {
  if (![301, 400].includes(httpStatusOf(error) ?? 0)) return undefined;
  const { $response } = error as { $response?: { headers?: Record<string, string> } };
  return $response?.headers?.['x-amz-bucket-region'];
}

export class BucketClients {
  readonly #settings: S3ClientConfig;
  /** It sends nothing. It finds the default region and the credentials, once for all. */
  readonly #defaults: S3Client['config'];
  readonly #regions = new Map<string, string>();
  readonly #senders = new Map<string, S3Client>();
  readonly #signers = new Map<string, S3Client>();

  constructor(settings: S3ClientConfig) {
    this.#settings = settings;
    this.#defaults = new S3Client(settings).config;
  }

  sender(bucket: string): S3Client {
    const known = this.#senders.get(bucket);
    if (known) return known;
    const client = this.#newClient(bucket);
    client.middlewareStack.add(
      (next) => async (request) => {
        const tried = await client.config.region();
        try {
          return await next(request);
        } catch (error) {
          const region = redirectedRegion(error);
          if (region === undefined || region === tried) throw error;
          this.#regions.set(bucket, region);
          return next(request);
        }
      },
      { step: 'initialize' },
    );
    this.#senders.set(bucket, client);
    return client;
  }

  /** Signs URLs for the region that `sender` has found the bucket in. */
  signer(bucket: string): S3Client {
    const client =
      this.#signers.get(bucket) ??
      // By default a signed PUT would carry the checksum of an empty body.
      this.#newClient(bucket, {
        requestChecksumCalculation: 'WHEN_REQUIRED',
        responseChecksumValidation: 'WHEN_REQUIRED',
      });
    this.#signers.set(bucket, client);
    return client;
  }

  #newClient(bucket: string, more: S3ClientConfig = {}): S3Client {
    const { region, credentials } = this.#defaults;
    return new S3Client({
      ...this.#settings,
      ...more,
      credentials,
      region: async () => this.#regions.get(bucket) ?? region(),
    });
  }
}
