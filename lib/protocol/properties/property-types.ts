// The kinds of value that a table property can have, and how their text is read.
const UNIT_MS: Record<string, number> = {
  millisecond: 1,
  second: 1000,
  minute: 60_000,
  hour: 3_600_000,
  day: 86_400_000,
  week: 604_800_000,
};

/** Reads Delta's `interval 7 days`. */
export function parseIntervalMs(text: string): number | undefined {
  const parts = text
    .toLowerCase()
    .trim()
    .replace(/^interval\s+/, '');
  if (!/^(\d+\s+[a-z]+\s*)+$/.test(parts)) return undefined;
  let total = 0;
  for (const [, count, unit = ''] of parts.matchAll(/(\d+)\s+([a-z]+?)s?\b/g)) {
    total += Number(count) * (UNIT_MS[unit] ?? Number.NaN);
  }
  return Number.isNaN(total) ? undefined : total;
}

/** What a property's value must be: a description for the error, and a test. */
export interface PropertyType {
  expected: string;
  accepts(value: string): boolean;
}

export function oneOf(...values: string[]): PropertyType {
  return { expected: values.join(' or '), accepts: (value) => values.includes(value) };
}

export function matching(expected: string, pattern: RegExp): PropertyType {
  return { expected, accepts: (value) => pattern.test(value) };
}

/** `DMY`, `dd/MM/yyyy` and `%d/%m/%Y` all come to the order of the three parts. */
export function dateOrderOf(format: string): 'DMY' | 'MDY' | 'YMD' | undefined {
  const letters =
    format
      .toUpperCase()
      .replace(/%[BH]/, (month) => (month === '%B' ? 'M' : month))
      .match(/[DMY]/g) ?? [];
  const order = [...new Set(letters)].join('');
  return (['DMY', 'MDY', 'YMD'] as const).find((candidate) => candidate === order);
}

/** One character other than a line end. A control character may be spelled `\t`, `\001`, `\x01` or `\u0001`. */
export function characterOf(text: string): string | undefined {
  const [, octal, hex] = /^\\(?:(0[0-3][0-7])|(?:x|u00)([01][\da-f]))$/i.exec(text) ?? [];
  const code = octal ? Number.parseInt(octal, 8) : Number.parseInt(hex ?? '', 16);
  const character = text === '\\t' ? '\t' : Number.isNaN(code) ? text : String.fromCharCode(code);
  return /^[^\r\n\0]$/u.test(character) ? character : undefined;
}

/** Splits a list at the commas that are not inside a choice such as `{a,b}`. */
export function patternsOf(text: string): string[] {
  return (text.match(/(\{[^{}]*\}|[^,])+/g) ?? [])
    .map((pattern) => pattern.trim())
    .filter((pattern) => pattern !== '');
}

/** Whether a route could have the pattern after `**` and a slash. It may have choices, but no captures. */
export function isPathPattern(pattern: string): boolean {
  const plain = pattern.replace(/\{[^{},]*,[^{}]*\}/g, 'x');
  const isPath = !/^\.{0,2}\/|\/\/|\p{Cc}/u.test(pattern);
  return isPath && !/[{}]/.test(plain) && (pattern.match(/\*+/g)?.length ?? 0) <= 5;
}

export function encodingOf(label: string): string {
  return new TextDecoder(label.replace(/^latin-1$/i, 'latin1')).encoding;
}

/** Accepts a value for which `attempt` neither throws nor returns undefined. */
export function succeeds(expected: string, attempt: (value: string) => unknown): PropertyType {
  const accepts = (value: string): boolean => {
    try {
      return attempt(value) !== undefined;
    } catch {
      return false;
    }
  };
  return { expected, accepts };
}

export const INTERVAL: PropertyType = {
  expected: "an interval such as 'interval 7 days'",
  accepts: (value) => parseIntervalMs(value) !== undefined,
};

export const CHARACTER = succeeds("one character, such as '|' or '\\t'", characterOf);
export const BOOLEAN = oneOf('true', 'false');
export const NAMES = matching('a list of names', /[^,\s]/);
