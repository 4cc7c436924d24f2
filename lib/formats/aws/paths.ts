// What the keys under which AWS writes say about a file.

/** Checksums, digests, tests of a bucket's policy, and what a report brings for Athena, Redshift and QuickSight. */
const SIDE_FILES = [
  /\.md5$/i,
  /(^|\/)\d{12}_CloudTrail-Digest_[^/]+$/,
  /(^|\/)CloudTrail-Digest\//,
  /(^|\/)(ELB\w+LogTestFile|aws-programmatic-access-test-object|crawler-cfn\.yml)$/,
  /(^|\/)manifest-(summary|files)\.checksum$/,
  /(^|\/)cost_and_usage_data_status\//,
  /-(Redshift|QuickSight)Manifest\.json$|-(RedshiftCommands|create-table)\.sql$/,
  // Each version of a report has a copy of the manifest. The one above it says which version is current.
  /(^|\/)(\d{6}01-\d{6}01|metadata\/[A-Za-z_]+=[^/]+)\/[^/]+\/[^/]+-Manifest\.json$/,
];

export function isAwsSideFile(file: string): boolean {
  return SIDE_FILES.some((pattern) => pattern.test(file));
}

/** One month of a cost report, or one export of a DynamoDB table: files that load together, when a manifest says so. */
export interface AwsExport {
  kind: 'cost report' | 'dynamodb';
  /** The path of the manifest, which AWS writes last. */
  manifest: string;
  /** Where its data files may lie. Each ends in `/`. */
  folders: string[];
}

const COST_PART = String.raw`([^/]+/)?(?<name>[^/]+)-\d+\.(csv\.gz|csv\.zip|zip|snappy\.parquet|parquet)`;
/** Data Exports pads a part's number, unlike the `part-0.parquet` of anyone's partitioned data. */
const EXPORT_PART = String.raw`([^/]+/)?(?<name>[^/]+)-\d{5}\.(csv\.gz|csv\.zip|snappy\.parquet|parquet)`;
const COST_MANIFEST = String.raw`(?<name>[^/]+)-Manifest\.json`;
const PERIOD = String.raw`(?<year>\d{4})(?<month>\d\d)01-\d{6}01`;
const PARTITION = String.raw`(?<partition>(BILLING_PERIOD|billing_period)=\d{4}-\d\d)`;

/** The legacy report, its layout for Athena, and Data Exports. */
const COST_LAYOUTS = [
  `${PERIOD}/${COST_MANIFEST}`,
  `${PERIOD}/${COST_PART}`,
  String.raw`(?<name>[^/]+)/year=(?<year>\d{4})/month=(?<month>\d\d?)/\k<name>-\d{5}\.snappy\.parquet`,
  `metadata/${PARTITION}/${COST_MANIFEST}`,
  `data/${PARTITION}/${EXPORT_PART}`,
].map((layout) => new RegExp(`^(?<root>.*/)${layout}$`));
const DYNAMODB_EXPORT =
  /^(?<root>.*\/(AWSDynamoDB\/(?!data\/)[^/]+|\d{14}-[0-9a-f]{8})\/)(manifest-(summary|files)\.json|data\/[^/]+)$/;

function legacyReport(root: string, name: string, year: number, month: number): AwsExport {
  const firstDay = (index: number): string =>
    new Date(Date.UTC(year, index)).toISOString().slice(0, 10).replaceAll('-', '');
  const period = `${root}${firstDay(month - 1)}-${firstDay(month)}/`;
  return {
    kind: 'cost report',
    manifest: `${period}${name}-Manifest.json`,
    folders: [period, `${root}${name}/year=${year}/month=${month}/`],
  };
}

/** The export that a landing path is a manifest or a data file of. */
export function awsExportOf(file: string): AwsExport | undefined {
  const table = DYNAMODB_EXPORT.exec(file)?.groups?.root;
  if (table) return { kind: 'dynamodb', manifest: `${table}manifest-summary.json`, folders: [table] };
  const match = COST_LAYOUTS.find((layout) => layout.test(file))?.exec(file);
  if (!match?.groups) return undefined;
  const { root = '', name = '', year, month, partition } = match.groups;
  if (partition) {
    const manifest = `${root}metadata/${partition}/${name}-Manifest.json`;
    return { kind: 'cost report', manifest, folders: [`${root}data/${partition}/`] };
  }
  const report = legacyReport(root, name, Number(year), Number(month));
  // A folder that spans more than a month is no billing period.
  return report.folders.some((folder) => file.startsWith(folder)) ? report : undefined;
}

/** Whether a file describes an export, and has no rows. */
export function isExportManifest(file: string): boolean {
  return (
    /(^|\/)manifest-(summary|files)\.json$/.test(file) ||
    (file.endsWith('-Manifest.json') && awsExportOf(file) !== undefined)
  );
}
