import { parseTableName } from '../../catalog/names.ts';
import { searchTables } from '../../catalog/search.ts';
import { readRouter } from '../../ingest/routing/routes.ts';
import { recordedSteps } from '../../maintenance/record.ts';
import { detailOf } from '../../pipelines/lineage.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { bindQuery } from '../../query/query.ts';
import { columnsOfName } from '../../query/query-columns.ts';
import { describeColumns } from '../../table/describe.ts';
import { mustExist } from '../../table/table.ts';
import { tagsOf } from '../../table/versions/tags.ts';
import { type Commands, reading } from '../command.ts';
import type { ShowStatement } from '../parse/show.ts';
import { describeExtended } from './describe-extended.ts';
import { explain } from './explain.ts';
import { definitionOf } from '../print/stored.ts';
import { printTable } from '../print/tables.ts';
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { mayKnowQuery, shownHistory, shownProperties } from '../../pipelines/disclosure.ts';

export const SHOW_COMMANDS: Commands<ShowStatement> = {
  showTables: reading(async ({ schema: only }, resolver) => {
    const { columns, rows } = await searchTables(resolver);
    return { columns, rows: rows.filter(({ schema }) => sameName(schema, only ?? schema)) };
  }),
  showViews: reading(async ({ schema: only }, resolver) => {
    const found = await inParallel(await resolver.all(), async (table) => {
      const [{ schema, table: name }, { view }] = [parseTableName(table.name), table];
      if (!view || !sameName(schema, only ?? schema)) return [];
      const sql = (await mayKnowQuery(resolver, { table, latest: undefined })) ? view.sql : null;
      return [{ schema, name, sql, comment: view.comment ?? null }];
    });
    return {
      columns: { schema: 'string', name: 'string', sql: 'string', comment: 'string' },
      rows: found.flat(),
    };
  }),
  showRoutes: reading(async (_, resolver) => ({
    columns: { pattern: 'string', table: 'string' },
    rows: (await readRouter(resolver)).routes.map(({ pattern, table }) => ({ pattern, table })),
  })),
  showProperties: reading(async ({ name }, resolver) => {
    const properties = Object.entries(await shownProperties(resolver, await resolver.readTable(name)));
    return {
      columns: { key: 'string', value: 'string' },
      rows: properties.map(([key, value]) => ({ key, value })),
    };
  }),
  showCreate: reading(async ({ name }, resolver) => {
    const found = await resolver.read(name);
    if (!(await mayKnowQuery(resolver, found)))
      throw new SiltError(
        'access_denied',
        `The query of ${found.table.name} is shown only to those who may read all that it reads. DESCRIBE lists its columns.`,
      );
    return {
      columns: { createtab_stmt: 'string' },
      rows: [{ createtab_stmt: await printTable(resolver, definitionOf(found)) }],
    };
  }),
  showTags: reading(async ({ name }, resolver) => {
    const { latest } = await resolver.readTable(name);
    return { columns: { name: 'string', version: 'long' }, rows: tagsOf(latest.metadata) };
  }),
  showMaintenance: reading(async ({ name }, resolver) => {
    const table = await resolver.resolve(name, 'read');
    const rows = await recordedSteps(table.home);
    if (rows.length === 0) mustExist(table, await table.log.latest());
    return {
      columns: { at: 'timestamp', trigger: 'string', action: 'string', outcome: 'string', reason: 'string' },
      rows,
    };
  }),
  describeColumns: reading(async ({ name }, resolver) =>
    describeColumns(await columnsOfName(resolver, name, await resolver.read(name))),
  ),
  showColumns: reading(async ({ name }, resolver) => {
    const columns = await columnsOfName(resolver, name, await resolver.read(name));
    return { columns: { col_name: 'string' }, rows: columns.map((column) => ({ col_name: column.name })) };
  }),
  explain: reading(async ({ query, runs }, resolver, { signal }) => {
    const lines = await resolver.services.engine.withLockedSession(signal, async (session) =>
      explain(session, await bindQuery(session, resolver, query), runs),
    );
    return { columns: { plan: 'string' }, rows: lines.map((plan) => ({ plan })) };
  }),
  describeExtended: reading(({ name }, resolver) => describeExtended(resolver, name)),
  describeDetail: reading(async ({ name }, resolver) => detailOf(resolver, await resolver.read(name))),
  describeHistory: reading(async ({ name, limit }, resolver) =>
    shownHistory(resolver, await resolver.readTable(name), limit),
  ),
};
