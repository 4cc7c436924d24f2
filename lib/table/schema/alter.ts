// A change of a table's definition, in a commit that touches no file.
import { shown, SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition } from '../../engine/types.ts';
import { asMisfit, type Misfit, misfitError } from '../../formats/convert/misfit.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Configuration } from '../../protocol/actions.ts';
import { mappingMode } from '../../protocol/schema/column-mapping.ts';
import { assertWritable, type Definition } from '../../protocol/features.ts';
import { CONSTRAINT_PREFIX, MAPPING_MODE } from '../../protocol/properties/properties.ts';
import { assertValidSchema, sameName } from '../../protocol/schema/schema.ts';
import type { Change } from '../commit/change.ts';
import { mapped } from './columns.ts';
import { withConstraints, withoutProperties, withProperties } from './definition.ts';
import type { Constraint } from './expressions.ts';
import { enforced, ROW_NUMBER, type Rule, rulesOf } from '../write/rules.ts';
import { scan } from '../scan/scan.ts';
import { ANY_ROW } from '../scan/skipping.ts';
import { mustExist, type Table } from '../table.ts';
import { transact, type WriteOptions, type Written } from '../commit/transact.ts';

type Altered = Definition & Pick<Change, 'actions'>;

export interface Alteration {
  operation: string;
  parameters: Record<string, string>;
  /** It may demand more of the rows that are there. */
  checksRows?: boolean;
  /** Giving `snapshot` back means that there is nothing to do. */
  apply(table: Table, snapshot: Snapshot, session: Session): Altered | Promise<Altered>;
}

/** The rules of `definition` that `snapshot` did not have. */
export function newRules(snapshot: Snapshot, definition: Definition): Rule[] {
  const held = new Set(rulesOf(snapshot).map(({ kind }) => JSON.stringify(kind)));
  return rulesOf(definition).filter(({ kind }) => !held.has(JSON.stringify(kind)));
}

export async function assertRowsObey(session: Session, altered: Snapshot, rules: Rule[]): Promise<void> {
  const files = await liveFiles(session, altered);
  const misfitIn = async (columns?: string[]): Promise<Misfit | undefined> => {
    const rows = await scan(session, altered, files, { filter: ANY_ROW, columns });
    const numbered = `SELECT *, NULL AS ${ROW_NUMBER} FROM ${byPosition(rows)}`;
    try {
      await session.run(`SELECT count(*) FROM (${enforced(altered.schema, numbered, rules)})`);
      return undefined;
    } catch (error) {
      const misfit = asMisfit(error);
      if (!misfit) throw error;
      return misfit;
    }
  };
  const used = altered.schema.fields.filter(({ name }) =>
    rules.some(({ reads }) => reads.some((read) => sameName(read, name))),
  );
  // The other columns are read only to show the row.
  const misfit = (await misfitIn(used.map(({ name }) => name))) && (await misfitIn());
  if (!misfit) return;
  const hint =
    misfit.problem === 'check' && misfit.value.includes(':null')
      ? ' A CHECK that comes out null fails; IS NULL OR lets it pass.'
      : '';
  throw misfitError(misfit, `${altered.name} was not changed`, `UPDATE or DELETE such rows first.${hint}`);
}

export function alterTable(table: Table, alteration: Alteration, options: WriteOptions): Promise<Written> {
  const { operation, parameters, checksRows } = alteration;
  return transact(table, options, (base, commit) =>
    table.engine.withLockedSession(options.signal, async (session) => {
      const snapshot = mustExist(table, base);
      assertWritable(table.name, snapshot);
      const definition: Altered = await alteration.apply(table, snapshot, session);
      if (definition.schema !== snapshot.schema)
        assertValidSchema(definition.schema, definition.metadata.partitionColumns, table.limits);
      const rules = checksRows ? newRules(snapshot, definition) : [];
      if (rules.length > 0) await assertRowsObey(session, { ...snapshot, ...definition }, rules);
      return commit(session, {
        operation,
        parameters,
        definition,
        actions: definition.actions,
        readsFiles: rules.length > 0,
        isEmpty: definition === snapshot,
      });
    }),
  );
}

function withMappingMode(definition: Definition, mode: string | undefined): Definition {
  const held = mappingMode(definition);
  if (mode === undefined || mode === held) return definition;
  if (held === 'none' && mode === 'name') return mapped(definition);
  throw new SiltError(
    'invalid_property',
    `${MAPPING_MODE} cannot go from '${held}' to '${mode}', since the files would have to change. CREATE OR REPLACE TABLE … AS SELECT can do that.`,
  );
}

/** Sets and unsets properties, which the caller has validated, on a table that has files. */
export function withSettings(
  definition: Definition,
  set: Configuration,
  unset: readonly string[],
): Definition {
  const mode = unset.includes(MAPPING_MODE) ? 'none' : set[MAPPING_MODE];
  const next = withProperties(withoutProperties(withMappingMode(definition, mode), unset), set);
  return unset.includes('comment')
    ? { ...next, metadata: { ...next.metadata, description: undefined } }
    : next;
}

export function propertyChange(set: Configuration, unset: readonly string[]): Alteration {
  return {
    operation: unset.length > 0 ? 'UNSET TBLPROPERTIES' : 'SET TBLPROPERTIES',
    parameters: { properties: JSON.stringify(unset.length > 0 ? unset : set) },
    apply: (_, snapshot) => withSettings(snapshot, set, unset),
  };
}

export function constraintAddition(constraint: Constraint): Alteration {
  return {
    operation: 'ADD CONSTRAINT',
    parameters: { name: constraint.name ?? '', expr: constraint.expression },
    checksRows: true,
    apply: (_, snapshot) => withConstraints(snapshot, [constraint]),
  };
}

export function constraintRemoval(name: string, ifExists: boolean): Alteration {
  return {
    operation: 'DROP CONSTRAINT',
    parameters: { name },
    apply(table, snapshot) {
      const keys = Object.keys(snapshot.metadata.configuration).filter((key) =>
        key.startsWith(CONSTRAINT_PREFIX),
      );
      const key = keys.find((candidate) => sameName(candidate, CONSTRAINT_PREFIX + name));
      if (key) return withoutProperties(snapshot, [key]);
      if (ifExists) return snapshot;
      const names = keys.map((other) => other.slice(CONSTRAINT_PREFIX.length)).join(', ');
      throw new SiltError(
        'not_found',
        `${table.name} has no constraint ${shown(name)}. It has ${names || 'none'}.`,
      );
    },
  };
}
