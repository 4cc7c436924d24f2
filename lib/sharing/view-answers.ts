// Serves a shared view. Its query runs for each request, and the recipient gets a copy of the rows.
import { sha256OfFile } from '../base/hash.ts';
import { identifier } from '../base/quote.ts';
import { parseTableName } from '../catalog/names.ts';
import type { Session } from '../engine/session.ts';
import { OLDEST_PROTOCOL } from '../protocol/features.ts';
import { bindQuery, type Query } from '../query/query.ts';
import { maskedError } from '../query/rights/view-rights.ts';
import { inserted } from '../query/parse/tokens.ts';
import { stageRows } from '../table/write/insert.ts';
import { schemaFor } from '../table/write/side-table.ts';
import { todaysKey } from './copies.ts';
import { type OpenedView, recipientName } from './grants.ts';
import { storeCopy } from './races.ts';
import { fileLine, headLines, type Presentation, presentationOf } from './response.ts';
import type { Asking, TableAnswer } from './table-answers.ts';

export interface SharedViewQuery extends OpenedView, Asking {}

/** A file is named by its content, so equal rows share a copy, and its id tells nothing of the view's tables. */
async function fileLines(
  session: Session,
  { resolver, shared, urlOf, expiryMs }: SharedViewQuery,
  presentation: Presentation,
  rows: Query,
): Promise<object[]> {
  const store = resolver.storage.copies;
  const lines: object[] = [];
  for (const file of await stageRows(session, shared.name, presentation.shape, rows)) {
    const id = await sha256OfFile(file.localPath);
    const key = todaysKey(resolver, id);
    if (!(await store.head(key))) await storeCopy(store, key, file.localPath, await rows.resolved());
    const [stored, stats] = [{ store, key, size: file.size }, JSON.stringify({ numRecords: file.rows })];
    const url = await urlOf(stored, false);
    lines.push(
      fileLine(presentation, { action: 'file', id, stored, partitionValues: {}, stats }, url, expiryMs),
    );
  }
  return lines;
}

/** The version is the view's own, since those of its tables would count the changes to hidden rows. */
export function viewAnswer(asking: SharedViewQuery, hasFiles: boolean): Promise<TableAnswer> {
  const { resolver, shared, view, recipient, capabilities, signal } = asking;
  const { schema: folder, table } = parseTableName(shared.source);
  const tokens = [inserted(`FROM ${identifier(folder)}.${identifier(table)}${hasFiles ? '' : ' LIMIT 0'}`)];
  const identity = { name: recipientName(recipient), roles: [] };
  const answering = resolver.services.engine.withLockedSession(signal, async (session) => {
    const rows = await bindQuery(session, resolver, tokens, { identity, isDescribed: !hasFiles });
    const schema = schemaFor(rows);
    const metadata = {
      id: view.id,
      description: view.comment,
      format: { provider: 'parquet', options: {} },
      schemaString: JSON.stringify(schema),
      partitionColumns: [],
      configuration: {},
    };
    const presentation = presentationOf({ protocol: OLDEST_PROTOCOL, metadata, schema }, capabilities);
    const files = hasFiles ? await fileLines(session, asking, presentation, rows) : [];
    const lines = [...headLines(presentation, shared, view.version), ...files];
    return { version: view.version, format: presentation.format, lines };
  });
  return answering.catch((error: unknown) => {
    throw maskedError(error, shared.source);
  });
}
