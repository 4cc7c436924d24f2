// Tries a table's rows by the types and rules that a plan gives it, which a rehearsal without rows cannot do.
import { ignoring } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { isEnabled, MAPPING_MODE, TYPE_WIDENING } from '../../protocol/properties/properties.ts';
import { findPath, withFieldAt } from '../../protocol/schema/field-paths.ts';
import { field, findField, sameName, struct, type StructType } from '../../protocol/schema/schema.ts';
import { assertMayRemove } from '../../table/commit/change.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import { assertRowsObey, newRules } from '../../table/schema/alter.ts';
import { newDefinition } from '../../table/schema/definition.ts';
import type { Table } from '../../table/table.ts';
import { stageQuery } from '../../table/write/insert.ts';
import { withoutIds } from '../../table/write/side-table.ts';
import type { StatementOf, Step } from './kinds/kind.ts';

/** Converts a column's values as the change of its type will, onto the scratch disk. */
async function assertConvertible(
  session: Session,
  table: Table,
  held: Snapshot,
  { path, type }: StatementOf<'setType'>,
): Promise<void> {
  const [column] = findPath(held.schema, path) ?? [];
  // Any text can become a variant.
  if (!column || type === 'variant') return;
  const bare = withoutIds(struct([field(column.name, column.type)]));
  const schema = withFieldAt(bare as StructType, path, (old) => ({ ...old, type }));
  const definition = newDefinition({ ...table, location: undefined }, undefined, {
    schema,
    configuration: { [MAPPING_MODE]: 'name' },
  });
  const scanned = await scanTable(session, held, { filter: ANY_ROW, columns: [column.name] });
  const rows = {
    ...scanned,
    ...(await session.relation(`SELECT ${identifier(column.name)} FROM (${scanned.sql})`)),
  };
  await stageQuery(session, table.name, definition, rows, [column.name]);
}

async function assertObeyed(
  session: Session,
  held: Snapshot,
  altered: Snapshot,
  retyped: string[],
): Promise<void> {
  // The files still have the old types.
  const fields = altered.schema.fields.map((column) => {
    const old = retyped.some((name) => sameName(name, column.name)) && findField(held.schema, column.name);
    return old ? { ...column, type: old.type } : column;
  });
  const metadata = { ...altered.metadata, partitionColumns: held.metadata.partitionColumns };
  const tried = { ...held, protocol: altered.protocol, metadata, schema: struct(fields) };
  const rules = newRules(held, tried);
  if (rules.length > 0) await assertRowsObey(session, tried, rules);
}

export async function checkRows(
  table: Table,
  held: Snapshot,
  altered: Snapshot,
  steps: Step[],
  signal?: AbortSignal,
): Promise<void> {
  const statements = steps.flatMap(({ run }) => (typeof run === 'function' ? [] : run));
  const retypings = statements.filter((statement) => statement.kind === 'setType');
  if (retypings.length > 0 && !isEnabled(altered.metadata.configuration, TYPE_WIDENING))
    assertMayRemove(table.name, altered);
  for (const retyping of retypings)
    await table.engine.withBackgroundSession(signal, (session) =>
      assertConvertible(session, table, held, retyping),
    );
  const retyped = retypings.map(({ path: [name = ''] }) => name);
  // A rule that makes sense only with a column's new type is tried when it is added.
  await table.engine
    .withLockedSession(signal, (session) => assertObeyed(session, held, altered, retyped))
    .catch(retyped.length > 0 ? ignoring('unsupported_feature') : undefined);
}
