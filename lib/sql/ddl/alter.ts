// Changes a table's properties, columns, constraints and tags.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { tableName, type TableName } from '../../catalog/names.ts';
import type { Definition } from '../../protocol/features.ts';
import { fieldsAlong, hasFieldAt } from '../../protocol/schema/field-paths.ts';
import { DEFAULT, type StructField } from '../../protocol/schema/schema.ts';
import { checkExpression } from '../../query/check.ts';
import { evaluateBound } from '../../query/parse/time-travel.ts';
import { textOf } from '../../query/parse/tokens.ts';
import {
  type Alteration,
  alterTable,
  constraintAddition,
  constraintRemoval,
  propertyChange,
} from '../../table/schema/alter.ts';
import { clusteringChange } from '../../table/schema/cluster-by.ts';
import { changeType } from '../../table/schema/column-type.ts';
import { addColumn, dropColumns, editColumn, moveColumn, renameColumn } from '../../table/schema/columns.ts';
import { withConstraints, withoutProperties, withProperties } from '../../table/schema/definition.ts';
import { checkedColumn } from '../../table/schema/expressions.ts';
import { holdVersion } from '../../table/versions/kept-versions.ts';
import { assertWhole } from '../../table/check/stored-files.ts';
import { live, snapshotAt, undropped } from '../../table/table.ts';
import { TAG_PREFIX, taggedVersion, tagProperty, tagsOf } from '../../table/versions/tags.ts';
import { type Command, type Commands, committing } from '../command.ts';
import type { AlterStatement } from '../parse/alter.ts';

function altering<S extends { name: TableName }>(alterationOf: (statement: S) => Alteration): Command<S> {
  return committing((statement, resolver, options) =>
    resolver.write(statement.name, 'alter', (table) => alterTable(table, alterationOf(statement), options)),
  );
}

function changing(path: string[], change: string, apply: Alteration['apply']): Alteration {
  return { operation: 'CHANGE COLUMN', parameters: { column: path.join('.'), change }, apply };
}

/** Sets a key of the column's metadata. Undefined takes the key away. */
function marked(column: StructField, key: string, value: string | undefined): StructField {
  const { [key]: _, ...metadata } = column.metadata;
  return { ...column, metadata: value === undefined ? metadata : { ...metadata, [key]: value } };
}

function commenting(path: string[], comment: string | undefined): Alteration {
  return changing(path, 'COMMENT', (table, snapshot) =>
    editColumn(table, snapshot, path, (column) => marked(column, 'comment', comment)),
  );
}

export const ALTER_COMMANDS: Commands<AlterStatement> = {
  setProperties: altering(({ set, unset }) => propertyChange(set, unset)),
  clusterBy: altering(({ paths }) => clusteringChange(paths)),
  addConstraint: altering(({ constraint }) => constraintAddition(constraint)),
  dropConstraint: altering(({ constraint, ifExists }) => constraintRemoval(constraint, ifExists)),
  addColumns: altering(({ columns, constraints }) => {
    const described = columns.map(({ path, column }) => ({ column: { ...column, name: path.join('.') } }));
    return {
      operation: 'ADD COLUMNS',
      parameters: { columns: JSON.stringify(described) },
      checksRows: true,
      apply: (table, snapshot) =>
        withConstraints(
          columns
            .filter(({ path, ifNotExists }) => !ifNotExists || !hasFieldAt(snapshot.schema, path))
            .reduce<Definition>((definition, column) => addColumn(table, definition, column), snapshot),
          constraints,
        ),
    };
  }),
  dropColumns: altering(({ columns }) => ({
    operation: 'DROP COLUMNS',
    parameters: { columns: JSON.stringify(columns.map(({ path }) => path.join('.'))) },
    apply(table, snapshot) {
      const due = columns.filter(({ path, ifExists }) => !ifExists || hasFieldAt(snapshot.schema, path));
      return dropColumns(
        table,
        snapshot,
        due.map(({ path }) => path),
      );
    },
  })),
  renameColumn: altering(({ path, to }) => ({
    operation: 'RENAME COLUMN',
    parameters: { oldColumnPath: path.join('.'), newColumnPath: path.with(-1, to).join('.') },
    apply: (table, snapshot) => renameColumn(table, snapshot, path, to),
  })),
  moveColumn: altering(({ path, position }) =>
    changing(path, 'POSITION', (table, snapshot) => moveColumn(table, snapshot, path, position)),
  ),
  setComment: altering(({ path, comment }) => commenting(path, comment)),
  setNullable: altering(({ path, nullable }) => {
    const apply: Alteration['apply'] = (table, snapshot) =>
      editColumn(table, snapshot, path, (column) => ({ ...column, nullable }));
    return { ...changing(path, nullable ? 'DROP NOT NULL' : 'SET NOT NULL', apply), checksRows: !nullable };
  }),
  setDefault: altering(({ path, expression }) =>
    changing(
      path,
      `${expression === undefined ? 'DROP' : 'SET'} DEFAULT`,
      async (table, snapshot, session) => {
        const [column, inner] = fieldsAlong(snapshot.schema, path);
        if (inner) throw new SiltError('unsupported', 'A field inside a column cannot have a default.');
        const wanted = marked(present(column), DEFAULT, expression);
        const checked = await checkedColumn(session, snapshot.schema, wanted);
        return editColumn(table, snapshot, path, () => checked);
      },
    ),
  ),
  setType: committing(async ({ name, path, type, using: tokens }, resolver, options) => {
    const using = tokens && textOf(tokens);
    if (using !== undefined)
      await resolver.services.engine.withLockedSession(options.signal, (session) =>
        checkExpression(session, using, 'USING'),
      );
    return changeType(await resolver.resolve(name, 'alter'), { path, type, using }, options);
  }),
  commentOnColumn: committing(async ({ parts, comment }, resolver, options) => {
    // `a.b.c` is a column of the table `a.b` where there is one, and otherwise a field in the table `a`.
    const hasSchema = parts.length > 2 && live((await resolver.read(tableName(parts.slice(0, 2)))).latest);
    const table = await resolver.resolve(tableName(parts.slice(0, hasSchema ? 2 : 1)), 'alter');
    return alterTable(table, commenting(parts.slice(hasSchema ? 2 : 1), comment), options);
  }),
  createTag: altering(({ tag: name, replaces, ifNotExists, bound }) => ({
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
  })),
  dropTag: altering(({ tag: name, ifExists }) => ({
    operation: 'DROP TAG',
    parameters: { name },
    apply(table, snapshot) {
      if (ifExists && !tagsOf(snapshot.metadata).some((tag) => tag.name === name)) return snapshot;
      taggedVersion(table.name, snapshot.metadata, name);
      return withoutProperties(snapshot, [TAG_PREFIX + name]);
    },
  })),
};
