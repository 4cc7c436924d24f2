// Statements that go back to a version: tags, RESTORE and CLONE.
import { present } from '../base/collections.ts';
import { shown, SiltError } from '../base/errors.ts';
import type { TableName } from '../catalog/names.ts';
import { type Bound, evaluateBound, tagIn } from '../query/time-travel.ts';
import type { Alteration } from '../table/alter.ts';
import { shallowClone } from '../table/clone.ts';
import type { IfPresent } from '../table/create.ts';
import { deepClone } from '../table/deep-clone.ts';
import { withoutProperties, withProperties } from '../table/definition.ts';
import { holdVersion } from '../table/kept-versions.ts';
import { restoreTable } from '../table/restore.ts';
import { assertWhole } from '../table/stored-files.ts';
import { type AsOf, type Services, snapshotAt, undropped } from '../table/table.ts';
import { TAG_NAME, TAG_PREFIX, taggedVersion, tagProperty, tagsOf } from '../table/tags.ts';
import type { WriteOptions, Written } from '../table/transact.ts';
import type { Cursor } from './cursor.ts';
import { withFollowers } from './followers.ts';
import { parseProperties } from './properties.ts';
import { about } from './show.ts';
import { type Command, committing, type Grammar } from './statement.ts';

function parseValue(cursor: Cursor, unit: Bound['unit']): Bound {
  const what = unit === 'VERSION' ? 'a version or tag' : 'a time';
  const bound = { unit, expression: cursor.until(what, 'TBLPROPERTIES', 'LOCATION') };
  if (tagIn(bound) === undefined) cursor.asExpression(bound.expression);
  return bound;
}

/** `VERSION AS OF 3` or `AS OF VERSION 3`, and the same for TIMESTAMP. */
function parseBound(cursor: Cursor): Bound | undefined {
  cursor.take('FOR');
  const unit = (['VERSION', 'TIMESTAMP'] as const).find(
    (word) => cursor.take(word, 'AS', 'OF') || cursor.take('AS', 'OF', word),
  );
  return unit && parseValue(cursor, unit);
}

async function asOfBound(
  { engine }: Pick<Services, 'engine'>,
  bound: Bound | undefined,
  { signal }: WriteOptions,
): Promise<AsOf | undefined> {
  return bound && engine.withLockedSession(signal, (session) => evaluateBound(session, bound));
}

function parseTagName(cursor: Cursor): string {
  const name = cursor.text('the name of a tag').toLowerCase();
  if (TAG_NAME.test(name)) return name;
  throw new SiltError(
    'invalid_name',
    `${shown(name)} cannot name a tag. Start with a letter, and go on with letters, digits and _ . - only.`,
  );
}

export function parseCreateTag(cursor: Cursor): Alteration {
  const replaces = cursor.take('OR', 'REPLACE');
  cursor.expect('TAG');
  const ifNotExists = cursor.take('IF', 'NOT', 'EXISTS');
  const name = parseTagName(cursor);
  const bound = parseBound(cursor);
  return {
    operation: 'CREATE TAG',
    parameters: { name },
    async apply(table, snapshot, session) {
      const held = tagsOf(snapshot.metadata).find((tag) => tag.name === name);
      if (held && ifNotExists) return snapshot;
      if (held && !replaces)
        throw new SiltError(
          'invalid_name',
          `${table.name} has a tag ${name} already, at version ${held.version}. CREATE OR REPLACE TAG moves it.`,
        );
      const asOf = bound && (await evaluateBound(session, bound));
      const tagged = undropped(await snapshotAt(table, snapshot, asOf));
      const { version } = tagged;
      if (version < snapshot.version) await assertWhole(session, tagged);
      const definition = withProperties(snapshot, tagProperty(snapshot.metadata, { name, version }));
      return { ...definition, actions: [holdVersion(snapshot, version, table.runtime.now())] };
    },
  };
}

export function parseDropTag(cursor: Cursor): Alteration {
  const ifExists = cursor.take('IF', 'EXISTS');
  const name = parseTagName(cursor);
  return {
    operation: 'DROP TAG',
    parameters: { name },
    apply(table, snapshot) {
      if (ifExists && !tagsOf(snapshot.metadata).some((tag) => tag.name === name)) return snapshot;
      taggedVersion(table.name, snapshot.metadata, name);
      return withoutProperties(snapshot, [TAG_PREFIX + name]);
    },
  };
}

/** Spark's names for the counts of a RESTORE or CLONE: `numRestoredFiles` is `num_restored_files`. */
function countColumns({ counts = {} }: Written): Record<string, number> {
  return Object.fromEntries(
    Object.entries(counts).map(([name, count]) => [name.replace(/[A-Z]/g, '_$&').toLowerCase(), count]),
  );
}

export function parseClone(cursor: Cursor, name: TableName, ifPresent: IfPresent): Command {
  const isShallow = cursor.take('SHALLOW');
  if (!isShallow) cursor.take('DEEP');
  cursor.expect('CLONE');
  const from = cursor.tableName();
  const bound = parseBound(cursor);
  const spec = { ...ifPresent, configuration: cursor.take('TBLPROPERTIES') ? parseProperties(cursor) : {} };
  return committing(async (catalog, options) => {
    const tables = { table: await catalog.locate(name), source: (await catalog.find(from)).table };
    if (tables.table.name === tables.source.name)
      throw new SiltError(
        'invalid_argument',
        'A table cannot be a clone of itself. RESTORE takes it back to a version.',
      );
    const asOf = await asOfBound(catalog.services, bound, options);
    return (isShallow ? shallowClone : deepClone)(tables, asOf, spec, options);
  }, countColumns);
}

export const VERSIONS: Grammar = {
  RESTORE(cursor) {
    cursor.take('TABLE');
    const name = cursor.tableName();
    cursor.take('TO');
    const bound = parseBound(cursor);
    if (!bound) throw cursor.unexpected('VERSION AS OF or TIMESTAMP AS OF');
    const command = committing(
      async (catalog, options) =>
        restoreTable(
          await catalog.locate(name),
          present(await asOfBound(catalog.services, bound, options)),
          options,
        ),
      countColumns,
    );
    return withFollowers(name, command);
  },
  'SHOW TAGS'(cursor) {
    if (cursor.peek(1)) ['IN', 'FROM', 'FOR', 'ON'].some((word) => cursor.take(word));
    if (cursor.peek(1)) cursor.take('TABLE');
    return about(cursor.tableName(), ({ metadata }) => ({
      columns: { name: 'string', version: 'long' },
      rows: tagsOf(metadata),
    }));
  },
};
