import type { Resolver } from '../catalog/resolver.ts';
import {
  assertHistory,
  type Caller,
  callerWith,
  isThere,
  notShared,
  openShared,
  recipientName,
  sharedTableNamed,
} from '../sharing/grants.ts';
import type { Holder } from '../sharing/links.ts';
import type { Share, SharedTable } from '../sharing/registry.ts';
import type { SharedTableQuery } from '../sharing/table-answers.ts';
import { noteEndpoint } from '../sharing/tokens.ts';
import type { Transfers } from './transfers.ts';
import type { SharedViewQuery } from '../sharing/view-answers.ts';
import type { AuditEvent } from '../table/table.ts';

interface TableRequest extends Pick<SharedTableQuery, 'recipient' | 'capabilities' | 'signal'> {
  tokenHash: string;
  share: Share;
  schema: string;
  table: string;
  /** This process serves files at this URL. */
  filesUrl: string;
}

/** Serves the lake to the recipients of its shares. */
export class LakeSharing {
  readonly #resolver: Resolver;
  readonly #transfers: Transfers;

  constructor(resolver: Resolver, transfers: Transfers) {
    this.#resolver = resolver;
    this.#transfers = transfers;
  }

  /** Says which address the profiles made from now on have. */
  announce(endpoint: string): Promise<void> {
    return noteEndpoint(this.#resolver, endpoint);
  }

  caller(tokenHash: string): Promise<Caller> {
    return callerWith(this.#resolver, tokenHash);
  }

  /** Adds a recipient's request to the audit trail. */
  audit(recipient: string, event: Pick<AuditEvent, 'outcome' | 'table' | 'version'>): void {
    this.#resolver.services.audit.record({ user: recipientName(recipient), action: 'read', ...event });
  }

  isThere(shared: SharedTable): Promise<boolean> {
    return isThere(this.#resolver, shared);
  }

  async open({
    tokenHash,
    share,
    schema,
    table,
    filesUrl,
    ...request
  }: TableRequest): Promise<SharedTableQuery | SharedViewQuery> {
    const { links, patienceMs = Number.POSITIVE_INFINITY } = this.#transfers;
    const deadlineMs = this.#resolver.services.runtime.now() + patienceMs;
    const opened = await openShared(this.#resolver, sharedTableNamed(share, schema, table));
    if (!opened) throw notShared();
    const holder = { tokenHash, share: share.name, schema, table, tableId: opened.shared.tableId };
    return {
      ...opened,
      ...request,
      resolver: this.#resolver,
      deadlineMs,
      expiryMs: links.expiryMs,
      urlOf: (file, needsHistory) => links.to(file, filesUrl, { ...holder, needsHistory }),
    };
  }

  /** Throws unless the share still gives what a link was made for. */
  async confirm(share: Share, { schema, table, tableId, needsHistory }: Holder): Promise<SharedTable> {
    const shared = sharedTableNamed(share, schema, table);
    if (shared.tableId !== tableId || !(await this.isThere(shared))) throw notShared();
    if (needsHistory) assertHistory(shared);
    return shared;
  }
}
