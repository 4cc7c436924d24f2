// Reads an XML file as a stream of events. The parser fetches nothing, and knows only XML's own five entities.
import { createReadStream } from 'node:fs';
import { SaxesParser, type SaxesTagNS } from 'saxes';
import { shown } from '../../base/errors.ts';
import { formatBytes, limitExceeded } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { FaultInFile } from '../fault.ts';
import { badFile, type LocalFile } from '../source.ts';
import { markedEncoding } from './head.ts';

const XMLNS = 'http://www.w3.org/2000/xmlns/';
const XSI = 'http://www.w3.org/2001/XMLSchema-instance';

export interface XmlName {
  local: string;
  prefix: string;
  uri: string;
}

export interface XmlTag extends XmlName {
  /** Without those that only speak to a parser, such as `xmlns`. */
  attributes: (XmlName & { value: string })[];
}

export interface XmlEvents {
  /** `offset` counts characters. */
  open?(tag: XmlTag, line: number, offset: number): void;
  text?(text: string, offset: number): void;
  close?(): void;
}

export interface XmlFile extends LocalFile {
  /** For a file that states none. */
  encoding: string;
}

function tagOf({ local, prefix, uri, attributes }: SaxesTagNS): XmlTag {
  const isData = (name: XmlName): boolean =>
    name.uri !== XMLNS && (name.uri !== XSI || name.local === 'type');
  return { local, prefix, uri, attributes: Object.values(attributes).filter(isData) };
}

async function* textOf({ path, head, encoding: usual }: XmlFile): AsyncGenerator<string> {
  const declared = /^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)/.exec(head.toString('latin1', 0, 256))?.[1];
  // .NET declares UTF-16 in text that is then saved otherwise. Real UTF-16 shows in its first bytes.
  const encoding = markedEncoding(head) ?? (/^utf-?16/i.test(declared ?? '') ? undefined : declared) ?? usual;
  let decode: (chunk?: Buffer) => string;
  try {
    const decoder = new TextDecoder(encoding, { fatal: true });
    decode = (chunk) => decoder.decode(chunk, { stream: chunk !== undefined });
  } catch (error) {
    throw badFile(`The XML declares the unknown encoding ${shown(encoding)}. Save it as UTF-8.`, error);
  }
  const decoded = (chunk?: Buffer): string => {
    try {
      return decode(chunk);
    } catch (error) {
      throw badFile(
        `The XML is not valid ${encoding}. Save it as UTF-8, or start it with the encoding that it has, such as <?xml version="1.0" encoding="windows-1252"?>.`,
        error,
      );
    }
  };
  for await (const chunk of createReadStream(path)) yield decoded(chunk as Buffer);
  yield decoded();
}

/** Yields after each chunk, so that the caller can take what its handlers gathered. */
export async function* parseXml(session: Session, file: XmlFile, events: XmlEvents): AsyncGenerator<void> {
  const { lineBytes, nestingDepth } = session.limits;
  const parser = new SaxesParser({ xmlns: true });
  let [depth, skippedLines, lastEvent, isAtStart] = [0, 0, 0, true];
  const line = (): number => parser.line + skippedLines;
  const onText = (text: string): void => events.text?.(text, (lastEvent = parser.position));
  parser.on('opentag', (tag) => {
    if (++depth > nestingDepth)
      throw limitExceeded(`The depth of elements at line ${line()}`, nestingDepth, 'Flatten the records.');
    events.open?.(tagOf(tag), line(), (lastEvent = parser.position));
  });
  parser.on('text', onText);
  parser.on('cdata', onText);
  parser.on('closetag', () => {
    depth--;
    events.close?.();
  });
  parser.on('error', (error) => {
    const why = error.message.replace(/^\d+:\d+: |\.$/g, '');
    const remedy = why.includes('entity')
      ? 'Entities that a DTD defines are never expanded or fetched. Write the characters themselves, and & as &amp;.'
      : 'Mend it, or if it was cut off, send it again.';
    throw new FaultInFile(
      { at: { line: line() }, problem: `the XML is not well-formed (${why})`, remedy },
      error,
    );
  });
  let read = 0;
  for await (let text of textOf(file)) {
    session.throwIfStopped();
    if (isAtStart) {
      // Templates leave blank lines before the declaration, where XML allows none.
      const [blank = ''] = /^\s*/.exec(text) ?? [];
      [skippedLines, text, isAtStart] = [blank.split('\n').length - 1, text.slice(blank.length), false];
    }
    parser.write(text);
    if ((read += text.length) - lastEvent > lineBytes)
      throw limitExceeded(
        `The text at line ${line()}`,
        formatBytes(lineBytes),
        'Look for a quote, comment or CDATA that is never closed.',
      );
    yield;
  }
  parser.close();
  yield;
}
