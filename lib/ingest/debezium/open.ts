// Opens a file of Debezium envelopes as a source of rows, and refuses it where the table cannot be a mirror.
import { isUtf8 } from 'node:buffer';
import { SiltError } from '../../base/errors.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { notUtf8 } from '../../formats/decode.ts';
import { objects, openJson } from '../../formats/json/json.ts';
import type { TextRecord } from '../../formats/text/records.ts';
import { badFile, setting, type Source, type SourceOptions } from '../../formats/source.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { workingField } from '../schema/field-marks.ts';
import type { Target } from '../schema/plan.ts';
import type { Mirror } from '../settings.ts';
import { EnvelopeReader } from './envelope.ts';
import { RowMaker } from './rows.ts';

export function needsKey(table: string): SiltError {
  return badFile(
    worded`An envelope does not say which columns are its key, and ${table} has none. Name the source's primary key with ${setting('key', 'id')}.`,
  );
}

/** A file of envelopes, as a source of the rows that they bring. */
export async function openEnvelopes(
  session: Session,
  table: string,
  { definition, settings }: Pick<Target, 'definition' | 'settings'>,
  mirror: Mirror,
  file: Source,
  onBadRecord: SourceOptions['onBadRecord'],
): Promise<Source> {
  if (file.format !== 'json')
    throw badFile(
      "The table takes Debezium envelopes, which must be JSON. To load other files, UNSET 'silt.ingest.format'.",
    );
  if (isEnabled(definition.metadata.configuration, 'delta.appendOnly'))
    throw badFile(
      "A mirror changes its rows, but the table only takes appends. Set 'delta.appendOnly' to 'false'.",
    );
  const typed = definition.schema.fields.filter((known) => workingField(known).type !== 'void');
  const [reader, maker] = [new EnvelopeReader(), new RowMaker(table, typed, settings, mirror)];
  /** For each row, the number of its envelope and that one's line. */
  const [origins, lines]: [number[], number[]] = [[], []];
  let [count, size] = [0, 0];

  const tried = <T>({ bytes, line }: TextRecord, work: () => T): T | undefined => {
    if (!isUtf8(bytes)) throw notUtf8('The record at', { bytes, line }, file.path);
    try {
      return work();
    } catch (error) {
      if (!(error instanceof SiltError)) throw error;
      if (!onBadRecord)
        throw new SiltError(
          error.code,
          worded`The envelope at line ${line} cannot be applied: ${error.wording}.`,
        );
      onBadRecord({ line, text: bytes.toString(), reason: error.message });
      return undefined;
    }
  };
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const records of objects(session, file.path, true)) {
      const envelopes = records.map((record) => tried(record, () => reader.read(record.bytes.toString())));
      if (mirror.key.length === 0 && envelopes.some((envelope) => envelope && envelope.op !== 't'))
        throw needsKey(table);
      maker.survey(envelopes.filter((envelope) => envelope !== undefined));
      const rows = records.flatMap((record, index) => {
        const envelope = envelopes[index];
        const own = (envelope && tried(record, () => maker.rowsOf(envelope))) ?? [];
        origins.push(...own.map(() => count + index));
        lines.push(...own.map(() => record.line));
        return own.map((row) => `${row}\n`);
      });
      count += records.length;
      const chunk = Buffer.from(rows.join(''));
      size += chunk.length;
      yield chunk;
    }
  }
  const path = await session.newFile(chunks());

  const untyped = [...maker.untyped].join(', ');
  return {
    ...openJson(session, { path, size, head: Buffer.from('{}\n') }),
    layout: 'envelopes',
    notes: untyped
      ? [`With no schema and no column to go by, these were taken as they were sent: ${untyped}.`]
      : [],
    stated: (key, seen) => maker.stated(key, seen),
    locate: async (row) => ({ line: lines[row - 1] ?? row }),
    async *records() {
      let [envelope, row] = [0, 0];
      for await (const records of objects(session, file.path, true)) {
        yield records.flatMap((record) => {
          const first = row;
          while (origins[row] === envelope) row++;
          envelope++;
          return Array.from({ length: row - first }, () => record);
        });
      }
    },
    repair: undefined,
  };
}
