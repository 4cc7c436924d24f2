// Changes recipients and their tokens.
import { DAY_MS } from '../../base/limits.ts';
import type { Catalog } from '../../catalog/catalog.ts';
import { changeRegistry, named, type Registry, type Token } from '../../sharing/registry.ts';
import { endpointOf, endTokens, newToken } from '../../sharing/tokens.ts';
import type { WriteOptions } from '../../table/transact.ts';
import type { Command, Commands } from '../command.ts';
import type { RecipientStatement } from '../parse/sharing.ts';
import { alreadyThere, created, editing } from './shares.ts';

const USUAL_LIFETIME_MS = 90 * DAY_MS;

/** Answers with the fields of a profile file. Where no token was made just now, there is none to show. */
function issuing<S extends { recipient: string; lifetimeMs?: number }>(
  edit: (statement: S, registry: Registry, token: Token, catalog: Catalog, options: WriteOptions) => void,
): Command<S> {
  return {
    writes: true,
    isSecret: true,
    async run(statement, catalog, options) {
      const { recipient, lifetimeMs = USUAL_LIFETIME_MS } = statement;
      const endpoint = await endpointOf(catalog);
      const { secret, token } = newToken(catalog.services.runtime.now(), lifetimeMs);
      const { changed, isRepeat } = await changeRegistry(catalog, options, (registry) =>
        edit(statement, registry, token, catalog, options),
      );
      return {
        columns: {
          recipient: 'string',
          shareCredentialsVersion: 'integer',
          endpoint: 'string',
          bearerToken: 'string',
          expirationTime: 'string',
        },
        rows: [
          {
            recipient,
            shareCredentialsVersion: 1,
            endpoint,
            ...(changed && !isRepeat && { bearerToken: secret, expirationTime: token.expiresAt }),
          },
        ],
      };
    },
  };
}

export const RECIPIENT_COMMANDS: Commands<RecipientStatement> = {
  createRecipient: issuing(
    ({ recipient: name, ifNotExists, comment }, { recipients }, token, catalog, options) => {
      if (!recipients.some((recipient) => recipient.name === name))
        recipients.push({ name, comment, ...created(catalog, options), tokens: [token] });
      else if (!ifNotExists) throw alreadyThere('recipient', name);
    },
  ),
  rotateToken: issuing(({ recipient: name, graceMs }, { recipients }, token, { services }) => {
    const recipient = named(recipients, name, 'recipient');
    endTokens(recipient, services.runtime.now(), graceMs);
    recipient.tokens.push(token);
  }),
  revokeTokens: editing(({ recipient }, { recipients }, { services }) =>
    endTokens(named(recipients, recipient, 'recipient'), services.runtime.now(), 0),
  ),
  dropRecipient: editing(({ recipient, ifExists }, registry) => {
    if (!ifExists) named(registry.recipients, recipient, 'recipient');
    registry.recipients = registry.recipients.filter(({ name }) => name !== recipient);
    for (const share of registry.shares)
      share.recipients = share.recipients.filter((name) => name !== recipient);
  }),
};
