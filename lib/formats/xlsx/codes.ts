// A postal code or an account number is often a number whose format, such as `00000`, supplies its leading zeros.

/** Gives the digits of a whole number as the format shows them. */
export type CodeFormat = (digits: string) => string;

/** Places for digits, the first of which is always filled, and what may stand between them. */
const CODE = /^0[0#](?:(?:[- ]|\\[-./ ]|"[-./ ]+")*[0#])*$/;

function placesIn(pattern: string): number {
  return pattern.replace(/[^0#]/g, '').length;
}

/** Undefined for a format that is not that of a code. */
export function codeFormatOf(format = ''): CodeFormat | undefined {
  const sections = format.replace(/\[[^\]]*\]/g, '').split(';');
  // Conditions choose a section by the number's length, as in `[<=99999]00000;00000\-0000`.
  const patterns = (format.includes('[<') ? sections : sections.slice(0, 1)).filter(
    (section) => section !== '@',
  );
  if (patterns.length === 0 || !patterns.every((pattern) => CODE.test(pattern))) return undefined;
  return (digits) => {
    const pattern = patterns.find((one) => placesIn(one) >= digits.length) ?? patterns.at(-1) ?? '';
    const padded = digits.padStart(placesIn(pattern), '0');
    let at = padded.length - placesIn(pattern);
    return padded.slice(0, at) + pattern.replace(/["\\]/g, '').replace(/[0#]/g, () => padded.charAt(at++));
  };
}
