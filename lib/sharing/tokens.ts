// A recipient's bearer tokens. Only their hashes are stored.
import { randomBytes } from 'node:crypto';
import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { StoredDocument } from '../storage/document.ts';
import type { Recipient, RecipientToken } from './registry.ts';

const USUAL_ENDPOINT = 'http://127.0.0.1:4800/delta-sharing';
/** Ended tokens are kept for a while, so that the log can say whose one was tried. */
const ENDED_TOKENS = 8;

export function isValid({ isRevoked, expiresAt }: RecipientToken, nowMs: number): boolean {
  return !isRevoked && nowMs < Date.parse(expiresAt);
}

/** The secret does not come from the runtime's random source, which a test may seed. */
export function newToken(nowMs: number, lifetimeMs: number): { secret: string; token: RecipientToken } {
  const secret = `silt_${randomBytes(32).toString('base64url')}`;
  const [createdAt, expiresAt] = [new Date(nowMs).toISOString(), new Date(nowMs + lifetimeMs).toISOString()];
  return { secret, token: { sha256: sha256(secret), createdAt, expiresAt } };
}

/** Ends a recipient's tokens after `graceMs`. None lives longer for it. */
export function endTokens(recipient: Recipient, nowMs: number, graceMs: number): void {
  const forgotten = recipient.tokens.filter((token) => !isValid(token, nowMs)).slice(0, -ENDED_TOKENS);
  recipient.tokens = recipient.tokens
    .filter((token) => !forgotten.includes(token))
    .map((token) =>
      graceMs === 0
        ? { ...token, isRevoked: true }
        : {
            ...token,
            expiresAt: new Date(Math.min(Date.parse(token.expiresAt), nowMs + graceMs)).toISOString(),
          },
    );
}

function endpointDocument({ storage }: Resolver): StoredDocument<{ endpoint: string }> {
  return new StoredDocument(storage.tables, '.silt/sharing-endpoint', 'silt start writes it anew.');
}

/** Where recipients reach the lake: its stack's address, or that of the last `silt start`. */
export async function endpointOf(resolver: Resolver): Promise<string> {
  const { sharingUrl } = resolver.storage;
  if (sharingUrl === '')
    throw new SiltError(
      'unsupported',
      'Sharing is off in this stack. Deploy it with the prop sharing: true, or with -c sharing=true.',
    );
  return sharingUrl ?? (await endpointDocument(resolver).read())?.endpoint ?? USUAL_ENDPOINT;
}

export async function noteEndpoint(resolver: Resolver, endpoint: string): Promise<void> {
  if (endpoint !== (await endpointOf(resolver).catch(() => undefined)))
    await endpointDocument(resolver).put({ endpoint });
}
