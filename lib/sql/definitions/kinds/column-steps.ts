// Works out the ALTER statements that make a table's columns what its file says.
import { isDeepStrictEqual } from 'node:util';
import { SiltError } from '../../../base/errors.ts';
import type { TableName } from '../../../catalog/names.ts';
import { INFERRED, UNTYPED } from '../../../protocol/schema/field-metadata.ts';
import { childField, childFields } from '../../../protocol/schema/field-paths.ts';
import {
  type DataType,
  DEFAULT,
  findField,
  GENERATION,
  IDENTITY_STEP,
  isStruct,
  sameName,
  struct,
  type StructField,
  typeName,
} from '../../../protocol/schema/schema.ts';
import { isLineage } from '../../../ingest/place/lineage.ts';
import type { ColumnPosition } from '../../../table/schema/columns.ts';
import { expressionKey } from '../../../values/spark-text.ts';
import type { AlterStatement } from '../../parse/alter.ts';
import type { CompareContext, Step } from './kind.ts';

export function altering(detail: string, run: AlterStatement): Step {
  return { action: 'alter', detail, run };
}

export function columnPart(what: 'column' | 'comment', path: string[]): string {
  return `${what} ${JSON.stringify(path).toLowerCase()}`;
}

function expressionOf({ metadata, type }: StructField, key: string): string | undefined {
  return key in metadata ? expressionKey(String(metadata[key]), type) : undefined;
}

function generationOf(column: StructField): unknown[] {
  const identity = ['delta.identity.start', IDENTITY_STEP, 'delta.identity.allowExplicitInsert'];
  return [expressionOf(column, GENERATION), ...identity.map((key) => column.metadata[key])];
}

/** Walks a table's columns and their fields beside those of its file. */
export class ColumnComparison {
  readonly changes: Step[] = [];
  readonly drops: Step[] = [];
  readonly #name: TableName;
  readonly #namedBefore: ReadonlySet<string>;

  constructor(name: TableName, { namedBefore }: CompareContext) {
    this.#name = name;
    this.#namedBefore = namedBefore;
  }

  /** `isFed` says that the struct came from a feed's files, as then did its unmarked fields. */
  compareFields(held: StructField[], wanted: StructField[], above: string[], isFed: boolean): void {
    const name = this.#name;
    const isFedField = ({ metadata }: StructField): boolean => (metadata[INFERRED] ?? isFed) === true;
    for (const column of held) {
      const path = [...above, column.name];
      const stays =
        findField(struct(wanted), column.name) ||
        isFedField(column) ||
        (above.length === 0 && isLineage(column));
      if (stays || !this.#namedBefore.has(columnPart('column', path))) continue;
      this.drops.push({
        ...altering(`drop the column ${path.join('.')}`, {
          kind: 'dropColumns',
          name,
          columns: [{ path, ifExists: true }],
        }),
        loss: `the column ${path.join('.')}`,
        rebuildsReaders: true,
      });
    }
    // A feed decides the order of its own columns.
    const isOrdered = (column: StructField): boolean => !isFedField(column) && !isLineage(column);
    const order = held.filter((column) => isOrdered(column) && findField(struct(wanted), column.name));
    for (const [at, column] of wanted.entries()) {
      const [own, previous] = [findField(struct(held), column.name), wanted[at - 1]];
      const position: ColumnPosition = previous ? { after: previous.name } : { first: true };
      const path = [...above, own?.name ?? column.name];
      if (!own) {
        this.#add(column, path, position);
        continue;
      }
      if (order.indexOf(own) > 0)
        this.changes.push({
          ...altering(`move the column ${path.join('.')}`, { kind: 'moveColumn', name, path, position }),
          rebuildsReaders: true,
        });
      if (order.includes(own)) order.splice(order.indexOf(own), 1);
      this.#compareColumn(own, column, path, isFedField(own));
    }
  }

  #add(wanted: StructField, path: string[], position: ColumnPosition): void {
    const { [DEFAULT]: _, ...metadata } = wanted.metadata;
    const column = { ...wanted, metadata };
    const columns = [{ path, column, position, ifNotExists: false }];
    const detail = `add the column ${path.join('.')} ${typeName(column.type)}`;
    this.changes.push(altering(detail, { kind: 'addColumns', name: this.#name, columns, constraints: [] }));
    if (DEFAULT in wanted.metadata) this.#setDefault(path, wanted.metadata[DEFAULT] as string);
  }

  #setDefault(path: string[], expression: string | undefined): void {
    const detail = `${expression === undefined ? 'drop' : 'set'} the default of ${path.join('.')}`;
    this.changes.push(altering(detail, { kind: 'setDefault', name: this.#name, path, expression }));
  }

  #compareColumn(held: StructField, wanted: StructField, path: string[], isFed: boolean): void {
    const [name, shownPath] = [this.#name, path.join('.')];
    if (!isDeepStrictEqual(generationOf(held), generationOf(wanted)))
      throw new SiltError(
        'unsupported',
        `How the column ${shownPath} is generated cannot be changed in place. Run CREATE OR REPLACE TABLE … AS SELECT first.`,
      );
    const [from, to] = [expressionOf(held, DEFAULT), expressionOf(wanted, DEFAULT)];
    const isRetyped = !sameName(typeName(held.type), typeName(wanted.type));
    if (from !== to && from !== undefined && (to === undefined || isRetyped))
      this.#setDefault(path, undefined);
    if (!wanted.metadata[INFERRED]) this.#compareType(held, wanted.type, path, isFed);
    if (from !== to && to !== undefined) this.#setDefault(path, wanted.metadata[DEFAULT] as string);
    const { nullable } = wanted;
    if (held.nullable !== nullable)
      this.changes.push(
        altering(`${nullable ? 'allow' : 'refuse'} nulls in ${shownPath}`, {
          kind: 'setNullable',
          name,
          path,
          nullable,
        }),
      );
    const comment = wanted.metadata.comment as string | undefined;
    if (
      comment !== held.metadata.comment &&
      (comment !== undefined || this.#namedBefore.has(columnPart('comment', path)))
    )
      this.changes.push(
        altering(`change the comment of ${shownPath}`, { kind: 'setComment', name, path, comment }),
      );
  }

  #compareType(
    { type: held, metadata }: StructField,
    wanted: DataType,
    path: string[],
    isFed: boolean,
  ): void {
    const isUntyped = metadata[UNTYPED] === true;
    if (isStruct(held) && isStruct(wanted))
      return this.compareFields(held.fields, wanted.fields, path, isFed);
    if (typeof held !== 'string' && typeof wanted !== 'string' && held.type === wanted.type && !isUntyped) {
      for (const part of childFields(held))
        this.#compareType(
          part,
          childField(wanted, part.name)?.type ?? part.type,
          [...path, part.name],
          isFed,
        );
      return;
    }
    if (!isUntyped && typeName(held).replaceAll(' ', '') === typeName(wanted)) return;
    this.changes.push({
      action: 'rebuild',
      detail: `change ${path.join('.')} from ${isUntyped ? 'no type' : typeName(held)} to ${typeName(wanted)}`,
      rebuildsReaders: true,
      run: { kind: 'setType', name: this.#name, path, type: wanted },
    });
  }
}
