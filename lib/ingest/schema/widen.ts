// How an existing column changes to take a file's values. Where it cannot, it stays as it is,
// and the conversion then names the value that does not fit.
import {
  type DecimalMark,
  Kind,
  merge,
  NumberTrait,
  observed,
  type Observed,
  observedOfType,
  valuesOf,
} from '../../formats/observe/observed.ts';
import { INFERRED } from '../../protocol/schema/field-metadata.ts';
import {
  type DataType,
  decimalOf,
  findField,
  INTEGER_DIGITS,
  isInteger,
  mapOf,
  type PrimitiveType,
  sameName,
  type StructType,
} from '../../protocol/schema/schema.ts';
import {
  decimalFor,
  hasCodes,
  hasTooManyFields,
  inferField,
  inferType,
  isOnly,
  namedFields,
  NUMERIC,
  TEMPORAL,
} from './infer.ts';

export interface Widening {
  mark: DecimalMark;
  canWiden: boolean;
  canAddFields: boolean;
  /** Paths whose stored values turned out not to fit the first choice of a wider type. */
  cannotWiden: ReadonlySet<string>;
}

export function pathKey(path: readonly string[]): string {
  return JSON.stringify(path);
}

function widenNumber(
  type: PrimitiveType,
  seen: Observed,
  mark: DecimalMark,
  failedToWiden: boolean,
): PrimitiveType {
  const numbers = seen.numbers[mark];
  const { traits, integerDigits, scale } = numbers;
  const decimal = decimalOf(type);
  if (traits & NumberTrait.unreadable) return type;
  if (type === 'float') return seen.declared === 'float' ? type : 'double';
  if (hasCodes(numbers) && !decimal?.scale) return type;
  if (decimal) {
    const fits = scale <= decimal.scale && integerDigits <= decimal.precision - decimal.scale;
    return (
      (!fits && !failedToWiden && decimalFor({ ...numbers, scale: Math.max(scale, decimal.scale) })) || type
    );
  }
  const digits = INTEGER_DIGITS[type];
  if (digits === undefined) return type;
  if (traits & NumberTrait.fraction && !(traits & NumberTrait.pastDouble) && !failedToWiden) return 'double';
  if (traits & (NumberTrait.fraction | NumberTrait.pastLong)) return decimalFor(numbers) ?? type;
  if (seen.declared && isInteger(seen.declared)) return integerDigits > digits ? seen.declared : type;
  return integerDigits >= digits ? 'long' : type;
}

function widenStruct(type: StructType, seen: Observed, path: string[], how: Widening): DataType {
  const named = namedFields(seen);
  const added = named?.filter(([name]) => !findField(type, name)) ?? [];
  if (!named || (added.length > 0 && hasTooManyFields(type.fields.length + added.length))) {
    if (!how.canWiden) return type;
    const values = merge(valuesOf(observedOfType(type)), valuesOf(seen));
    return mapOf(
      'string',
      how.cannotWiden.has(pathKey([...path, 'value'])) ? 'string' : inferType(values, how.mark),
    );
  }
  const fields = type.fields.map((child) => {
    const inner = named.find(([name]) => sameName(name, child.name))?.[1];
    return inner ? { ...child, type: widen(child.type, inner, [...path, child.name], how) } : child;
  });
  const fresh = (how.canAddFields ? added : []).map((child) => inferField(child, how.mark));
  // In a declared column, only this mark tells PURGE that a file named the field.
  for (const child of how.canWiden ? [] : fresh) child.metadata = { ...child.metadata, [INFERRED]: true };
  return { ...type, fields: [...fields, ...fresh] };
}

export function widen(type: DataType, seen: Observed, path: string[], how: Widening): DataType {
  const failedToWiden = how.cannotWiden.has(pathKey(path));
  if (type === 'void') {
    const inferred = inferType(seen, how.mark);
    return inferred !== 'void' && (failedToWiden || !how.canWiden) ? 'string' : inferred;
  }
  if (typeof type === 'string') {
    if (!how.canWiden) return type;
    if (type === 'date' && isOnly(seen, TEMPORAL) && seen.kinds & Kind.timestamp)
      return seen.declared ?? 'timestamp';
    return isOnly(seen, NUMERIC) ? widenNumber(type, seen, how.mark, failedToWiden) : type;
  }
  if (type.type === 'array') {
    return {
      ...type,
      elementType: widen(type.elementType, seen.element ?? observed(), [...path, 'element'], how),
    };
  }
  if (type.type === 'map')
    return { ...type, valueType: widen(type.valueType, valuesOf(seen), [...path, 'value'], how) };
  return isOnly(seen, Kind.object) ? widenStruct(type, seen, path, how) : type;
}

/** Whether files written for `from` can be read as `to`: fields were added, and no type changed. */
export function onlyAddsFields(from: DataType, to: DataType): boolean {
  if (typeof from === 'string' || typeof to === 'string') return from === to || from === 'void';
  if (from.type === 'array') return to.type === 'array' && onlyAddsFields(from.elementType, to.elementType);
  if (from.type === 'map') return to.type === 'map' && onlyAddsFields(from.valueType, to.valueType);
  return (
    to.type === 'struct' &&
    from.fields.every((child) => onlyAddsFields(child.type, findField(to, child.name)?.type ?? 'void'))
  );
}
