// Translates Spark's patterns for dates, such as yyyy-MM-dd, where DuckDB's can mean the same. Times are in UTC.

/** Gives how DuckDB writes each field and, for those that it reads as Spark does, the text that Spark accepts. */
const FIELDS = new Map<string, [format: string, accepted?: string]>([
  ['yyyy', ['%Y', String.raw`\d{4}`]],
  ['yy', ['%y']],
  ['MMMM', ['%B', '[A-Za-z]+']],
  ['MMM', ['%b', '[A-Za-z]{3}']],
  ['MM', ['%m', String.raw`\d\d`]],
  ['M', ['%-m', String.raw`\d\d?`]],
  ['dd', ['%d', String.raw`\d\d`]],
  ['d', ['%-d', String.raw`\d\d?`]],
  ['DDD', ['%j']],
  ['D', ['%-j']],
  ['EEEE', ['%A']],
  ['EEE', ['%a']],
  ['EE', ['%a']],
  ['E', ['%a']],
  ['HH', ['%H', String.raw`(?:[01]\d|2[0-3])`]],
  ['H', ['%-H', String.raw`(?:[01]?\d|2[0-3])`]],
  ['hh', ['%I', '(?:0[1-9]|1[0-2])']],
  ['h', ['%-I', '(?:0?[1-9]|1[0-2])']],
  ['a', ['%p', '[AaPp][Mm]']],
  ['mm', ['%M', String.raw`[0-5]\d`]],
  ['m', ['%-M', String.raw`[0-5]?\d`]],
  ['ss', ['%S', String.raw`[0-5]\d`]],
  ['s', ['%-S', String.raw`[0-5]?\d`]],
  ['SSS', ['%g', String.raw`\d{1,3}`]],
  ['SSSSSS', ['%f', String.raw`\d{1,6}`]],
  ['XXX', ['Z', String.raw`(?:Z|[+-](?:0\d|1[0-7]):[0-5]\d)`]],
  ['Z', ['+0000', String.raw`[+-](?:0\d|1[0-7])[0-5]\d`]],
]);
const ZONE_FIELDS = ['XXX', 'Z'];
const PIECE = /([A-Za-z])\1*|''|'(?:[^']|'')+'|[^]/gu;

interface Piece {
  /** This is absent for plain text. */
  field?: string;
  format: string;
  accepted?: string;
}

function piecesOf(pattern: string): Piece[] | undefined {
  const pieces: Piece[] = [];
  for (const [written, letter] of pattern.matchAll(PIECE)) {
    const [format, accepted] = FIELDS.get(written) ?? [];
    if (format !== undefined) pieces.push({ field: written, format, accepted });
    else if (letter !== undefined || "[]{}#'".includes(written)) return undefined;
    else {
      const text = written === "''" ? "'" : written.replace(/^'|'$/g, '').replaceAll("''", "'");
      pieces.push({
        format: text.replaceAll('%', '%%'),
        accepted: text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'),
      });
    }
  }
  return pieces.length > 0 ? pieces : undefined;
}

/** Gives the format for `strftime`, or undefined where none writes the same. */
export function writingFormat(pattern: string): string | undefined {
  return piecesOf(pattern)
    ?.map(({ format }) => format)
    .join('');
}

export interface ReadingFormat {
  /** This is the format for `strptime`. */
  format: string;
  /** DuckDB is the more lenient, so a text must first match this regular expression. */
  accepted: string;
  /** Where the pattern has no year, this goes before the text. */
  prefix: string;
  /** Where the pattern has an offset, the text may end in Z, which DuckDB does not read. */
  hasZone: boolean;
}

export function readingFormat(pattern: string): ReadingFormat | undefined {
  const pieces = piecesOf(pattern);
  if (!pieces?.every(({ accepted }) => accepted !== undefined)) return undefined;
  const letters = pieces.flatMap(({ field }) => field?.charAt(0) ?? []);
  const has = (letter: string): boolean => letters.includes(letter);
  const isZone = ({ field = '' }: Piece): boolean => ZONE_FIELDS.includes(field);
  // The two would part a run of digits differently.
  const isUnclear = pieces.some(
    ({ field = '' }, at) =>
      /^[MdHhms]$|^S/.test(field) &&
      [pieces[at - 1], pieces[at + 1]].some((next) => next && /^[yMdHhmsS]/.test(next.field ?? '')),
  );
  const isRepeated = new Set(letters).size < letters.length || (has('h') && has('H'));
  const hasGap = (has('S') && !has('s')) || (has('s') && !has('m')) || (has('m') && !has('H') && !has('h'));
  if (isUnclear || isRepeated || hasGap || has('h') !== has('a') || pieces.slice(0, -1).some(isZone))
    return undefined;
  const formats = pieces.map((piece) => (isZone(piece) ? '%z' : piece.field === 'SSS' ? '%f' : piece.format));
  return {
    format: (has('y') ? '' : '%Y ') + formats.join(''),
    accepted: pieces.map(({ accepted }) => accepted).join(''),
    prefix: has('y') ? '' : '1970 ',
    hasZone: pieces.some(isZone),
  };
}
