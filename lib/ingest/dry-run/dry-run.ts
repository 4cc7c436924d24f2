// Tells what a load would do, by running it in a sandbox and looking at the tables that it leaves there.
import { groupBy } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { byPosition } from '../../engine/types.ts';
import type { Listing } from '../../formats/output/result.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { arrayOf, field, findField, struct, typeName } from '../../protocol/schema/schema.ts';
import { tokenize } from '../../query/parse/tokens.ts';
import { bindQuery } from '../../query/query.ts';
import type { DraftLog } from '../../table/draft/draft-log.ts';
import { live } from '../../table/table.ts';
import { displayText } from '../../values/value-text.ts';
import type { Delivery } from '../landing/delivery.ts';
import { dispatchNow } from '../landing/dispatch.ts';
import type { LoadOptions } from '../load/load.ts';
import { type FileReceipt, receiptListing } from '../load/receipt-view.ts';
import { dataFields, hasLineage, ingestedAt, LINEAGE_FIELDS } from '../place/lineage.ts';
import type { Router } from '../routing/routes.ts';
import { settingsAt } from '../settings.ts';
import { inSandbox, type Sandbox } from './sandbox.ts';

const FIRST_ROWS = 10;
const CELL_CHARACTERS = 1000;

/** What a load would do to one table. */
export interface LoadPreview {
  table: string;
  /** There is no such table yet. */
  isNew: boolean;
  /** The columns afterwards, without the two of lineage. `was` is the present type, or null for a new column. */
  columns: { name: string; type: string; was: string | null }[];
  /** Some of the rows that would be written, with a text or null for each column. */
  firstRows: (string | null)[][];
  /** The receipts that its files would get. */
  receipts: FileReceipt[];
}

/** A query of the rows that the draft's loads wrote, if it has any. */
async function loadedRows(log: DraftLog, latest: Snapshot): Promise<string | undefined> {
  const commits = await log.readCommits(
    latest.segment.commits.slice((log.base?.segment.commits ?? []).length),
  );
  const commit = commits.findLast(({ commitInfo }) => commitInfo?.siltLoads?.some(({ rows }) => rows > 0));
  if (!commit) return undefined;
  const table = log.name.split('.').map(identifier).join('.');
  if (!live(log.base) || settingsAt(latest).mode === 'snapshot') return `FROM ${table}`;
  if (hasLineage(latest.schema)) {
    const times = commits
      .flatMap(({ commitInfo }) => commitInfo?.siltLoads ?? [])
      .map((load) => load.ingestedMs ?? 0);
    const [, time] = LINEAGE_FIELDS.map(({ name }) => identifier(name));
    return `FROM ${table} WHERE ${time} IN (${[...new Set(times)].map(ingestedAt).join(', ')})`;
  }
  const side = (...types: string[]): string =>
    `SELECT * EXCLUDE (_change_type, _commit_version, _commit_timestamp)
    FROM table_changes(${literal(log.name)}, ${commit.version}, ${commit.version})
    WHERE _change_type IN (${types.map(literal).join(', ')})`;
  const added = side('insert', 'update_postimage');
  // The feed of a rewritten file has all its rows, out and in again.
  return commit.removesFiles ? `${added} EXCEPT ALL ${side('delete', 'update_preimage')}` : added;
}

function textRows(resolver: Resolver, sql: string, signal?: AbortSignal): Promise<LoadPreview['firstRows']> {
  return resolver.services.engine.withLockedSession(signal, async (session) => {
    const query = await bindQuery(session, resolver, await tokenize(session, sql));
    const cells = query.columns.map(
      ({ type }, index) => `left(${displayText(`c${index}`, type)}, ${CELL_CHARACTERS})`,
    );
    const rows = await session.valueLists(`SELECT ${cells.join(', ')} FROM ${byPosition(query)}`);
    return rows as LoadPreview['firstRows'];
  });
}

async function previewOf(
  { resolver, logOf }: Sandbox,
  table: string,
  receipts: FileReceipt[],
  signal?: AbortSignal,
): Promise<LoadPreview> {
  const log = await logOf(table);
  const [before, after] = [live(log.base), live(log.held)];
  const columns = dataFields(after?.schema.fields ?? []).map(({ name, type }) => {
    const earlier = before && findField(before.schema, name);
    return { name, type: typeName(type), was: earlier ? typeName(earlier.type) : null };
  });
  const rows = after && (await loadedRows(log, after));
  const names = columns.map(({ name }) => identifier(name)).join(', ');
  const firstRows = rows
    ? await textRows(resolver, `SELECT ${names} FROM (${rows}) LIMIT ${FIRST_ROWS}`, signal)
    : [];
  return { table, isNew: !before, columns, firstRows, receipts };
}

/** Changes nothing in the lake. `resolver` must have the owner's rights. */
export function dryRun(
  resolver: Resolver,
  router: Router,
  deliveries: readonly Delivery[],
  { signal, onProgress }: Pick<LoadOptions, 'signal' | 'onProgress'>,
): Promise<LoadPreview[]> {
  return inSandbox(resolver, async (sandbox) => {
    const options = { signal, onProgress, quarantine: sandbox.quarantine };
    const receipts = await dispatchNow(sandbox.resolver, router, deliveries, options);
    const byTable = groupBy(receipts, ({ table }) => table);
    return inParallel(byTable, ([table, own]) => previewOf(sandbox, table, own, signal), 1);
  });
}

export function previewListing(rows: readonly LoadPreview[]): Listing<LoadPreview> {
  const receipt = Object.entries(receiptListing([]).columns).map(([name, type]) => field(name, type));
  return {
    columns: {
      table: 'string',
      isNew: 'boolean',
      columns: arrayOf(struct(['name', 'type', 'was'].map((name) => field(name, 'string')))),
      firstRows: arrayOf(arrayOf('string')),
      receipts: arrayOf(struct(receipt)),
    },
    rows,
  };
}
