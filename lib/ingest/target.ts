// The table as a load finds it.
import { SiltError } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import { openSource } from '../formats/open.ts';
import type { ResumePoint, SourceOptions } from '../formats/source.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Configuration } from '../protocol/actions.ts';
import { assertWritable } from '../protocol/features.ts';
import { isNumeric, struct, type StructField } from '../protocol/schema/schema.ts';
import { assertNotDerived } from '../table/commit/change.ts';
import { newDefinition, type TableSpec } from '../table/schema/definition.ts';
import { assertNoView, live, type Table } from '../table/table.ts';
import { forStaging } from './debezium/definition.ts';
import { openEnvelopes } from './debezium/open.ts';
import type { Input } from './schema/input.ts';
import { workingField } from './schema/field-marks.ts';
import { memberIgnoreTest } from './landing/ignore.ts';
import { type FolderColumn, folderColumns } from './landing/landing-path.ts';
import { dataFields, LINEAGE_FIELDS } from './place/lineage.ts';
import { hasHadOnlyNulls } from './schema/only-nulls.ts';
import type { Target } from './schema/plan.ts';
import { INFERS_COLUMNS, settingsOf } from './settings.ts';
import { asCostReport } from '../formats/aws/cost-report.ts';

/** A table that takes its columns from the files dropped into it. */
export function landingTable(configuration: Configuration = {}, partitions: StructField[] = []): TableSpec {
  return {
    schema: struct([...partitions, ...LINEAGE_FIELDS]),
    partitionColumns: partitions.map(({ name }) => name),
    configuration: { ...configuration, [INFERS_COLUMNS]: 'true' },
  };
}

export function targetOf(table: Table, base: Snapshot | undefined, ifAbsent: TableSpec): Target {
  const definition = live(base) ?? newDefinition(table, base, ifAbsent);
  const settings = settingsOf(definition.metadata.configuration);
  const staged = settings.mirror ? forStaging(definition, table.runtime.uuid) : definition;
  return { definition: staged, settings, isNew: !live(base) };
}

export interface InputFile extends Pick<SourceOptions, 'defersCheck'> {
  name: string;
  /** The name whose extension gives its format, if that is another. */
  formatName?: string;
  path: string;
  folderColumns: FolderColumn[];
  /** Only the rows from here on are read. */
  resumeAt?: ResumePoint;
  unpacked?: SourceOptions['unpacked'];
  /** Its sender has said what it is, by the extension of `name`, which the table's `format` then does not override. */
  isTyped?: boolean;
  /** Each record is one row, whatever it looks like. */
  isStreamBatch?: boolean;
}

/** How the table's files are read. Throws where it can take none. */
export function sourceOptions(
  table: Table,
  { definition, settings }: Pick<Target, 'definition' | 'settings'>,
): SourceOptions {
  assertNoView(table);
  assertWritable(table.name, definition);
  assertNotDerived(table.name, definition);
  if (settings.unsupported) {
    const value = definition.metadata.configuration[settings.unsupported];
    throw new SiltError(
      'unsupported',
      `Siltlake cannot load into a table whose ${settings.unsupported} is '${value}'. UNSET that property.`,
    );
  }
  const columns = dataFields(definition.schema.fields).map(({ name }) => name.toLowerCase());
  const numbers = definition.schema.fields.filter(
    (field) => isNumeric(field.type) && !hasHadOnlyNulls(field),
  );
  const numberHeaders = new Set(numbers.map(({ name }) => name.toLowerCase()));
  for (const [header, name] of settings.rename)
    if (numberHeaders.has(name.toLowerCase())) numberHeaders.add(header);
  return {
    ...settings,
    schema: struct(dataFields(definition.schema.fields).map(workingField)),
    paths: { isIgnored: memberIgnoreTest(settings.ignore), folderColumns },
    tableColumns: settings.mirror ? undefined : dataFields(definition.schema.fields),
    numberHeaders,
    knownHeaders: new Set([...columns, ...settings.rename.keys()]),
  };
}

export async function openInput(
  session: Session,
  table: Table,
  { definition, settings }: Target,
  file: InputFile,
  onBadRecord?: SourceOptions['onBadRecord'],
): Promise<Input> {
  const { mirror } = settings;
  const { source: opened, unpacked } = await openSource(session, file.path, file.formatName ?? file.name, {
    ...sourceOptions(table, { definition, settings }),
    ...(file.isTyped && { format: undefined, isBody: true }),
    ...(file.isStreamBatch && { tableColumns: undefined }),
    unpacked: file.unpacked,
    defersCheck: file.defersCheck,
    resumeAt: file.resumeAt,
    // Among envelopes, `null` is a tombstone.
    onBadRecord: onBadRecord && ((bad) => (mirror && bad.text === 'null' ? undefined : onBadRecord(bad))),
  });
  const source = mirror
    ? await openEnvelopes(session, table.name, { definition, settings }, mirror, opened, onBadRecord)
    : asCostReport(opened, file.name);
  return { file: file.name, source, unpacked, folderColumns: file.folderColumns, columns: [] };
}
