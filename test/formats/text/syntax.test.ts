import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CsvSyntax } from '../../../lib/formats/csv/syntax.ts';

const cell = fc.string({
  unit: fc.constantFrom(...'aN ,;§þ"\'\\\t\r\n#'.split('')),
  minLength: 1,
  maxLength: 6,
});
const marks = fc.record({
  separator: fc.constantFrom(',', ' ', '\t', '§', '\x01'),
  quote: fc.constantFrom('"', "'", 'þ'),
  escape: fc.constantFrom('', '\\'),
});

test('a row that is written with any marks, by quoting or by escaping, is read back as it was', () => {
  fc.assert(
    fc.property(marks, fc.array(fc.tuple(cell, fc.boolean()), { minLength: 1 }), (own, cells) => {
      const { separator, quote, escape } = own;
      const escaped = (text: string, special: string) =>
        text.replace(/\r\n|./gs, (one) => (special.includes(one) ? escape + one : one));
      const written = cells.map(([text, isQuoted]) => {
        if (!escape) return quote + text.replaceAll(quote, quote + quote) + quote;
        if (isQuoted) return quote + escaped(text, quote + escape) + quote;
        return escaped(text, `${quote}${escape}${separator}\r\n`);
      });
      const row = Buffer.from(written.join(separator));
      const syntax = new CsvSyntax(own);
      expect(syntax.split(Buffer.concat([row, Buffer.from('\r\nnext')]), 0, true)?.end).toBe(row.length);
      expect(syntax.values(row)).toEqual(cells.map(([text]) => text));
    }),
    { seed: 1, numRuns: 1000 },
  );
});
