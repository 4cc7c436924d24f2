// How each of AWS's outputs is known, by its name or by its first bytes.
import { INFERRED } from '../../protocol/schema/field-metadata.ts';
import { columnName, type DataType, isStruct, type StructField } from '../../protocol/schema/schema.ts';
import { splitObjects } from '../json/json.ts';
import type { LocalFile, Source, SourceOptions } from '../source.ts';
import type { Session } from '../../engine/session.ts';
import { openCloudTrail, RECORDS_OPENING } from './cloudtrail.ts';
import { openCloudWatch } from './cloudwatch.ts';
import { isDynamoDbRecord, openDynamoDb } from './dynamodb.ts';
import { ALB, CLOUDFRONT, isFlowHeader, S3_ACCESS, type TextLog, VPC_FLOW } from './log-fields.ts';
import { awsExportOf } from './paths.ts';
import { openTextLog } from './text-log.ts';

/** An entry for the table of formats. */
interface AwsFormat {
  name: string;
  extensions: [];
  recognises(head: Buffer, name: string): boolean;
  /** Whether a table's columns make a weaker sign enough. */
  isExpected?(columns: readonly StructField[], head: Buffer): boolean;
  /** Whether a table has the columns that such a file gives as plain JSON or text, and so goes on taking it that way. */
  isReadPlainly(columns: readonly StructField[], head: Buffer): boolean;
  open(session: Session, file: LocalFile, options: SourceOptions): Promise<Source>;
  events: 'lines' | 'objects';
}

function textOf(head: Buffer): string {
  return head.toString().trimStart();
}

function firstLine(head: Buffer): string {
  return /^.*/.exec(textOf(head))?.[0] ?? '';
}

function isCloudTrail(head: Buffer, name: string): boolean {
  const text = textOf(head);
  // S3's and Kinesis's notifications have Records too, from a source such as "aws:s3".
  const sign = /"eventSource"\s*:\s*"[\w.-]+\.amazonaws\.com|"insightDetails"|"eventType"\s*:\s*"Aws/;
  return (
    RECORDS_OPENING.test(text) &&
    (/\d{12}_CloudTrail[^/]*$/.test(name) || (text.includes('"eventVersion"') && sign.test(text)))
  );
}

/** `logEvents` is a key of the outermost object. The names of streams and filters before it may hold braces. */
const BATCH_OPENING = /^\{(?:[^{"]|"(?:[^"\\]|\\.)*")*?"logEvents"\s*:\s*\[/;

function isCloudWatch(head: Buffer): boolean {
  const text = textOf(head);
  return BATCH_OPENING.test(text) && /"messageType"\s*:\s*"(DATA|CONTROL)_MESSAGE"/.test(text);
}

function isDynamoDb(head: Buffer, name: string): boolean {
  if (/\/AWSDynamoDB\/data\/[^/]+$/.test(name) || awsExportOf(name)?.kind === 'dynamodb')
    return /\.json(\.gz)?$/.test(name);
  if (
    !/^\{\s*"(Item"\s*:\s*\{\s*"[^"]+"\s*:\s*\{\s*"[A-Z]{1,4}"|Metadata"\s*:\s*\{\s*"WriteTimestampMicros")/.test(
      textOf(head),
    )
  )
    return false;
  // An item may be longer than the head.
  const end = splitObjects(head, head.indexOf('{'), false)?.end;
  return end === undefined || isDynamoDbRecord(head.toString('utf8', head.indexOf('{'), end));
}

function isTypeWrapper(type: DataType): boolean {
  return isStruct(type) && type.fields.every(({ name }) => /^(S|N|B|BOOL|NULL|M|L|SS|NS|BS)$/.test(name));
}

/** Whether a table holds DynamoDB's items as plain JSON does, in their wrappers. An attribute may be called Item too. */
export function hasWrappedItems(columns: readonly StructField[]): boolean {
  return columns.some(({ name, type, metadata }) => {
    if (!/^(Item|Keys)$/i.test(name)) return false;
    if (typeof type === 'string' || type.type === 'array') return columns.length === 1 && !metadata[INFERRED];
    return isStruct(type)
      ? type.fields.every((child) => isTypeWrapper(child.type))
      : isTypeWrapper(type.valueType);
  });
}

function hasColumn(columns: readonly StructField[], header: string): boolean {
  return columns.some(({ name }) => name.toLowerCase() === columnName(header, 0).toLowerCase());
}

function textLog(name: string, log: TextLog, recognises: AwsFormat['recognises']): AwsFormat {
  return {
    name,
    extensions: [],
    recognises,
    // As delimited text, the whole first line was the header of one column.
    isReadPlainly: (columns, head) => firstLine(head).includes(' ') && hasColumn(columns, firstLine(head)),
    open: (session, { path }, options) => openTextLog(session, path, log, options),
    events: 'lines',
  };
}

const ALB_LINE = /^[a-z0-9]+ \d{4}-\d\d-\d\dT[\d:.]+Z app\/\S+ \S+ \S+ -?[\d.]+ /;
const S3_LINE = /^\S+ \S+ \[\d\d\/\w{3}\/\d{4}(:\d\d){3} [-+]\d{4}\] \S+ \S+ \S+ [A-Z0-9]+\.\S+ /;

export const AWS_FORMATS: AwsFormat[] = [
  {
    name: 'cloudtrail',
    extensions: [],
    recognises: isCloudTrail,
    isReadPlainly: (columns) => hasColumn(columns, 'Records'),
    open: (session, { path }, options) => openCloudTrail(session, path, options),
    events: 'objects',
  },
  {
    name: 'cloudwatch',
    extensions: [],
    recognises: isCloudWatch,
    // Firehose may put another producer's record first. As plain JSON the file would add logEvents, and so change the table's shape.
    isExpected: (columns, head) =>
      ['logGroup', 'message'].every((name) => hasColumn(columns, name)) &&
      /\}\s*\{\s*"messageType"\s*:\s*"(DATA|CONTROL)_MESSAGE"/.test(textOf(head)),
    isReadPlainly: (columns) => hasColumn(columns, 'logEvents'),
    open: (session, { path }, options) => openCloudWatch(session, path, options),
    events: 'objects',
  },
  {
    name: 'dynamodb',
    extensions: [],
    recognises: isDynamoDb,
    isReadPlainly: hasWrappedItems,
    open: (session, { path }, options) => openDynamoDb(session, path, options),
    events: 'objects',
  },
  textLog(
    'alb',
    ALB,
    (head, name) =>
      /(^|\/)\d{12}_elasticloadbalancing_[^/_]+_app\.[^/]+$/.test(name) || ALB_LINE.test(firstLine(head)),
  ),
  textLog('s3-access', S3_ACCESS, (head) => S3_LINE.test(firstLine(head))),
  {
    ...textLog(
      'cloudfront',
      CLOUDFRONT,
      (head, name) =>
        /^(#Version: .*\r?\n)?#Fields:/.test(textOf(head)) &&
        (/^#Fields:.*\bx-(edge|host)-/m.test(textOf(head)) ||
          /(^|\/)E[A-Z0-9]+\.\d{4}(-\d\d){3}\.[^/]+$/.test(name)),
    ),
    isReadPlainly: (columns) => columns.some(({ name }) => /^(x-edge|sc|cs)-|^#(Fields|Version)/i.test(name)),
  },
  textLog(
    'vpc-flow',
    VPC_FLOW,
    (head, name) => /\d{12}_vpcflowlogs_[^/]+\.log(\.gz)?$/.test(name) || isFlowHeader(firstLine(head)),
  ),
];

/** The name of the format, if the file is one of AWS's and its table has not been told how else to read it. */
export function awsFormatOf(head: Buffer, name: string, options: SourceOptions): string | undefined {
  const { tableColumns, header, delimiter } = options;
  if (!tableColumns) return undefined;
  const format = AWS_FORMATS.find(
    (candidate) => candidate.recognises(head, name) || candidate.isExpected?.(tableColumns, head),
  );
  // A request states its own type. Its JSON is read as events only to match the rows that the table has already.
  if (options.isBody && (format?.events === 'lines' || tableColumns.length === 0)) return undefined;
  const isLaidOut = format?.events === 'lines' && (header ?? delimiter) !== undefined;
  return isLaidOut || format?.isReadPlainly(tableColumns, head) ? undefined : format?.name;
}
