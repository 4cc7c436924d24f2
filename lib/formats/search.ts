// Looks for texts in a file of any landing format, without knowing how to parse it.
import { createReadStream } from 'node:fs';
import { groupBy } from '../base/collections.ts';
import { SiltError } from '../base/errors.ts';
import { readRange } from '../base/files.ts';
import { MIB } from '../base/limits.ts';
import type { Session } from '../engine/session.ts';
import { GROUPING_SPACES } from './convert/text-numbers.ts';
import { compressionOf, decompress, HEAD_BYTES } from './decode.ts';
import { formatOf } from './formats.ts';

const WORD = '[A-Za-z0-9]';
/** Of archives and compressions in each other. One can be made to hold itself. */
const MAX_DEPTH = 4;

/** The other ways in which a whole number is read from a file. */
function numberSpellings(text: string): string[] {
  if (!/^-?\d{4,}$/.test(text)) return [];
  const [mantissa, exponent = ''] = Number(text).toExponential().split('e+');
  return [
    ...Array.from(`,.${GROUPING_SPACES}`, (mark) => text.replace(/\B(?=(\d{3})+$)/g, mark)),
    text.replace(/\B(?=(\d\d)*\d{3}$)/g, ','),
    ...['', '+', '+0'].map((sign) => `${mantissa}e${sign}${exponent}`),
  ];
}

/** Whether a file that holds this value is sure to be found. Other letters and signs have too many cases and escapes. */
export function isSurelyFound(text: string): boolean {
  return /^[\w .@:-]+$/.test(text);
}

/** A text's bytes, one character each, in the encodings and escapes that files come in. */
function spellingsOf(text: string): string[] {
  const json = JSON.stringify(text).slice(1, -1);
  const ascii = json.replace(
    /[^ -~]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  const forms = [
    text,
    text.replaceAll('"', '""'),
    json,
    json.replaceAll('/', '\\/'),
    ascii,
    ...numberSpellings(text),
  ];
  return [...forms.map((form) => Buffer.from(form).toString('latin1')), text].map((form) =>
    form.toLowerCase(),
  );
}

/** Returns a search for those of `texts` that stand in some bytes as whole words, in any case. */
export function textFinder(
  texts: Iterable<string>,
): (chunks: AsyncIterable<Buffer> | Iterable<Buffer>) => Promise<Set<string>> {
  const spelled = groupBy(
    [...texts].flatMap((text) => spellingsOf(text).map((form) => ({ form, text }))),
    ({ form }) => form,
  );
  const forms = [...spelled.keys()].toSorted((a, b) => b.length - a.length);
  const pattern = new RegExp(
    `(?<!${WORD})(?=(${forms.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|')})(?!${WORD}))`,
    'g',
  );
  return async (chunks) => {
    const found = new Set<string>();
    let rest = '';
    for await (const chunk of forms.length > 0 ? chunks : []) {
      // Without its zero bytes, UTF-16 reads as Latin-1.
      const piece = rest + chunk.toString('latin1').replaceAll('\0', '').toLowerCase();
      for (const [, form = ''] of piece.matchAll(pattern))
        for (const { text } of spelled.get(form) ?? []) found.add(text);
      rest = piece.slice(-1 - (forms[0]?.length ?? 0));
    }
    return found;
  };
}

/** A local file's content as text. Undefined where its values cannot be seen that way. */
export async function searchable(
  session: Session,
  path: string,
  depth = 0,
): Promise<AsyncIterable<Buffer> | undefined> {
  if (depth > MAX_DEPTH) return undefined;
  const textOf = (inner: string): ReturnType<typeof searchable> => searchable(session, inner, depth + 1);
  const head = await readRange(path, 0, HEAD_BYTES);
  const compression = compressionOf(head);
  const { isBinary, asText } = formatOf(head);
  try {
    if (compression) return await textOf((await decompress(session, path, compression)).path);
    const text = isBinary ? await asText?.(session, path, textOf) : path;
    return text === undefined ? undefined : createReadStream(text, { highWaterMark: MIB });
  } catch (error) {
    if (error instanceof SiltError && error.kind !== 'transient') return undefined;
    throw error;
  }
}
