// What a file's values have shown of a column: enough to choose its type and how to read it.
import {
  type DataType,
  decimalOf,
  INTEGER_DIGITS,
  isFloating,
  type PrimitiveType,
} from '../../protocol/schema/schema.ts';

export type DecimalMark = '.' | ',';

/** Bits, one for each kind of value seen. */
export const Kind = {
  text: 1,
  boolean: 2,
  number: 4,
  doubtfulNumber: 8,
  date: 16,
  timestamp: 32,
  object: 64,
  array: 128,
  /** A date that is valid only with its day first. */
  dayFirst: 256,
  monthFirst: 512,
  /** A date, or a number, that has two readings. */
  eitherOrder: 1024,
  eitherMark: 2048,
  blank: 4096,
  /** A number with a comma in it. */
  comma: 8192,
  /** Spelled otherwise than a program would: padded, grouped, in capitals, or not ISO. */
  unusual: 16384,
  /** A date whose year has two digits. */
  shortYear: 32768,
  /** A number with no currency sign. */
  bareNumber: 65536,
  /** A record has this key, and also one that differs from it only in case. */
  besideOtherCase: 131072,
} as const;

/** Bits that say how the numbers fare under one decimal mark. */
export const NumberTrait = {
  unreadable: 1,
  fraction: 2,
  pastLong: 4,
  pastDouble: 8,
  notFinite: 16,
  /** Text such as `4410E12`, which is a number only beside fractions. */
  bareExponent: 32,
  /** A fraction such as `1.10`. */
  trailingZero: 64,
} as const;

export interface Numbers {
  traits: number;
  integerDigits: number;
  scale: number;
}

export interface Observed {
  kinds: number;
  numbers: Record<DecimalMark, Numbers>;
  /** The type that a Parquet or Arrow file states. */
  declared?: PrimitiveType;
  /** In place of all else, the type that such a file states for a column in which it has only nulls. */
  nullsOf?: DataType;
  /** The signs of the amounts among the numbers. Of several, not all need be listed. */
  currencies?: string[];
  fields?: Map<string, Observed>;
  element?: Observed;
  /** Set where objects have too many keys to list, or the file states a map. */
  values?: Observed;
  keyType?: DataType;
}

const NO_NUMBERS: Numbers = { traits: 0, integerDigits: 0, scale: 0 };

export function observed(kinds = 0, numbers = NO_NUMBERS): Observed {
  return { kinds, numbers: { '.': numbers, ',': numbers } };
}

function mergeNumbers(a: Numbers, b: Numbers): Numbers {
  return {
    traits: a.traits | b.traits,
    integerDigits: Math.max(a.integerDigits, b.integerDigits),
    scale: Math.max(a.scale, b.scale),
  };
}

function mergeOptional(a: Observed | undefined, b: Observed | undefined): Observed | undefined {
  return a && b ? merge(a, b) : (a ?? b);
}

export function merge(a: Observed, b: Observed): Observed {
  if (a.kinds === 0 || b.kinds === 0) return a.kinds === 0 && (b.kinds !== 0 || !a.nullsOf) ? b : a;
  const fields = (a.fields ?? b.fields) && new Map(a.fields);
  for (const [key, child] of b.fields ?? []) fields?.set(key, merge(fields.get(key) ?? observed(), child));
  return {
    kinds: a.kinds | b.kinds,
    numbers: {
      '.': mergeNumbers(a.numbers['.'], b.numbers['.']),
      ',': mergeNumbers(a.numbers[','], b.numbers[',']),
    },
    declared: a.declared === b.declared ? a.declared : undefined,
    currencies: (a.currencies ?? b.currencies) && [
      ...new Set([a.currencies ?? [], b.currencies ?? []].flat()),
    ],
    fields,
    element: mergeOptional(a.element, b.element),
    values: mergeOptional(a.values, b.values),
    keyType: a.keyType ?? b.keyType,
  };
}

/** All that the objects hold, whatever the key. */
export function valuesOf({ fields, values }: Observed): Observed {
  return [...(fields?.values() ?? [])].reduce(merge, values ?? observed());
}

function observedPrimitive(type: PrimitiveType): Observed {
  const decimal = decimalOf(type);
  const integerDigits = INTEGER_DIGITS[type];
  if (integerDigits) return observed(Kind.number, { ...NO_NUMBERS, integerDigits });
  if (isFloating(type)) return observed(Kind.number, { ...NO_NUMBERS, traits: NumberTrait.fraction });
  if (decimal) {
    const traits = NumberTrait.fraction | NumberTrait.pastDouble;
    return observed(Kind.number, {
      traits,
      integerDigits: decimal.precision - decimal.scale,
      scale: decimal.scale,
    });
  }
  if (type === 'timestamp' || type === 'timestamp_ntz') return observed(Kind.timestamp);
  return observed(type === 'boolean' || type === 'date' ? Kind[type] : Kind.text);
}

/** What values of a stated type can be. */
export function observedOfType(type: DataType): Observed {
  if (type === 'void') return observed();
  if (typeof type === 'string') return { ...observedPrimitive(type), declared: type };
  if (type.type === 'array') return { ...observed(Kind.array), element: observedOfType(type.elementType) };
  if (type.type === 'map')
    return { ...observed(Kind.object), keyType: type.keyType, values: observedOfType(type.valueType) };
  return {
    ...observed(Kind.object),
    fields: new Map(type.fields.map((child) => [child.name, observedOfType(child.type)])),
  };
}
