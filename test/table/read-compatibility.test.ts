import { expect, test } from 'vitest';
import { readsAs } from '../../lib/protocol/schema/read-compatibility.ts';
import { arrayOf, type DataType, field, struct } from '../../lib/protocol/schema/schema.ts';

function definition(name: string, type: DataType, physicalName?: string): any {
  const metadata = physicalName ? { 'delta.columnMapping.physicalName': physicalName } : {};
  return {
    protocol: { minReaderVersion: 2, minWriterVersion: 5 },
    metadata: {
      id: 'id',
      partitionColumns: [],
      configuration: physicalName ? { 'delta.columnMapping.mode': 'name' } : {},
    },
    schema: struct([field(name, type, metadata)]),
  };
}

test.each<[DataType, DataType, boolean]>([
  ['integer', 'long', true],
  ['integer', 'decimal(12,2)', true],
  ['float', 'double', true],
  ['double', 'integer', false],
  ['long', 'double', false],
  ['decimal(10,2)', 'decimal(10,1)', false],
  [arrayOf(struct([field('a', 'long')])), arrayOf(struct([field('a', 'long'), field('b', 'long')])), true],
  [arrayOf(struct([field('a', 'long')])), arrayOf(struct([field('b', 'long')])), false],
])('old values under a new type, case %#', (from, to, isKept) =>
  expect(readsAs(definition('x', from), definition('x', to))).toBe(isKept),
);

test('a rename keeps values, and the removal of column mapping does not', () => {
  const mapped = definition('x', 'long', 'col-1');
  expect([
    readsAs(mapped, definition('y', 'long', 'col-1')),
    readsAs(mapped, definition('x', 'long')),
  ]).toEqual([true, false]);
});
