// The options and the three formats of COPY … TO STDOUT.
import { shown } from '../../../lib/base/errors.ts';
import { notSupported, PgError } from '../errors.ts';
import { isMark, type Lexeme } from '../lexer.ts';
import { cellsOf, int16, message, messagesIn } from '../messages.ts';
import { escapedForCopy, type Rows } from './rows.ts';

export interface CopyFormat {
  name: 'text' | 'csv' | 'binary';
  hasHeader: boolean;
  quotesAll: boolean;
  delimiter: string;
  null: string;
  quote: string;
  escape: string;
}

const BINARY_HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
const BOOLEANS = ['true', 'on', '1', 'false', 'off', '0'];

/** Reads both spellings: `(FORMAT csv, HEADER)`, and the older `WITH CSV HEADER`. */
export function copyFormat(lexemes: Lexeme[]): CopyFormat {
  const words = lexemes
    .filter((lexeme) => !isMark(lexeme, 'with', 'as', '(', ')', ',', 'format'))
    .map(({ value }) => value);
  const given: Partial<CopyFormat> = {};
  const refuse = (word: string): PgError =>
    notSupported(
      `COPY cannot take ${shown(word)}. It takes FORMAT, HEADER, DELIMITER, NULL, QUOTE, ESCAPE and FORCE_QUOTE *.`,
    );
  for (let word; (word = words.shift()?.toLowerCase()) !== undefined;) {
    if (word === 'text' || word === 'csv' || word === 'binary') given.name = word;
    else if (word === 'header')
      given.hasHeader = !BOOLEANS.includes(words[0] ?? '') || BOOLEANS.indexOf(words.shift() ?? '') < 3;
    else if (word === 'null') given.null = words.shift();
    else if (word === 'delimiter' || word === 'quote' || word === 'escape') {
      const character = words.shift()?.replace('\\t', '\t').replace('\\\\', '\\') ?? '';
      if (!/^[\t -~]$/.test(character))
        throw new PgError('22023', `COPY's ${word} must be one ASCII character.`);
      given[word] = character;
    } else if (word === 'force_quote' || (word === 'force' && words.shift() === 'quote')) {
      if (words.shift() !== '*') throw refuse(word);
      given.quotesAll = true;
    } else if (word !== 'encoding' || !/^utf-?8$/i.test(words.shift() ?? '')) throw refuse(word);
  }
  const { name = 'text', hasHeader = false, quotesAll = false, quote = '"', escape = quote } = given;
  const delimiter = given.delimiter ?? (name === 'csv' ? ',' : '\t');
  if (name === 'csv' ? delimiter === quote : /[\\.a-z\dN]/.test(delimiter))
    throw new PgError('22023', `COPY's delimiter cannot be ${shown(delimiter)} in this format.`);
  return {
    name,
    hasHeader,
    quotesAll,
    delimiter,
    quote,
    escape,
    null: given.null ?? (name === 'csv' ? '' : '\\N'),
  };
}

function cellWriter(format: CopyFormat): (text: string) => string {
  const { delimiter, quote, escape } = format;
  if (format.name === 'text')
    return (text) => escapedForCopy(text).replaceAll(delimiter, () => `\\${delimiter}`);
  const anyOf = (characters: string): string => `[${characters.replace(/[\\\]^-]/g, '\\$&')}]`;
  const [special, escaped] = [
    new RegExp(anyOf(`${delimiter}${quote}\r\n`)),
    new RegExp(anyOf(quote + escape), 'g'),
  ];
  return (text) =>
    format.quotesAll || text === format.null || text === '\\.' || special.test(text)
      ? quote + text.replace(escaped, (character) => escape + character) + quote
      : text;
}

/** Gives the messages of a whole COPY, a batch at a time, with the number of rows in each. */
export async function* copyOut(
  rows: Rows,
  format: CopyFormat,
): AsyncGenerator<{ messages: Buffer; count: number }> {
  const { columns } = rows;
  const code = Number(format.name === 'binary');
  const write = cellWriter(format);
  const line = (cells: (Buffer | string | null)[]): Buffer => {
    const texts = cells.map((cell) => (cell === null ? format.null : write(cell.toString())));
    return message('d', Buffer.from(`${texts.join(format.delimiter)}\n`));
  };
  const start = [message('H', Buffer.from([code]), int16(columns.length), ...columns.map(() => int16(code)))];
  if (format.hasHeader && !code) start.push(line(columns.map(({ name }) => name)));
  yield { messages: Buffer.concat(start), count: 0 };
  // Clients expect the binary header in one message with what follows it.
  let header = code ? BINARY_HEADER : Buffer.alloc(0);
  const binary = (body: Buffer): Buffer => {
    const data = message('d', header, body);
    header = header.subarray(0, 0);
    return data;
  };
  for (let batch; (batch = await rows.take(Infinity, [code])).count > 0;) {
    const data = Array.from(messagesIn(batch.messages), ({ body }) =>
      code ? binary(body) : line(cellsOf(body)),
    );
    yield { messages: Buffer.concat(data), count: batch.count };
  }
  yield { messages: Buffer.concat([...(code ? [binary(int16(-1))] : []), message('c')]), count: 0 };
}
