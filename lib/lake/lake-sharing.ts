import type { Catalog } from '../catalog/catalog.ts';
import {
  assertHistory,
  type Caller,
  callerWith,
  isThere,
  notShared,
  openShared,
  sharedTableNamed,
} from '../sharing/grants.ts';
import type { Holder } from '../sharing/links.ts';
import type { Share, SharedTable } from '../sharing/registry.ts';
import type { SharedTableQuery } from '../sharing/table-answers.ts';
import { noteEndpoint } from '../sharing/tokens.ts';
import type { Transfers } from './transfers.ts';

interface TableRequest extends Pick<SharedTableQuery, 'capabilities' | 'signal'> {
  tokenHash: string;
  share: Share;
  schema: string;
  table: string;
  /** Where this process serves files. */
  filesUrl: string;
}

/** The lake as its recipients reach it. */
export class LakeSharing {
  readonly #catalog: Catalog;
  readonly #transfers: Transfers;

  constructor(catalog: Catalog, transfers: Transfers) {
    this.#catalog = catalog;
    this.#transfers = transfers;
  }

  /** Says which address the profiles made from now on have. */
  announce(endpoint: string): Promise<void> {
    return noteEndpoint(this.#catalog, endpoint);
  }

  caller(tokenHash: string): Promise<Caller> {
    return callerWith(this.#catalog, tokenHash);
  }

  isThere(shared: SharedTable): Promise<boolean> {
    return isThere(this.#catalog, shared);
  }

  async open({
    tokenHash,
    share,
    schema,
    table,
    filesUrl,
    ...request
  }: TableRequest): Promise<SharedTableQuery> {
    const { links, patienceMs = Number.POSITIVE_INFINITY } = this.#transfers;
    const deadlineMs = this.#catalog.services.runtime.now() + patienceMs;
    const opened = await openShared(this.#catalog, sharedTableNamed(share, schema, table));
    if (!opened) throw notShared();
    const holder = { tokenHash, share: share.name, schema, table, tableId: opened.shared.tableId };
    return {
      ...opened,
      ...request,
      catalog: this.#catalog,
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
