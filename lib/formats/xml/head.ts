// What the first bytes of a file say about its being XML. This much needs no parser.

/** The encoding that a byte order mark shows, or a first `<` in UTF-16. */
export function markedEncoding(head: Buffer): string | undefined {
  const start = head.toString('hex', 0, 3);
  if (start === 'efbbbf') return 'utf-8';
  if (/^(fffe|3c00)/.test(start)) return 'utf-16le';
  return /^(feff|003c)/.test(start) ? 'utf-16be' : undefined;
}

/** A tag alone is not enough: stock quotes have headers such as `<TICKER>,<DATE>`. */
export function isXml(head: Buffer): boolean {
  const text = new TextDecoder(markedEncoding(head)).decode(head.subarray(0, 4096)).trimStart();
  return (
    /^<(\?xml\s|!--|!DOCTYPE\s)/i.test(text) ||
    (/^<[\p{L}_][^<>]*>\s*(<|$)/u.test(text) && /<\/|\/>/.test(text))
  );
}
