// What each page takes for granted, and the blocks that do not run as they stand. Any other block just runs.
import { RECIPES } from '../../support/cookbook.ts';
import * as answers from './answers.ts';
import type { Entry, Fixture } from './example.ts';
import type { Reader } from './reader.ts';

const ORDERS = `CREATE TABLE orders AS SELECT 7::BIGINT AS id, 'tea' AS item, 3.5::DOUBLE AS amount`;
const ORDERS_CSV = 'id,item,amount\n8,cocoa,4.25\n';
const GRAMMAR: Entry = { isGrammar: true };
const IN_A_FOLDER = { standIns: { 'aws:Siltlake': 'lake' } };
const DEPLOYS: Entry = {
  cannotRun: 'It deploys to AWS. `npm run test:aws` deploys the stack to an emulator.',
};
const NEEDS_TRAINING: Entry = {
  cannotRun: 'It needs 4 GB of packages. `npm run test:training` runs the scripts.',
};
const FLIGHTS: Entry = { runBy: 'test/e2e/example.test.ts' };
const LAKEHOUSE = 'const { Lakehouse } = silt;';
const LOGS =
  "const logs = new s3.Bucket(stack, 'LogBucket', { objectOwnership: s3.ObjectOwnership.OBJECT_WRITER });";
const VPC = "const vpc = new cdk.aws_ec2.Vpc(stack, 'Vpc');";

const insertions = (count: number) => '; INSERT INTO orders FROM orders LIMIT 1'.repeat(count);

export const FIXTURES: Record<string, Fixture> = {
  'README.md': {
    blocks: {
      'npm start': { cannotRun: 'It installs packages. test/e2e/package.test.ts starts a fresh clone.' },
      'lake/landing/orders.csv': { before: ({ url }) => url(), standIns: { 'npm run -s silt --': 'silt' } },
      'cdk deploy': DEPLOYS,
    },
  },
  'docs/access.md': {
    sql: 'CREATE TABLE bronze.customers (id INT, region STRING, email STRING, manager STRING); CREATE ROLE analysts',
  },
  'docs/architecture.md': { blocks: { 'a dropped file': { cannotRun: 'It is a drawing.' } } },
  'docs/athena.md': {
    sql: 'CREATE TABLE t AS SELECT 1 AS id',
    isCdk: true,
    blocks: {
      grantAthena: { variables: "const biRole = role('Bi');" },
      '--engine athena': { cannotRun: 'It needs Athena.' },
    },
  },
  'docs/automation.md': {
    sql: `CREATE TABLE events (happened_at TIMESTAMP); CREATE TABLE stock AS SELECT 'tea' AS item;
      CREATE TABLE stock_history (day DATE, item STRING);
      CREATE TABLE orders AS SELECT 1 AS id, 2 AS customer; CREATE TABLE customers AS SELECT 2 AS id`,
    blocks: {
      'CREATE TEST': {
        before: ({ lake }) => lake.sql('RUN SCHEDULE trim_events; RUN SCHEDULE morning'),
        leavesRows: 'FROM stock_history',
      },
    },
  },
  'docs/aws.md': {
    files: { 'sql/orders.sql': 'CREATE TABLE ${env}.orders (id INT);' },
    isCdk: true,
    blocks: {
      'cdk bootstrap': DEPLOYS,
      'aws s3 cp': { cannotRun: "It needs a stack's landing bucket, and AWS's command." },
      grantDrop: { variables: "const [analysts, supplier] = [role('Analysts'), role('Supplier')];" },
      '--import-existing-resources': { cannotRun: 'It deploys to AWS. See `npm run test:aws-adoption`.' },
      'definitions: {': { variables: LAKEHOUSE },
      'apply sql': { ...IN_A_FOLDER, leavesRows: 'DESCRIBE prod.orders' },
      '--aws-sigv4': { runBy: 'test/aws/gateway.test.ts' },
      allowLocation: { variables: "const warehouseBucket = new s3.Bucket(stack, 'Warehouse');" },
      S3DynamoDBLogStore: { cannotRun: "These are Spark's settings. See `npm run test:aws-spark`." },
      'docker compose': { cannotRun: "It needs Docker, and a token of LocalStack's." },
    },
  },
  'docs/catalog.md': { blocks: { 'CREATE SCHEMA [': GRAMMAR } },
  'docs/changing-rows.md': {
    sql: `CREATE TABLE orders AS SELECT range AS id, 2::DOUBLE AS price, 'NOK' AS currency FROM range(2);
      CREATE TABLE rates AS SELECT 'NOK' AS currency, 3 AS rate; CREATE TABLE refunds AS SELECT 1 AS order_id`,
    blocks: {
      'TRUNCATE TABLE t': GRAMMAR,
      'USING refunds': { leavesRows: 'SELECT 1 FROM orders HAVING sum(price) = 6' },
    },
  },
  'docs/client.md': {
    blocks: { createClient: { prints: "{ id: 1n, item: 'tea' }\n", leavesRows: 'FROM orders WHERE id = 2' } },
  },
  'docs/clouds.md': {
    blocks: {
      'gs://acme-lake': { cannotRun: 'It needs GCS and Azure. See `npm run test:clouds`.' },
      'webhdfs://': { cannotRun: 'It needs Hadoop. See `npm run test:engines`.' },
    },
  },
  'docs/console.md': { sql: ORDERS, blocks: { 'silt console': IN_A_FOLDER } },
  'docs/cookbook.md': {
    isCdk: true,
    entryOf: ({ text }) =>
      RECIPES.some(({ script, output }) => text === script || text === output)
        ? { runBy: 'test/support/cookbook.ts' }
        : undefined,
    blocks: {
      'cloudtrail.Trail': { variables: `${LOGS} const cloudtrail = cdk.aws_cloudtrail;` },
      'firehose.DeliveryStream': {
        variables: `${LOGS} const { aws_kinesisfirehose: firehose, aws_logs_destinations: logDestinations } = cdk;
          const { FilterPattern, LogGroup } = cdk.aws_logs;
          const logGroup = new LogGroup(stack, 'Web');`,
      },
      logAccessLogs: {
        variables: `${LOGS} ${VPC}
          const loadBalancer = new cdk.aws_elasticloadbalancingv2.ApplicationLoadBalancer(stack, 'Web', { vpc });`,
      },
      'cloudfront.Distribution': {
        variables: `${LOGS} const cloudfront = cdk.aws_cloudfront;
          const defaultBehavior = { origin: new cdk.aws_cloudfront_origins.HttpOrigin('web.example') };`,
      },
      serverAccessLogsBucket: { variables: LOGS },
      addFlowLog: { variables: `${LOGS} ${VPC} const ec2 = cdk.aws_ec2;` },
      "table: 'carts'": { variables: LOGS },
      'aws dynamodb': { cannotRun: "It needs DynamoDB's exports, and AWS's command." },
      "table: 'costs'": { variables: LOGS },
    },
  },
  'docs/definitions.md': {
    blocks: {
      'ADD COLUMNS [': { isGrammar: true, standIns: { 'DEFAULT …': 'DEFAULT 1' } },
      'round(amount * 100)': {
        before: "INSERT INTO orders (customer, amount) VALUES ('ana', 3.5)",
        leavesRows: 'FROM orders WHERE amount = 350',
      },
      'RENAME TO [schema.]u': GRAMMAR,
      'DROP VIEW [': GRAMMAR,
    },
  },
  'docs/doctor.md': {
    sql: ORDERS,
    blocks: { 'silt doctor': IN_A_FOLDER, 'To mend:': { check: answers.doctorFindings } },
  },
  'docs/feeds.md': {
    files: { '2026-12-30.csv': ORDERS_CSV },
    blocks: {
      'silt unload': {
        before: ({ lake, folder }) => lake.files.ingest('orders', [`${folder}/2026-12-30.csv`]),
        leavesRows: 'SELECT 1 FROM orders HAVING count(*) = 0',
      },
    },
  },
  'docs/functions.md': {
    sql: 'CREATE TABLE orders AS SELECT 7 AS customer_id, 10 AS amount',
    blocks: { 'DROP MACRO [': GRAMMAR },
  },
  'docs/http.md': {
    sql: ORDERS,
    files: { 'orders.csv': ORDERS_CSV },
    blocks: {
      '--data-binary': { leavesRows: 'FROM orders WHERE id = 8' },
      '"versions"': { check: answers.versionsAnswer },
      '"tableId"': { check: answers.datasetAnswer },
    },
  },
  'docs/iceberg.md': { sql: ORDERS + insertions(12), followedBy: 'test/interop/manual.test.ts' },
  'docs/import.md': {
    followedBy: 'test/interop/import.test.ts',
    blocks: {
      'mysql://': { leavesRows: 'FROM orders, bronze.events, users' },
      'lake.import(': { variables: 'const url = process.env.DATABASE_URL!;' },
      sslrootcert: { cannotRun: "It needs a server's certificate. See test/interop/import-tls.test.ts." },
    },
  },
  'docs/jobs.md': {
    sql: ORDERS + insertions(3),
    env: { SILT_LIMIT_JOB_BYTES: '1' },
    blocks: {
      'POST /v1/sql': { check: answers.jobExchange },
      'This would read': { check: answers.queryRefusal },
      'silt jobs ID': { standIns: { 'silt jobs ID': 'silt jobs "$(cat job)"' }, before: noteJob },
      'silt backfill': {
        before: ({ write }) =>
          write({ 'lake/landing/orders/2025/a.csv': ORDERS_CSV, 'old/b.csv': 'id\n9\n' }),
        standIns: { 'aws:Siltlake': 'lake', 's3://archive/orders/': 'old' },
        leavesRows: 'SELECT 1 FROM orders HAVING count(DISTINCT id) = 3',
      },
    },
  },
  'docs/lake-as-code.md': {
    sql: ORDERS,
    blocks: {
      '${env}_raw.orders': { check: (text, { write }) => write({ 'sql/variables.sql': text }) },
      '--var env=prod': { leavesRows: 'SHOW TBLPROPERTIES prod_raw.orders' },
    },
  },
  'docs/landing.md': {
    blocks: {
      'landing/<table>': { cannotRun: 'It is a drawing.' },
      'At line 2': { check: answers.dateRejection },
      'DROP ROUTE [': GRAMMAR,
    },
  },
  'docs/library.md': { blocks: { openLake: { leavesRows: "FROM orders WHERE item = 'tea'" } } },
  'docs/maintenance.md': {
    sql: `CREATE TABLE orders PARTITIONED BY (day) AS
        SELECT DATE '2026-12-01' AS day, 1 AS order_id, 2 AS customer, 'tea' AS sku, 'ann@example.com' AS email;
      INSERT INTO orders FROM orders;
      CREATE TABLE customers AS SELECT range AS id, 'ann@example.com' AS email FROM range(2);
      CREATE TABLE erasure_requests AS SELECT 1 AS id`,
    blocks: { 'PURGE FROM': { leavesRows: 'SELECT 1 FROM customers HAVING count(*) = 1' } },
  },
  'docs/mcp.md': { blocks: { mcpServers: { check: answers.assistantSettings } } },
  'docs/operations.md': {
    files: { 'orders.csv': ORDERS_CSV },
    blocks: {
      '--wait': { ...IN_A_FOLDER, before: ({ url }) => url(), leavesRows: 'FROM orders' },
      ' retry': IN_A_FOLDER,
    },
  },
  'docs/performance.md': { blocks: { 'npm run bench': { cannotRun: 'It is the benchmark.' } } },
  'docs/pipelines.md': {
    sql: `CREATE TABLE bronze.orders AS SELECT 1 AS id, 'ana' AS customer, 3 AS amount;
      CREATE TABLE customers AS SELECT 'ana' AS customer, 'NO' AS country;
      CREATE TABLE bronze.customer_events AS SELECT 1 AS id, 'I' AS op, 1 AS changed_at; ${ORDERS}`,
    blocks: {
      'gold.sales': { leavesRows: 'FROM gold.sales WHERE total = 3' },
      'AS CHANGES FROM': {
        before: 'DROP TABLE gold.sales; DROP TABLE silver.orders; DROP TABLE customers',
        leavesRows: 'FROM customers',
      },
      savedVersion: {
        before: 'INSERT INTO orders FROM orders',
        variables: `const [savedVersion, stop] = [0, new AbortController()];
          const { signal } = stop;
          const handle = async (rows: object[], version: number) => {
            console.log(rows.length, version);
            stop.abort();
          };`,
        prints: '1 1\n',
      },
      'npm run example': FLIGHTS,
      'has landed': FLIGHTS,
      'silt unload': {
        before: loadFlights,
        standIns: { 'examples/flights/lake': 'lake' },
        leavesRows: 'SELECT 1 FROM gold.airport_delays HAVING count(*) = 0',
      },
    },
  },
  'docs/postgres.md': { sql: ORDERS },
  'docs/reliability.md': {
    blocks: {
      'test:long': { cannotRun: 'It runs more seeds of another test.' },
      'npm run fuzz': { cannotRun: 'It runs the fuzzer for minutes.' },
      'npm run simulate': { cannotRun: 'It runs more seeds of the simulator.' },
    },
  },
  'docs/sharing.md': {
    sql: ORDERS,
    followedBy: 'test/interop/manual.test.ts',
    blocks: {
      'CREATE SHARE': { before: ({ url }) => url() },
      '--sharing-url': { standIns: { 'lake.example.com': '127.0.0.1' } },
    },
  },
  'docs/sql.md': {
    sql: ORDERS + insertions(3),
    blocks: {
      // The lake is only seconds old.
      'TIMESTAMP AS OF': { standIns: { "'2026-12-01 10:00'": 'now()', '1 HOUR': '0 HOUR' } },
      'UNDROP TABLE t': GRAMMAR,
    },
  },
  'docs/streams.md': {
    isCdk: true,
    blocks: {
      addStream: {
        variables: `${LAKEHOUSE} const stream = new cdk.aws_kinesis.Stream(stack, 'Stream');
          const clusterArn = 'arn:aws:kafka:eu-west-1:111122223333:cluster/shop/1a2b';
          const secret = new cdk.aws_secretsmanager.Secret(stack, 'Secret');`,
      },
      clicks_bad_rows: { check: answers.badRecord },
      _source_position: {
        before: ({ lake }) =>
          lake.table('orders').append([{ op: 'c', after: { id: 1 }, source: { lsn: 100 } }]),
      },
    },
  },
  'docs/training.md': {
    blocks: {
      micromamba: { standIns: { 'cd examples/training\n': '', 'micromamba create': '# micromamba create' } },
      'with_pandas.py': NEEDS_TRAINING,
      'silt export': {
        standIns: { 'python ': '# python ' },
        leavesRows: "FROM trips VERSION AS OF 'first-model'",
      },
      'with_mlflow.py': NEEDS_TRAINING,
    },
  },
  'docs/transactions.md': {
    sql: `CREATE TABLE orders AS SELECT DATE '2026-12-01' AS day, 1 AS id;
      CREATE TABLE corrections AS SELECT day, 2 AS id FROM orders;
      CREATE TABLE accounts AS SELECT range AS id, 20 AS balance FROM range(1, 3); CREATE SCHEMA sales`,
    blocks: {
      'FROM corrections': { leavesRows: 'SELECT 1 FROM orders HAVING sum(id) = 2' },
      'lake.transaction': { prints: 'sales open\n', leavesRows: 'FROM accounts WHERE balance = 30' },
      '"connection"': { check: answers.connectionRequest },
      'TEMP VIEW [': GRAMMAR,
    },
  },
  'docs/tutorial.md': {
    blocks: {
      'npm install -g': { cannotRun: 'It installs packages, as test/e2e/package.test.ts does.' },
      '> monday.csv': { before: ({ url }) => url() },
    },
  },
  'docs/users.md': {
    sql: 'CREATE TABLE bronze.orders (id INT); CREATE SCHEMA gold',
    isCdk: true,
    blocks: {
      $TOKEN: {
        before: async ({ lake, write }) =>
          write({ token: String((await lake.sql('CREATE USER bo')).rows[0]!.token) }),
        standIns: { $TOKEN: '$(cat token)' },
      },
      grantCall: { variables: "const etlRole = role('Etl');" },
    },
  },
  'docs/versions.md': {
    blocks: {
      'DROP TAG [': GRAMMAR,
      'RESTORE TABLE t': GRAMMAR,
      '} CLONE t': { isGrammar: true, standIns: { '(…)': "('k' = 'v')" } },
    },
  },
};

async function noteJob({ lake, write }: Reader) {
  write({ job: (await lake.jobs.list())[0]!.id });
}

/** Two flights stand for the three million, and silver drops one of them. */
async function loadFlights({ lake, folder, run }: Reader) {
  const flights = `SELECT now() AS date, unnest([5, 2000]) AS delay, 90 AS distance, 'DEN' AS origin, 'SEA' AS destination`;
  await run('silt', 'sql', flights, '--out', '2001-06.parquet');
  await lake.files.ingest('bronze.flights', [`${folder}/2001-06.parquet`]);
  await lake.settled();
}
