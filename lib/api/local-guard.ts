// Decides who may call a local server as the lake's owner. On AWS, the gateway does that.
import { timingSafeEqual } from 'node:crypto';
import type { HonoRequest, MiddlewareHandler } from 'hono';
import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import { isLoopback } from '../base/loopback.ts';

/** What a server that listens on a socket knows of a request's connection. A call from within the process has none. */
export interface Peer {
  isOwnUser(): Promise<boolean>;
}

export function bearerToken(req: HonoRequest): string | undefined {
  return /^Bearer +(.+)$/i.exec(req.header('authorization') ?? '')?.[1];
}

/** The SHA-256 of the request's bearer token. */
export function bearerHash(req: HonoRequest): string {
  return sha256(bearerToken(req) ?? '');
}

function assertOwnPage(req: HonoRequest, allowsLinks: boolean): void {
  const host = req.header('host') ?? '';
  const origin = req.header('origin');
  const isOwnSite = ['same-origin', 'none', undefined].includes(req.header('sec-fetch-site'));
  const isLink = allowsLinks && req.header('sec-fetch-dest') === 'document';
  if (
    !isLoopback(host.replace(/:\d+$/, '')) ||
    (origin !== undefined && origin !== `http://${host}`) ||
    !(isOwnSite || isLink)
  )
    throw new SiltError(
      'foreign_origin',
      'This server answers only at a loopback address, and not to other web pages.',
    );
}

async function assertOwnUser(env: { peer?: Peer } | undefined): Promise<void> {
  if (!env?.peer || (await env.peer.isOwnUser())) return;
  throw new SiltError(
    'access_denied',
    'With no token, this server answers only the user who started it. Send the token from CREATE USER as Authorization: Bearer <token>, or start it with SILT_TOKEN and send that.',
  );
}

/** The console's files hold no data. A link on another site may open them, and they ask for the token themselves. */
export function pageGuard(token: string | undefined): MiddlewareHandler {
  return async ({ req, env }, next) => {
    if (token === undefined) {
      assertOwnPage(req, true);
      await assertOwnUser(env);
    }
    await next();
  };
}

/**
 * Keeps other users and web pages away from a local server. A page can send requests to loopback, or
 * have its own name resolve there; the first shows in `Origin`, the second in `Host`. With a token, that decides.
 */
export function localGuard(token: string | undefined): MiddlewareHandler {
  return async ({ req, env }, next) => {
    if (token === undefined) {
      assertOwnPage(req, false);
      // A mistyped or emptied token must not leave its sender with the owner's rights.
      if (/^Bearer\b/i.test(req.header('authorization') ?? ''))
        throw new SiltError(
          'unauthorized',
          "No user has this token. The lake's owner sends none to this server.",
        );
      await assertOwnUser(env);
    } else {
      if (!timingSafeEqual(Buffer.from(bearerHash(req)), Buffer.from(sha256(token)))) {
        throw new SiltError(
          'unauthorized',
          "Send your token, or the server's, as Authorization: Bearer <token>.",
        );
      }
    }
    await next();
  };
}
