// XML comes in through JSON Lines, a record at a time, and then follows JSON's rules.
import { writeFile } from 'node:fs/promises';
import { formatBytes, limitExceeded } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { assertFileSize } from '../decode.ts';
import { openJson } from '../json/json.ts';
import { inspect, type LocalFile, type Source, type SourceOptions } from '../source.ts';
import type { TextRecord } from '../text/records.ts';
import { parseXml, type XmlFile } from './parse.ts';
import { objectSpeller, type XmlElement } from './record.ts';
import { type Layout, readXmlLayout } from './shape.ts';

interface XmlRecord {
  json: string;
  line: number;
}

/** The records in batches. */
async function* recordsOf(
  session: Session,
  file: XmlFile,
  layout: Layout,
  { schema }: SourceOptions,
): AsyncGenerator<XmlRecord[]> {
  if (!layout.record) return;
  const { lineBytes } = session.limits;
  const spell = objectSpeller(layout.record, schema, true);
  const [path, open, batch]: [string[], XmlElement[], XmlRecord[]] = [[], [], []];
  let start = { line: 0, offset: 0 };
  const assertSize = (size: number): void => {
    if (size > lineBytes)
      throw limitExceeded(
        `The record at line ${start.line}`,
        formatBytes(lineBytes),
        'Name a smaller element as the record, in silt.ingest.records.',
      );
  };
  for await (const _ of parseXml(session, file, {
    open(tag, line, offset) {
      path.push(tag.local);
      const parent = open.at(-1);
      if (parent) assertSize(offset - start.offset);
      else if (layout.isRecord(path)) start = { line, offset };
      else return;
      const element = { tag, content: [] };
      parent?.content.push(element);
      open.push(element);
    },
    text(text, offset) {
      if (open.at(-1)?.content.push(text)) assertSize(offset - start.offset);
    },
    close() {
      path.pop();
      const element = open.pop();
      if (!element || open.length > 0) return;
      const json = spell(element);
      assertSize(Buffer.byteLength(json));
      batch.push({ json, line: start.line });
    },
  }))
    if (batch.length > 0) yield batch.splice(0);
}

export async function openXml(session: Session, content: LocalFile, options: SourceOptions): Promise<Source> {
  const file = { ...content, encoding: options.encoding };
  const layout = await readXmlLayout(session, file, options);
  const batches = (): AsyncGenerator<XmlRecord[]> => recordsOf(session, file, layout, options);
  let size = 0;
  async function* lines(): AsyncGenerator<string> {
    for await (const batch of batches()) {
      const chunk = batch.map(({ json }) => `${json}\n`).join('');
      assertFileSize((size += chunk.length), session.limits);
      yield chunk;
    }
  }
  const path = session.newPath();
  await writeFile(path, lines());
  return {
    ...openJson(session, await inspect(path)),
    notes: layout.notes,
    repair: undefined,
    async *records(): AsyncGenerator<TextRecord[]> {
      for await (const batch of batches())
        yield batch.map(({ json, line }) => ({ bytes: Buffer.from(json), line, offset: 0 }));
    },
    async locate(record) {
      let left = record;
      for await (const batch of batches()) {
        const found = batch[left - 1];
        if (found) return { line: found.line, record };
        left -= batch.length;
      }
      return { row: record };
    },
  };
}

/** All its text and attributes, decoded and with no escapes. */
export async function xmlAsText(session: Session, path: string): Promise<string> {
  const file = { ...(await inspect(path)), encoding: 'utf-8' };
  const texts: string[] = [];
  async function* chunks(): AsyncGenerator<string> {
    for await (const _ of parseXml(session, file, {
      open: ({ local, attributes }) =>
        texts.push(`\n${local}\n`, ...attributes.map((one) => `${one.local}\n${one.value}\n`)),
      text: (text) => texts.push(text),
      close: () => texts.push('\n'),
    }))
      yield texts.splice(0).join('');
  }
  const text = session.newPath();
  await writeFile(text, chunks());
  return text;
}
