// JSON can spell half of a surrogate pair, as a program does that cuts a string within an emoji. UTF-8 cannot hold one.

/** Each escape in turn, so that an escaped backslash before `ud83d` is not taken for one. */
const ESCAPES = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)/gi;

/** What is wrong with JSON text that has such a half, in words that follow "the record". */
export function halfPairFault(json: Buffer): string | undefined {
  if (!json.includes('\\ud') && !json.includes('\\uD')) return undefined;
  for (const [escape, half] of json.toString('latin1').matchAll(ESCAPES))
    if (half) return `has half of a surrogate pair, ${escape}`;
  return undefined;
}
