// AWS's log layouts. Most files are only opened, which parses them, and some are loaded into a table.
import assert from 'node:assert/strict';
import { gunzipSync } from 'node:zlib';
import { DEFAULT_LIMITS } from '../../../lib/base/limits.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { Engine } from '../../../lib/engine/engine.ts';
import { landingTable, openInput, targetOf } from '../../../lib/ingest/target.ts';
import type { Table } from '../../../lib/table/table.ts';
import { succeeds } from '../../faults/generated.ts';
import type { Random } from '../../simulation/random.ts';
import * as logs from '../../support/aws-logs.ts';
import { lakeWith } from '../lake.ts';
import { mutateBytes, mutateJson, mutateValue, oddText, spliced } from '../mutate.ts';
import type { Target } from '../target.ts';

const LOADED_SHARE = 0.05;
const ITEM = {
  id: { N: '1.5' },
  name: { S: 'a' },
  bytes: { B: 'AA==' },
  list: { L: [{ BOOL: true }, { NULL: true }] },
  map: { M: { numbers: { NS: ['1', '2e3'] }, names: { SS: ['a'] } } },
};
const CHANGE = {
  Metadata: { WriteTimestampMicros: { N: '1777629662345000' } },
  Keys: { id: ITEM.id },
  NewImage: ITEM,
};
const EVENT = logs.trailEvent({
  requestParameters: { a: [1] },
  readOnly: true,
  resources: [{ ARN: 'arn:x' }],
});
const BATCH = JSON.parse(gunzipSync(logs.logBatch(['a', '{"b":1}'])).toString()) as object;

/** A record is a line of text, or a JSON value. */
const SAMPLES: [keyof typeof logs.KEYS, (string | object)[]][] = [
  ['alb', [logs.albLine(), logs.albLine({ agent: 'a \\"b\\"', tail: ' TID_1 "-"' })]],
  ['s3-access', [logs.s3Line(), logs.s3Line({ agent: 'a" b', sent: '-' })]],
  ['vpc-flow', [logs.FLOW_HEADER, logs.flowLine(), logs.flowLine('-')]],
  ['cloudfront', [...logs.CLOUDFRONT_HEADER.split('\n'), logs.cloudFrontLine(), logs.cloudFrontLine('000')]],
  ['cloudtrail', [{ Records: [EVENT, logs.trailEvent()] }]],
  ['cloudwatch', [BATCH, BATCH]],
  ['dynamodb', [{ Item: ITEM }, { Item: ITEM }]],
  ['dynamodb', [CHANGE, CHANGE]],
];

function damaged(random: Random, record: string | object) {
  if (typeof record !== 'string') return mutateJson(random, record);
  if (random.chance(0.6)) return mutateValue(random, record, random.chance(0.5) ? /[^\t ]+/g : undefined);
  const separator = record.includes('\t') ? '\t' : ' ';
  return spliced(random, record.split(separator), () => [oddText(random)]).join(separator);
}

function contentOf(random: Random, records: (string | object)[]) {
  const lines = records.map((record) => (typeof record === 'string' ? record : JSON.stringify(record)));
  if (random.chance(0.3)) return mutateBytes(random, Buffer.from(`${lines.join('\n')}\n`));
  const at = random.below(records.length);
  return Buffer.from(`${lines.with(at, damaged(random, records[at]!)).join('\n')}\n`);
}

export const target: Target = {
  inputsPerRound: 2000,
  async open(scratchFolder) {
    const [runtime, limits] = [systemRuntime, DEFAULT_LIMITS];
    const engine = new Engine({ runtime, limits, scratchFolder, tablesFolder: undefined });
    const table = { name: 'main.t', runtime, limits } as Table;
    const { lake, stores } = await lakeWith(scratchFolder, 'SELECT 1');

    const open = (name: string, content: Buffer, settings: Record<string, string>) =>
      engine.withSession(undefined, async (session) => {
        const file = { name, path: await session.newFile(content), folderColumns: [] };
        const onBadRecord = settings['silt.ingest.badRows'] ? () => undefined : undefined;
        await openInput(
          session,
          table,
          targetOf(table, undefined, landingTable(settings)),
          file,
          onBadRecord,
        );
      });

    async function load(name: string, key: string, content: Buffer, settings: Record<string, string>) {
      const properties = Object.entries(settings).map(([property, value]) => `'${property}' = '${value}'`);
      if (properties.length > 0)
        await lake.sql(`CREATE TABLE IF NOT EXISTS ${name} TBLPROPERTIES (${properties.join()})`);
      await stores.landing.put(key, content);
      const { receipts, failures } = await lake.files.land([
        { ...(await stores.landing.head(key))!, writer: 'done' },
      ]);
      if (failures[0]) throw failures[0].error;
      // DuckDB's own words name neither the line nor a remedy.
      for (const { error } of receipts)
        assert.doesNotMatch(error ?? '', /(INTERNAL|Binder|Parser|Catalog) Error/);
      return receipts[0]?.status === 'committed';
    }

    return {
      next(random) {
        const [format, records] = random.pick(SAMPLES);
        const content = contentOf(random, records);
        const [isStated, quarantines] = [random.chance(0.5), random.chance(0.3)];
        const settings = {
          ...(isStated && { 'silt.ingest.format': format }),
          ...(quarantines && { 'silt.ingest.badRows': 'quarantine' }),
        };
        const name = `${format.replace('-', '_')}_${Number(isStated)}${Number(quarantines)}`;
        const key = logs.KEYS[format](random.uuid().slice(0, 8)).replace(/^t/, name).replace(/\.gz$/, '');
        const isLoaded = random.chance(LOADED_SHARE);
        return {
          shown: `${key} ${JSON.stringify(settings)}\n${content.toString()}`,
          run: () =>
            isLoaded ? load(name, key, content, settings) : succeeds(() => open(key, content, settings)),
        };
      },
      async close() {
        await Promise.all([engine.close(), lake.close()]);
      },
    };
  },
};
