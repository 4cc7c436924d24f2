// Files as AWS's services write them, under their own keys.
import { gzipSync } from 'node:zlib';

const ACCOUNT = '012345678901';
const logs = (service: string, region = 'us-east-2') =>
  `t/AWSLogs/${ACCOUNT}/${service}/${region}/2026/05/01/`;

export const gz = (...lines: string[]) => gzipSync(lines.map((line) => `${line}\n`).join(''));

export const KEYS = {
  cloudtrail: (id: string) =>
    `${logs('CloudTrail')}${ACCOUNT}_CloudTrail_us-east-2_20260501T1005Z_${id}.json.gz`,
  cloudwatch: (id: string) => `t/2026/05/01/10/app-logs-1-2026-05-01-10-05-00-${id}`,
  alb: (id: string) =>
    `${logs('elasticloadbalancing')}${ACCOUNT}_elasticloadbalancing_us-east-2_app.web.77aa_20260501T1005Z_192.0.2.1_${id}.log.gz`,
  cloudfront: (id: string) => `t/E2ABCDEF.2026-05-01-10.${id}.gz`,
  's3-access': (id: string) => `t/${ACCOUNT}/us-east-2/media/2026/05/01/2026-05-01-00-00-00-${id}`,
  'vpc-flow': (id: string) =>
    `${logs('vpcflowlogs')}${ACCOUNT}_vpcflowlogs_us-east-2_fl-12_20260501T1005Z_${id}.log.gz`,
  dynamodb: (id: string) => `t/${id}.json.gz`,
};

export function albLine({ status = '200', agent = 'curl/8.5.0', tail = '' } = {}) {
  return (
    `https 2026-05-01T10:01:02.345678Z app/web/77aa 192.0.2.9:5011 10.0.0.4:80 0.000 0.012 0.000 200 ${status} 90 1200 ` +
    `"GET https://web.example:443/a?b=1,2 HTTP/1.1" "${agent}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 ` +
    `arn:aws:elasticloadbalancing:us-east-2:${ACCOUNT}:targetgroup/web/99 "Root=1-5-6" "web.example" "-" 1 ` +
    `2026-05-01T10:01:02.333000Z "waf,forward" "-" "-" "10.0.0.4:80 10.0.0.5:80" "502 200" "-" "-"${tail}`
  );
}

export function s3Line({ key = '007', sent = '120', agent = 'aws-cli/2', tail = '' } = {}) {
  return (
    `11aa22bb media [01/May/2026:10:01:02 +0000] 192.0.2.9 arn:aws:iam::${ACCOUNT}:user/ann 1234567890123456 ` +
    `REST.GET.OBJECT ${key} "GET /${key} HTTP/1.1" 200 - ${sent} 120 14 - "-" "${agent}" - aG9zdA== SigV4 ` +
    `TLS_AES_128_GCM_SHA256 AuthHeader media.s3.us-east-2.amazonaws.com TLSv1.3 - -${tail}`
  );
}

export const FLOW_HEADER =
  'version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status';

export function flowLine(bytes = '840') {
  return `2 ${ACCOUNT} eni-1 192.0.2.9 10.0.0.4 5011 22 6 7 ${bytes} 1777629600 1777629660 REJECT OK`;
}

export const CLOUDFRONT_HEADER =
  '#Version: 1.0\n#Fields: date time x-edge-location sc-bytes cs(User-Agent) sc-status time-taken';

export function cloudFrontLine(status = '200') {
  return ['2026-05-01', '10:01:02', 'ARN56-P1', '512', 'A%20"B",C', status, '0.002'].join('\t');
}

export function trailEvent(members: object = {}) {
  return {
    eventVersion: '1.10',
    userIdentity: { type: 'AWSService', invokedBy: 'ec2.amazonaws.com' },
    eventTime: '2026-05-01T10:01:02Z',
    eventSource: 'sts.amazonaws.com',
    eventName: 'AssumeRole',
    requestParameters: null,
    recipientAccountId: ACCOUNT,
    ...members,
  };
}

export const trail = (...events: object[]) => gz(JSON.stringify({ Records: events }));

export function logBatch(messages: string[], messageType = 'DATA_MESSAGE') {
  const logEvents = messages.map((message, index) => ({
    id: `${index}`.padStart(56, '3'),
    timestamp: 1_777_629_662_345,
    message,
  }));
  const names = { owner: ACCOUNT, logGroup: '/app', logStream: '2026-05-01', subscriptionFilters: ['all'] };
  return gzipSync(JSON.stringify({ messageType, ...names, logEvents }));
}

export const item = (id: number) => JSON.stringify({ Item: { id: { N: `${id}` } } });

/** A full export with a data file for each list of ids. `day` orders the exports. */
export function tableExport(day: number, parts: number[][], { prefix = 't', table = 'Orders' } = {}) {
  const folder = `AWSDynamoDB/0177760000${day}000-a1b2c3d4`;
  const keys = parts.map((_, index) => `${folder}/data/part${day}${index}.json.gz`);
  const files: Record<string, string | Buffer> = {
    [`${folder}/_started`]: '',
    ...Object.fromEntries(keys.map((key, index) => [key, gz(...parts[index]!.map(item))])),
    [`${folder}/manifest-files.json`]: keys.map((key) => `{"dataFileS3Key":"own/prefix/${key}"}\n`).join(''),
    [`${folder}/manifest-files.md5`]: 'q83vEjRWeJCrze8SNFZ4kA==',
    [`${folder}/manifest-summary.json`]: JSON.stringify({
      tableArn: `arn:aws:dynamodb:us-east-2:${ACCOUNT}:table/${table}`,
      exportTime: `2026-05-0${day}T00:00:00.000Z`,
      outputFormat: 'DYNAMODB_JSON',
    }),
    [`${folder}/manifest-summary.checksum`]: 'q83vEjRWeJCrze8SNFZ4kA==',
  };
  return Object.fromEntries(Object.entries(files).map(([key, content]) => [`${prefix}/${key}`, content]));
}
