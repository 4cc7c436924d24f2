// Whether data files that were written under one schema can be read under another.
import { mappingMode, physical } from './column-mapping.ts';
import type { Definition } from '../features.ts';
import { type DataType, decimalOf, INTEGER_DIGITS, type PrimitiveType } from './schema.ts';
import { childField, childFields } from './field-paths.ts';

/** The digits before and after the point that a type holds exactly. */
function digitsOf(type: PrimitiveType): [number, number] | undefined {
  const decimal = decimalOf(type);
  if (decimal) return [decimal.precision - decimal.scale, decimal.scale];
  const digits = INTEGER_DIGITS[type];
  return digits === undefined ? undefined : [digits, 0];
}

export function widens(from: PrimitiveType, to: PrimitiveType): boolean {
  if (from === to || from === 'void') return true;
  if (to === 'double') return ['byte', 'short', 'integer', 'float'].includes(from);
  if (from === 'date') return to === 'timestamp_ntz';
  const [narrow, wide] = [digitsOf(from), digitsOf(to)];
  return narrow !== undefined && wide !== undefined && narrow[0] <= wide[0] && narrow[1] <= wide[1];
}

function keepsValues(from: DataType, to: DataType, canDrop: boolean): boolean {
  if (typeof from === 'string' || typeof to === 'string')
    return typeof from === 'string' && typeof to === 'string' && widens(from, to);
  if (from.type !== to.type) return false;
  return childFields(from).every(({ name, type }) => {
    const kept = childField(to, name);
    return kept ? keepsValues(type, kept.type, canDrop) : canDrop;
  });
}

/** Whether files written under `earlier` give the same values when they are read under `later`. */
export function readsAs(earlier: Definition, later: Definition): boolean {
  const [from, to] = [physical(earlier), physical(later)];
  const placeOf = ({ metadata }: Definition): string =>
    JSON.stringify([metadata.id, metadata.partitionColumns]);
  return placeOf(from) === placeOf(to) && keepsValues(from.schema, to.schema, mappingMode(later) !== 'none');
}
