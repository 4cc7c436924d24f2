import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import {
  albLine,
  CLOUDFRONT_HEADER,
  cloudFrontLine,
  FLOW_HEADER,
  flowLine,
  gz,
  item,
  KEYS,
  logBatch,
  s3Line,
  trail,
  trailEvent,
} from '../../support/aws-logs.ts';
import { hurriedRuntime } from '../../support/faults.ts';
import { testLake } from '../../support/lake.ts';

const SAMPLES = {
  cloudtrail: trail(trailEvent(), trailEvent()),
  cloudwatch: Buffer.concat([logBatch(['a']), logBatch(['b'])]),
  alb: gz(albLine(), albLine()),
  cloudfront: gz(CLOUDFRONT_HEADER, cloudFrontLine(), cloudFrontLine()),
  's3-access': gz(s3Line(), s3Line()),
  'vpc-flow': gz(FLOW_HEADER, flowLine(), flowLine()),
  dynamodb: gz(item(1), item(2)),
};

describe.each(Object.keys(SAMPLES) as (keyof typeof SAMPLES)[])('%s', (format) => {
  test('is known under its own key, under another name, and by the setting, with the same columns', async () => {
    const t = testLake();
    await t.set('format', format, 'stated');
    expect(await t.load(KEYS[format]('a1'), SAMPLES[format])).toMatchObject({ rows: 2 });
    expect(await t.load('renamed/x.txt', gunzipSync(SAMPLES[format]))).toMatchObject({ rows: 2 });
    expect(await t.load('stated/x.bin', SAMPLES[format])).toMatchObject({ rows: 2 });
    expect(await t.data('renamed')).toEqual(await t.data());
    expect(await t.data('stated')).toEqual(await t.data());
  });

  test('that is compressed after it was loaded is not loaded again', async () => {
    const t = testLake();
    await t.load('t/a.log', gunzipSync(SAMPLES[format]));
    await t.stores.landing.delete(['t/a.log']);
    expect(await t.drop('t/a.log.gz', SAMPLES[format])).toMatchObject({ status: 'duplicate' });
  });
});

describe('the text logs', () => {
  test('have typed columns, also where the first file has no value for them', async () => {
    const t = testLake();
    await t.load(KEYS.alb('a'), gz(albLine({ status: '-' })));
    expect(await t.types()).toMatchObject({
      time: 'timestamp',
      target_status_code: 'long',
      target_processing_time: 'double',
    });
    await t.load(KEYS.alb('b'), gz(albLine({ status: '502' })));
    expect(await t.rows('SELECT * FROM t ORDER BY target_status_code')).toMatchObject([
      {
        time: '2026-05-01T10:01:02.345678Z',
        client_port: '192.0.2.9:5011',
        target_status_code: 502,
        request: 'GET https://web.example:443/a?b=1,2 HTTP/1.1',
        chosen_cert_arn: null,
        target_status_code_list: '502 200',
      },
      { target_status_code: null },
    ]);
  });

  test('keep keys and ids as text, and read the time of an S3 request', async () => {
    const t = testLake();
    await t.load(KEYS['s3-access']('A'), `${s3Line({ key: '17', sent: '-' })}\n`);
    expect(await t.data()).toMatchObject([
      {
        key: '17',
        request_id: '1234567890123456',
        bytes_sent: null,
        time: '2026-05-01T10:01:02Z',
        http_status: 200,
      },
    ]);
  });

  test.each(['say "hi"', 'a" b', 'x" - - "y', '', 'ends in \\'])(
    'keep the user agent %j whole',
    async (agent) => {
      const t = testLake();
      await t.load('s3/a', `${s3Line({ agent })}\n`);
      await t.load('alb/a', `${albLine({ agent: agent.replaceAll('"', '\\"') })}\n`);
      expect(await t.rows('SELECT user_agent, tls_version FROM s3')).toEqual([
        { user_agent: agent, tls_version: 'TLSv1.3' },
      ]);
      expect(await t.rows('SELECT user_agent, ssl_protocol FROM alb')).toEqual([
        { user_agent: agent, ssl_protocol: 'TLSv1.2' },
      ]);
    },
  );

  test('load when they gain fields at their end, even within a file', async () => {
    const t = testLake();
    await t.load(KEYS.alb('a'), gz(albLine()));
    const gained = albLine({ tail: ' TID_1 "-" "-" "-" "new one" 7' });
    await t.load(KEYS.alb('b'), gz(...Array.from({ length: 5000 }, () => albLine()), gained, albLine()));
    expect(
      await t.rows('SELECT conn_trace_id, column_34, column_35 FROM t WHERE column_34 IS NOT NULL'),
    ).toEqual([{ conn_trace_id: 'TID_1', column_34: 'new one', column_35: '7' }]);
  });

  test('leave out the gained fields, with a note, where the table takes no new columns', async () => {
    const t = testLake();
    await t.load('t/a', `${s3Line()}\n`);
    await t.set('newColumns', 'reject');
    const { notes } = await t.load('t/b', `${s3Line({ tail: ' us-east-1 "x y"' })}\n`);
    expect(notes.join()).toContain('source_region, column_28');
  });

  test("name CloudFront's columns in snake case, and take its status 000", async () => {
    const t = testLake();
    await t.load(KEYS.cloudfront('a'), gz(CLOUDFRONT_HEADER, cloudFrontLine('000')));
    expect(await t.data()).toEqual([
      {
        date: '2026-05-01',
        time: '10:01:02',
        x_edge_location: 'ARN56-P1',
        sc_bytes: 512,
        cs_user_agent: 'A%20"B",C',
        sc_status: 0,
        time_taken: 0.002,
      },
    ]);
  });

  test('take flow logs with other chosen fields into one table, also when joined into one file', async () => {
    const t = testLake();
    await t.load(KEYS['vpc-flow']('a'), gz('bytes', '-'));
    await t.load(
      't/joined.gz',
      gz('tcp-flags bytes account-id next-field', '2 5 111122223333 9', FLOW_HEADER, flowLine()),
    );
    await t.load(KEYS['vpc-flow']('c'), gz('vpc-id bytes', 'vpc-1 6'));
    expect(await t.rows('SELECT bytes, tcp_flags, account_id, next_field FROM t ORDER BY bytes')).toEqual([
      { bytes: 5, tcp_flags: 2, account_id: '111122223333', next_field: '9' },
      { bytes: 6, tcp_flags: null, account_id: null, next_field: null },
      { bytes: 840, tcp_flags: null, account_id: '012345678901', next_field: null },
      { bytes: null, tcp_flags: null, account_id: null, next_field: null },
    ]);
  });

  test("keep the account of a flow log's Hive folders as text", async () => {
    const t = testLake();
    for (const account of ['111122223333', '011122223333'])
      await t.load(
        `t/AWSLogs/aws-account-id=${account}/year=2026/a.log.gz`,
        gz(FLOW_HEADER, flowLine(account.slice(1, 3 + Number(account[0])))),
      );
    expect(await t.column('SELECT "aws-account-id" FROM t ORDER BY 1')).toEqual([
      '011122223333',
      '111122223333',
    ]);
  });

  test('name the line of a bad record or value, and quarantine just those rows', async () => {
    const t = testLake();
    expect(await t.rejection('t/cut.gz', gz(FLOW_HEADER, flowLine(), '2 0123'))).toMatch(
      /line 3.*has 2 fields/,
    );
    expect(await t.rejection('t/word.gz', gz(FLOW_HEADER, flowLine(), flowLine('many')))).toMatch(
      /line 3.*"many"/,
    );
    await t.set('badRows', 'quarantine');
    const receipt = await t.load(
      't/both.gz',
      gz(FLOW_HEADER, '2 0123', flowLine('1'), flowLine('many'), flowLine('2')),
    );
    expect(receipt).toMatchObject({ rows: 2, badRows: 2 });
    expect(await t.rows('SELECT line, text FROM t_bad_rows ORDER BY line')).toEqual([
      { line: 2, text: '2 0123' },
      { line: 4, text: flowLine('many') },
    ]);
  });

  test('add only their new lines when they grow, and mend a line that was loaded unfinished', async () => {
    const t = testLake();
    await t.set('badRows', 'quarantine');
    const whole = [s3Line({ key: 'a' }), 'junk', s3Line({ key: 'b' }), s3Line({ key: 'c' }), ''].join('\n');
    for (const end of [
      whole.indexOf('junk') + 5,
      whole.indexOf('TLSv1.3', whole.indexOf('/b ')) + 2,
      whole.length,
    ]) {
      await t.stores.landing.put('t/log', Buffer.from(whole.slice(0, end)));
      const { failures } = await t.lake.files.land([
        { ...(await t.stores.landing.head('t/log'))!, writer: 'done' },
      ]);
      expect(failures).toEqual([]);
    }
    expect(await t.column(`SELECT key || ' ' || tls_version FROM t ORDER BY 1`)).toEqual([
      'a TLSv1.3',
      'b TLSv1.3',
      'c TLSv1.3',
    ]);
    expect(await t.column('SELECT text FROM t_bad_rows')).toEqual(['junk']);
  });
});

describe('CloudTrail', () => {
  test('keeps free-form members as valid JSON with every digit, and undocumented ones as text', async () => {
    const t = testLake();
    await t.load(KEYS.cloudtrail('a'), trail(trailEvent({ apiVersion: '2012-08-10' })));
    const second = JSON.stringify(
      {
        Records: [
          trailEvent({
            apiVersion: '2015_03_31',
            requestParameters: { size: 'N', 'a"}': [{ b: ':,' }] },
            responseElements: '<omitted>',
            readOnly: true,
            edgeDeviceDetails: { a: 1 },
            userIdentity: {
              type: 'AssumedRole',
              credentialId: '1',
              sessionContext: { ec2RoleDelivery: '2.0' },
            },
            resources: [{ ARN: 'arn:x', ARNPrefix: 'arn:' }],
          }),
        ],
      },
      null,
      1,
    ).replace('"N"', '12345678901234567890123');
    await t.load(KEYS.cloudtrail('b'), gz(second));
    expect(
      await t.rows(`SELECT contains(requestParameters, '12345678901234567890123') AS exact, responseElements ->> '$' AS response,
        edgeDeviceDetails ->> 'a' AS edge, userIdentity.sessionContext.ec2RoleDelivery AS delivery, resources[1].ARN AS arn,
        errorCode, eventTime, eventVersion FROM t WHERE readOnly`),
    ).toEqual([
      {
        exact: true,
        response: '<omitted>',
        edge: '1',
        delivery: '2.0',
        arn: 'arn:x',
        errorCode: null,
        eventTime: '2026-05-01T10:01:02Z',
        eventVersion: '1.10',
      },
    ]);
  });

  test('loads a file that is longer than any record may be, and one with no event', async () => {
    const t = testLake({ limits: { lineBytes: 4096 } });
    expect(await t.load(KEYS.cloudtrail('a'), trail())).toMatchObject({ rows: 0 });
    const events = Array.from({ length: 2000 }, () => trailEvent());
    expect(await t.load(KEYS.cloudtrail('b'), trail(...events))).toMatchObject({ rows: 2000 });
  });

  test('rejects a file that is cut off between two events', async () => {
    const t = testLake();
    expect(
      await t.rejection(KEYS.cloudtrail('a'), gz(`{"Records":[${JSON.stringify(trailEvent())},`)),
    ).toContain('cut off');
  });

  test('quarantines one bad event', async () => {
    const t = testLake();
    await t.set('badRows', 'quarantine');
    const events = [trailEvent({ userAgent: '\ud83d' }), trailEvent(), trailEvent({ eventTime: 'soon' })];
    expect(await t.load(KEYS.cloudtrail('a'), trail(...events))).toMatchObject({ rows: 1, badRows: 2 });
    expect(await t.column(`SELECT text FROM t_bad_rows WHERE column_name = 'eventTime'`)).toEqual([
      JSON.stringify(events[2]),
    ]);
  });

  test("is not seen in S3's notifications, which have Records too", async () => {
    const t = testLake();
    await t.load('t/a.json', JSON.stringify({ Records: [trailEvent({ eventSource: 'aws:s3' })] }));
    expect(Object.keys(await t.types())).toEqual(['Records']);
  });
});

test("CloudWatch's control messages give no rows, and its messages stay text", async () => {
  const t = testLake();
  expect(
    await t.load(KEYS.cloudwatch('a'), logBatch(['CWL CONTROL MESSAGE'], 'CONTROL_MESSAGE')),
  ).toMatchObject({ rows: 0 });
  await t.load(
    `${KEYS.cloudwatch('b')}.gz`,
    gzipSync(Buffer.concat([logBatch(['2026-05-01']), logBatch(['{"a":1}\n'])])),
  );
  expect(await t.rows('SELECT message, timestamp, owner, logStream FROM t ORDER BY 1')).toMatchObject([
    {
      message: '2026-05-01',
      timestamp: '2026-05-01T10:01:02.345Z',
      owner: '012345678901',
      logStream: '2026-05-01',
    },
    { message: '{"a":1}\n' },
  ]);
});

test("DynamoDB's values lose their wrappers and none of their digits", async () => {
  const t = testLake();
  const attributes = {
    Item: { S: 'pen' },
    big: { N: '12345678901234567890123456789012345678' },
    code: { S: '007' },
    at: { M: { xs: { L: [{ N: '-.5' }, { NULL: true }] }, ok: { BOOL: true } } },
    sizes: { NS: ['1', '2'] },
    raw: { B: 'AQI=' },
  };
  for (const name of ['a', 'b'])
    await t.load(`t/${name}.json.gz`, gz(JSON.stringify({ Item: { ...attributes, name: { S: name } } })));
  expect(
    await t.rows(`SELECT Item, big::VARCHAR AS big, code, "at", sizes, raw FROM t WHERE name = 'b'`),
  ).toEqual([
    {
      Item: 'pen',
      big: attributes.big.N,
      code: '007',
      at: { xs: [-0.5, null], ok: true },
      sizes: [1, 2],
      raw: 'AQI=',
    },
  ]);
});

test("DynamoDB's numbers are judged in one pass, however many zeros they start with", async () => {
  const [t, zeros] = [testLake(), '0'.repeat(1e6)];
  const items = (...numbers: string[]) => gz(...numbers.map((N) => JSON.stringify({ Item: { id: { N } } })));
  await t.load(KEYS.dynamodb('a'), items('1', `${zeros}70`, zeros));
  expect(await t.column('SELECT id FROM t ORDER BY id')).toEqual([0, 1, 70]);
  expect(await t.rejection(KEYS.dynamodb('b'), items('1', `${zeros}x`))).toContain('no DynamoDB value');
});

const DEEP = `${'['.repeat(20_000)}${']'.repeat(20_000)}`;
const manyEvents = JSON.stringify(Array.from({ length: 2000 }, () => ({ timestamp: 1 })));

test.each([
  ['cloudtrail', 'is nested too deep', `{"Records":[{"resources":${DEEP}}]}`],
  ['cloudwatch', 'is nested too deep', `{"logEvents":[${DEEP}]}`],
  ['dynamodb', 'is nested too deep', `{"Item":{"a":${DEEP}}}`],
  ['cloudtrail', 'has a key twice', '{"Records":[{"eventName":"a","eventName":"b"}]}'],
  ['cloudwatch', 'has far more beside', `{"logGroup":"${'a'.repeat(100_000)}","logEvents":${manyEvents}}`],
])('a record of %s that %s is rejected by name', async (format, fault, content) => {
  const t = testLake();
  await t.set('format', format);
  expect(await t.rejection('t/a.json', `${content}\n`)).toContain(fault);
});

test.each([
  ['cloudtrail', 'Records', trail(trailEvent({ eventName: 'Other' }))],
  ['cloudwatch', 'logEvents', logBatch(['c'])],
  ['dynamodb', 'Item', gz(item(3))],
] as const)('a table that holds %s as plain JSON keeps that shape', async (format, column, next) => {
  const t = testLake();
  await t.set('format', 'json');
  const { rows } = await t.load('t/first.json.gz', SAMPLES[format]);
  await t.lake.sql(`ALTER TABLE t UNSET TBLPROPERTIES ('silt.ingest.format')`);
  const before = await t.types();
  await t.load(KEYS[format]('b'), next);
  expect(await t.types()).toEqual(before);
  expect(await t.column(`SELECT count(${column}) FROM t`)).toEqual([rows! + 1]);
});

test('PURGE names the loaded and the rejected logs that hold a value, and they do not load again', async () => {
  const t = testLake({ runtime: hurriedRuntime() });
  await t.load(KEYS.alb('a'), gz(albLine({ agent: 'ann-phone' })));
  await t.load(KEYS.alb('b'), gz(albLine()));
  await t.rejection(KEYS.alb('c'), gz(albLine({ agent: 'ann-phone' }), 'junk'));
  const answer = JSON.stringify(await t.rows(`PURGE FROM t WHERE user_agent = 'ann-phone'`));
  expect(['a', 'b', 'c'].map((id) => answer.includes(`_${id}.log.gz`))).toEqual([true, false, true]);
  expect(await t.drop('t/copy.gz', gz(albLine({ agent: 'ann-phone' })))).toMatchObject({
    code: 'purged_file',
  });
});
