// Runs OPTIMIZE, PURGE and VACUUM, writes manifests, and changes routes.
import type { Resolver } from '../../catalog/resolver.ts';
import type { Listing } from '../../formats/output/result.ts';
import { badRowsName } from '../../ingest/quarantine/bad-rows.ts';
import { findHolders } from '../../ingest/unload/purged-files.ts';
import { createRoute, dropRoute } from '../../ingest/routing/routes.ts';
import { HANDED_OVER } from '../../jobs/job.ts';
import type { Binder } from '../../maintenance/condition.ts';
import { NOTHING_OPTIMIZED, optimize } from '../../maintenance/optimize/optimize.ts';
import { PurgeHandedOver } from '../../maintenance/purge/rounds.ts';
import { vacuum, vacuumable } from '../../maintenance/vacuum/vacuum.ts';
import { arrayOf } from '../../protocol/schema/schema.ts';
import { textOf, type Token } from '../../query/parse/tokens.ts';
import { writeManifests } from '../../table/publish/manifests.ts';
import { type Commands, committing, countsRow, defining, reading, writing } from '../command.ts';
import { bindEdit, readsOf, rowsWhere } from '../dml/bind-edit.ts';
import type { AdminStatement } from '../parse/admin.ts';
import type { RowStatement } from '../parse/rows.ts';
import { purgeAsAllowed } from '../rights/purge.ts';
import { visibleEntries } from '../../catalog/rights/namesakes.ts';
import { firstVersion } from '../../protocol/properties/properties.ts';

const NAMES = arrayOf('string');
const PURGED_COLUMNS = {
  table: 'string',
  version: 'long',
  numDeletedRows: 'long',
  lostVersions: 'string',
  lostTags: NAMES,
  landingFiles: NAMES,
  quarantinedFiles: NAMES,
  otherTables: NAMES,
} as const;

/** Binds a condition on a table's rows, as DELETE does. */
function binder(resolver: Resolver, statement: RowStatement): Binder {
  return async (session, table, base) => {
    const { edit, probed } = await bindEdit(session, resolver, table, base, statement);
    return { ...edit, reads: readsOf(probed) };
  };
}

function routeRow(pattern: string, changed: boolean): Listing<object> {
  return { columns: { pattern: 'string', changed: 'boolean' }, rows: [{ pattern, changed }] };
}

export const ADMIN_COMMANDS: Commands<AdminStatement> = {
  optimize: committing(
    async ({ name, condition, zOrderBy }, resolver, options) => {
      const bind = binder(resolver, rowsWhere('OPTIMIZE', name, condition));
      const where = condition && { text: textOf(condition), bind };
      return optimize(await resolver.resolve(name, 'write'), { ...options, zOrderBy, where });
    },
    (written) => ({ ...NOTHING_OPTIMIZED, ...written.counts }),
  ),
  // Even a dry run counts as a write: it looks into landing and quarantine, which are not a reader's to see.
  purge: writing(async ({ name, alias, condition, cascade, dryRun }, resolver, options) => {
    const bind = (where: Token[]): Binder => binder(resolver, rowsWhere('PURGE', name, where, alias));
    const rows = await purgeAsAllowed(
      resolver,
      await resolver.resolve(name, 'maintain'),
      {
        ...options,
        dryRun,
        cascade,
        bind: bind(condition),
        badRowsName,
        holders: async (table, evidence) =>
          findHolders(table, resolver.storage, evidence, {
            ...options,
            dryRun,
            isVisible: await visibleEntries(resolver.user, table),
          }),
      },
      bind,
    ).catch((error: unknown) => {
      if (!(error instanceof PurgeHandedOver)) throw error;
    });
    return rows ? { columns: PURGED_COLUMNS, rows } : HANDED_OVER;
  }),
  // VACUUM must find every clone that still needs a file, also one that the user cannot see.
  vacuum: writing(async ({ name, retainMs }, resolver, options) => {
    const freed = await vacuum(resolver.asOwner(), await resolver.resolve(name, 'maintain'), {
      ...options,
      retainMs,
    });
    return freed === HANDED_OVER ? freed : countsRow(freed);
  }),
  vacuumDryRun: reading(async ({ name, retainMs }, resolver, options) => {
    const table = await resolver.resolve(name, 'maintain');
    const files = await vacuumable(resolver.asOwner(), table, { ...options, retainMs });
    // The folders of a dropped namesake's partitions are named by its values.
    const { held } = table.log;
    const isMasked = resolver.user !== undefined && held !== undefined && firstVersion(held.metadata) > 0;
    const shown = (key: string): string => (isMasked ? key.replace(/[^/]*=[^/]*\//g, '*/') : key);
    return {
      columns: { path: 'string', size: 'long' },
      rows: files.map(({ key, size }) => ({ path: table.log.store.url(shown(key)), size })),
    };
  }),
  generateManifests: writing(async ({ name }, resolver, { signal }) => {
    const { table, latest } = await resolver.readTable(name, 'maintain');
    return {
      columns: { version: 'long', manifests: 'long' },
      rows: [await writeManifests(table, latest, signal)],
    };
  }),
  createRoute: defining(async ({ pattern, table, ifExists }, resolver) =>
    routeRow(pattern, await createRoute(resolver, { pattern, table }, ifExists)),
  ),
  dropRoute: defining(async ({ pattern, ifExists }, resolver) =>
    routeRow(pattern, await dropRoute(resolver, pattern, ifExists)),
  ),
};
