// Tries every statement and route as a user with no right, in a lake whose every name and value is a secret.
import { expect, onTestFinished, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { localGuard } from '../../lib/api/local-guard.ts';
import { toArray } from '../../lib/base/collections.ts';
import { Engine } from '../../lib/engine/engine.ts';
import { STATEMENT_RULES } from '../../lib/sql/rights/statements.ts';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { splitStatements, tokenize } from '../../lib/query/parse/tokens.ts';
import { parseStatement } from '../../lib/sql/parse/statement.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';

/** A request spells a name with `@`, which is `secret` for what exists and `absent` for what never did. */
const T = 'vault_@.t_@';
const V = 'vault_@.v_@';
const M = 'vault_@.m_@';

const LAKE = `
  CREATE SCHEMA vault_@ COMMENT 'secret';
  ALTER TABLE ${T} SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true', 'note' = 'secret', 'silt.iceberg' = 'true');
  ALTER TABLE ${T} CREATE TAG secret_tag;
  CREATE MACRO vault_@.f_@(x) AS x || 'secret';
  CREATE MACRO f_@(x) AS x || 'secret';
  CREATE VIEW ${V} AS FROM ${T};
  CREATE MATERIALIZED VIEW ${M} AS SELECT secret_column FROM ${T};
  CREATE TABLE t_@ SHALLOW CLONE ${T};
  CREATE TABLE gone_@ AS SELECT 'secret' AS a; DROP TABLE gone_@;
  CREATE TEST test_@ ON ${T} AS FROM ${T};
  CREATE SCHEDULE s_@ EVERY '1 hour' AS SELECT 'secret';
  CREATE ROUTE 'r_@/*' TO '${T}';
  CREATE SHARE share_@; ALTER SHARE share_@ ADD TABLE ${T};
  CREATE ROLE role_@; GRANT ALL ON SCHEMA vault_@ TO role_@;
  CREATE RECIPIENT to_@; GRANT SELECT ON SHARE share_@ TO RECIPIENT to_@; CREATE USER user_@`;

/** These must all be refused. */
const REFUSED: Record<string, string[]> = {
  query: [
    `FROM ${T}`,
    `FROM ${V}`,
    `FROM ${T} VERSION AS OF 0`,
    `FROM table_changes('${T}', 1)`,
    'FROM t_@',
    'FROM gone_@',
  ],
  explain: [`EXPLAIN ANALYZE FROM ${T}`],
  use: ['USE vault_@'],
  createTemporary: [`CREATE TEMP TABLE x AS FROM ${T}`, `CREATE TEMP VIEW x AS FROM ${T}`],
  begin: [`BEGIN; FROM ${T}; COMMIT`, `BEGIN; DELETE FROM ${T}; COMMIT`],
  insert: [`INSERT INTO ${T} (id) VALUES (1)`, `INSERT OVERWRITE ${T} (id) VALUES (1)`],
  update: [`UPDATE ${T} SET id = 2`],
  delete: [`DELETE FROM ${T}`, `TRUNCATE TABLE ${T}`],
  merge: [`MERGE INTO ${T} t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE`],
  createTable: [`CREATE OR REPLACE TABLE ${T} (a INT)`, 'CREATE TABLE IF NOT EXISTS t_@ (a INT)'],
  createLike: [`CREATE TABLE x LIKE ${T}`],
  cloneTable: [`CREATE TABLE x SHALLOW CLONE ${T}`],
  createDerived: [`CREATE MATERIALIZED VIEW x AS FROM ${T}`],
  createView: [`CREATE OR REPLACE VIEW ${V} AS SELECT 1`],
  undropTable: ['UNDROP TABLE gone_@'],
  registerTable: ["CREATE TABLE x LOCATION '/nowhere'"],
  restoreTable: [`RESTORE TABLE ${T} TO VERSION AS OF 0`],
  refresh: [`REFRESH ${M}`],
  dropTable: [`DROP TABLE ${T}`, `DROP TABLE ${V}`, 'DROP TABLE gone_@'],
  dropDerived: [`DROP MATERIALIZED VIEW ${M}`],
  dropView: [`DROP VIEW ${V}`, `DROP VIEW ${T}`],
  rename: [`ALTER TABLE ${T} RENAME TO x`, `ALTER VIEW ${V} RENAME TO x`],
  setProperties: [`ALTER TABLE ${T} SET TBLPROPERTIES ('a' = 'b')`],
  clusterBy: [`ALTER TABLE ${T} CLUSTER BY (id)`],
  addConstraint: [`ALTER TABLE ${T} ADD CONSTRAINT c CHECK (id < 0)`],
  dropConstraint: [`ALTER TABLE ${T} DROP CONSTRAINT c`],
  addColumns: [`ALTER TABLE ${T} ADD COLUMN b INT`],
  dropColumns: [`ALTER TABLE ${T} DROP COLUMN id`],
  renameColumn: [`ALTER TABLE ${T} RENAME COLUMN id TO b`],
  moveColumn: [`ALTER TABLE ${T} ALTER COLUMN id FIRST`],
  setType: [`ALTER TABLE ${T} ALTER COLUMN id TYPE STRING`],
  setComment: [`ALTER TABLE ${T} ALTER COLUMN id COMMENT 'a'`],
  setNullable: [`ALTER TABLE ${T} ALTER COLUMN id SET NOT NULL`],
  setDefault: [`ALTER TABLE ${T} ALTER COLUMN id SET DEFAULT 1`],
  commentOnColumn: [`COMMENT ON COLUMN ${T}.id IS 'a'`],
  createTag: [`ALTER TABLE ${T} CREATE TAG a`],
  dropTag: [`ALTER TABLE ${T} DROP TAG a`],
  createSchema: ['CREATE SCHEMA vault_@'],
  dropSchema: ['DROP SCHEMA vault_@ CASCADE'],
  createMacro: ['CREATE OR REPLACE MACRO vault_@.f_@(x) AS x'],
  dropMacro: ['DROP MACRO vault_@.f_@'],
  optimize: [`OPTIMIZE ${T}`],
  purge: [`PURGE FROM ${T} WHERE id = 1`],
  vacuum: [`VACUUM ${T}`],
  vacuumDryRun: [`VACUUM ${T} DRY RUN`],
  generateManifests: [`GENERATE symlink_format_manifest FOR TABLE ${T}`],
  createRoute: ["CREATE ROUTE 'x/*' TO x"],
  dropRoute: ["DROP ROUTE 'r_@/*'"],
  showRoutes: ['SHOW ROUTES'],
  showProperties: [`SHOW TBLPROPERTIES ${T}`],
  showCreate: [`SHOW CREATE TABLE ${T}`, `SHOW CREATE TABLE ${V}`],
  showTags: [`SHOW TAGS ${T}`],
  showMaintenance: [`SHOW MAINTENANCE ${T}`],
  showColumns: [`SHOW COLUMNS IN ${T}`],
  describeColumns: [`DESCRIBE ${T}`, `DESCRIBE ${V}`],
  describeExtended: [`DESCRIBE EXTENDED ${T}`],
  describeDetail: [`DESCRIBE DETAIL ${M}`],
  describeHistory: [`DESCRIBE HISTORY ${T}`],
  createSchedule: ["CREATE OR REPLACE SCHEDULE s_@ EVERY '1 hour' AS SELECT 1"],
  dropSchedule: ['DROP SCHEDULE s_@'],
  runSchedule: ['RUN SCHEDULE s_@'],
  showScheduleRuns: ['SHOW SCHEDULE HISTORY s_@'],
  createTest: [`CREATE TEST x ON ${T} AS SELECT 1`],
  dropTest: ['DROP TEST test_@', `DROP TEST test_@ ON ${T}`],
  runTests: [`RUN TESTS ON ${T}`],
  showTests: [`SHOW TESTS ON ${T}`],
  createShare: ['CREATE SHARE share_@'],
  renameShare: ['ALTER SHARE share_@ RENAME TO x'],
  dropShare: ['DROP SHARE share_@'],
  shareTable: ['ALTER SHARE share_@ ADD TABLE t_@'],
  unshareTable: [`ALTER SHARE share_@ REMOVE TABLE ${T}`],
  setGrant: ['REVOKE SELECT ON SHARE share_@ FROM RECIPIENT to_@'],
  createRecipient: ['CREATE RECIPIENT x'],
  rotateToken: ['ALTER RECIPIENT to_@ ROTATE TOKEN'],
  revokeTokens: ['ALTER RECIPIENT to_@ REVOKE TOKEN'],
  dropRecipient: ['DROP RECIPIENT to_@'],
  showShares: ['SHOW SHARES'],
  showRecipients: ['SHOW RECIPIENTS'],
  showGrants: ['SHOW GRANTS ON SHARE share_@'],
  showSharedTables: ['SHOW ALL IN SHARE share_@'],
  createUser: ['CREATE USER user_@'],
  rotateUserToken: ['ALTER USER user_@ ROTATE TOKEN'],
  setUserPrincipal: ["ALTER USER user_@ FOR IAM 'arn:aws:iam::123456789012:role/x'"],
  dropUser: ['DROP USER user_@'],
  createRole: ['CREATE ROLE role_@'],
  dropRole: ['DROP ROLE role_@'],
  setMembership: ['GRANT role_@ TO nobody'],
  setPrivileges: [`GRANT ALL ON TABLE ${T} TO nobody`],
  showUsers: ['SHOW USERS'],
  showRoles: ['SHOW ROLES'],
  showPrivileges: [`SHOW GRANTS ON TABLE ${T}`],
};

/** These run, but find nothing. */
const ANSWERED: Record<string, string[]> = {
  query: ['schemata', 'tables', 'columns', 'views'].map((name) => `FROM information_schema.${name}`),
  commit: ['BEGIN; COMMIT'],
  rollback: ['BEGIN; ROLLBACK'],
  dropTable: [`DROP TABLE IF EXISTS ${T}`],
  dropView: [`DROP VIEW IF EXISTS ${V}`],
  dropSchedule: ['DROP SCHEDULE IF EXISTS s_@'],
  showSchemas: ['SHOW SCHEMAS'],
  showMacros: ['SHOW MACROS'],
  showTables: ['SHOW TABLES', 'SHOW TABLES IN vault_@'],
  showViews: ['SHOW VIEWS'],
  showSchedules: ['SHOW SCHEDULES'],
  runTests: ['RUN TESTS'],
  showTests: ['SHOW TESTS'],
  showPrivileges: ['SHOW GRANTS', 'SHOW GRANTS TO role_@'],
};

const ROWS = 'id\n1\n';
const FILES = JSON.stringify({ files: { 'a.sql': 'CREATE TABLE x (a INT)' } });

/** For each route: the status that it must give, and the query string and body to try. */
const ROUTES: Record<string, [status: number, query?: string, body?: string]> = {
  'GET /': [200],
  'GET /v1/openapi.json': [200],
  'GET /iceberg/v1/config': [200],
  'GET /iceberg/v1/namespaces': [200],
  'GET /iceberg/v1/namespaces/:namespace': [404],
  'GET /iceberg/v1/namespaces/:namespace/tables': [404],
  'GET /iceberg/v1/namespaces/:namespace/tables/:table': [404],
  'GET /v1/files/:seal/:name': [403],
  'GET /v1/tables': [200, 'q=@'],
  'GET /v1/tables/:table': [404],
  'GET /v1/tables/:table/history': [404],
  'GET /v1/tables/:table/rows': [404],
  'GET /v1/tables/:table/changes': [404, 'from=1'],
  'GET /v1/tables/:table/loads': [404],
  'GET /v1/tables/:table/health': [404],
  'GET /v1/tables/:table/statistics': [404],
  'GET /v1/tables/:table/lineage': [404],
  'GET /v1/tables/:table/dataset': [404],
  'POST /v1/tables/:table/dataset': [404, 'tag=a'],
  'POST /v1/tables/:table/rows': [403, '', ROWS],
  'POST /v1/tables/:table/unload': [404, 'file=@.csv'],
  'POST /v1/tables/:table/retry': [404],
  'POST /v1/tables/:table/uploads': [403],
  'POST /v1/tables/:table/dry-run': [403, 'name=a.csv', ROWS],
  'PUT /v1/tables/:table/uploads': [403, 'name=a.csv', ROWS],
  'POST /v1/query': [
    404,
    '',
    JSON.stringify({ sql: `FROM ${T}`, versions: { [T]: { id: 'a', version: 0 } } }),
  ],
  'POST /v1/sql': [404, '', JSON.stringify({ sql: `DELETE FROM ${T}` })],
  'POST /v1/connections': [200],
  'GET /v1/connections/:id': [404],
  'POST /v1/connections/:id/cancel': [404],
  'POST /v1/connections/:id/close': [404],
  'GET /v1/definitions': [403],
  'POST /v1/definitions/plan': [403, '', FILES],
  'POST /v1/definitions/apply': [403, '', FILES],
  'GET /v1/jobs': [200],
  'GET /v1/jobs/:id': [404],
  'GET /v1/jobs/:id/rows': [404],
  'POST /v1/jobs/:id/cancel': [404],
  'POST /v1/jobs/:id/dismiss': [404],
  'GET /v1/loads': [200],
  'GET /v1/destination': [200, 'file=r_@/a.csv'],
  'GET /v1/me': [200],
  'GET /v1/status': [200],
  'GET /v1/lineage': [200],
};

async function plantedLake() {
  const { lake, drop, stores } = testLake();
  await drop('vault_secret.t_secret/secret.csv', 'id,secret_column\n1,secret value\n');
  await drop('vault_secret.t_secret/secret-rejected.csv', 'id,secret_column\n"secret\n');
  await lake.sql(LAKE.replaceAll('@', 'secret'));
  const started = await lake.jobs.sql('json', "SELECT 'secret'");
  const job = 'job' in started ? (await lake.jobs.wait(started.job.id)).id : '';
  const connection = (await lake.connections.create({})).id;
  const token = (await lake.sql<{ token: string }>('CREATE USER nobody')).rows[0]!.token;
  await lake.pipelines.settled();
  await lake.tests.settled();
  // Left to the background, this would change the store during a test.
  expect(await lake.outside.republish()).toEqual([]);
  const app = createApp(lake, {
    guard: localGuard(undefined),
    sharing: { onAccess: () => undefined },
    onError: (error) => expect.unreachable(String(error)),
  });
  let keys = 0;
  const call = async (method: string, path: string, body?: string) => {
    const headers = { host: 'localhost', authorization: `Bearer ${token}`, 'idempotency-key': `${keys++}` };
    const response = await app.request(path, { method, body, headers });
    return { status: response.status, text: await response.text() };
  };
  /** Asks about what is hidden and about what is absent, and expects one answer. */
  const ask = async (method: string, path: string, body?: string) => {
    const about = (word: string) => call(method, path.replaceAll('@', word), body?.replaceAll('@', word));
    const [hidden, absent] = [await about('secret'), await about('absent')];
    const plain = (text: string) => text.replaceAll(/[0-9a-f-]{32,36}/g, 'id');
    expect.soft(absent.text, `${path} ${body}`).not.toMatch(/secret/i);
    expect
      .soft(plain(hidden.text), `${path} ${body}`)
      .toBe(plain(absent.text).replaceAll('absent', 'secret'));
    expect.soft(hidden.status).toBe(absent.status);
    return hidden;
  };
  const stored = async () => {
    const objects = await toArray(stores.tables.list(''));
    const kept = objects.filter(({ key }) => !/^\.silt\/(requests|temporary|audit)/.test(key));
    return [...kept, ...(await toArray(stores.landing.list('')))].map(({ key, etag }) => `${key} ${etag}`);
  };
  return { app, ask, call, stored, job, connection };
}

test('no statement shows or changes anything for a user with no right', async () => {
  const { ask, call, stored } = await plantedLake();
  const engine = new Engine({
    runtime: systemRuntime,
    limits: DEFAULT_LIMITS,
    scratchFolder: temporaryFolder(),
    tablesFolder: undefined,
  });
  onTestFinished(() => engine.close());
  const kindsOf = async (sql: string) => {
    const tokens = await engine.withSession(undefined, (session) =>
      tokenize(session, sql.replaceAll('@', 'a')),
    );
    return splitStatements(tokens).map((one) => parseStatement(one).statement.kind);
  };
  const examples = [...Object.entries(REFUSED), ...Object.entries(ANSWERED)];
  expect([...new Set(examples.map(([kind]) => kind))].toSorted()).toEqual(
    Object.keys(STATEMENT_RULES).toSorted(),
  );
  const before = await stored();
  for (const [wanted, list] of [
    [REFUSED, [403, 404]],
    [ANSWERED, [200]],
  ] as const)
    for (const [kind, scripts] of Object.entries(wanted))
      for (const sql of scripts) {
        expect.soft(await kindsOf(sql), sql).toContain(kind);
        const { status, text } = await ask('POST', '/v1/sql', JSON.stringify({ sql }));
        expect.soft(list, `${sql}: ${text}`).toContain(status);
      }
  // DuckDB suggests a built-in function by the spelling, so these answers differ from those for another name.
  for (const sql of ["SELECT vault_secret.f_secret('a')", "SELECT f_secret('a')"])
    expect((await call('POST', '/v1/query', JSON.stringify({ sql }))).text).toContain(
      'f_secret does not exist',
    );
  expect(await stored()).toEqual(before);
});

test('no route shows or changes anything for a user with no right', async () => {
  const { app, ask, call, stored, job, connection } = await plantedLake();
  const all = app.routes.filter(({ method }) => method !== 'ALL');
  const [shared, own] = [true, false].map((isShared) =>
    all.filter(({ path }) => path.startsWith('/delta-sharing') === isShared),
  );
  expect(own!.map(({ method, path }) => `${method} ${path}`).toSorted()).toEqual(
    Object.keys(ROUTES).toSorted(),
  );
  const before = await stored();
  for (const [route, [status, query = '', body]] of Object.entries(ROUTES)) {
    const [method = '', pattern = ''] = route.split(' ');
    const path = pattern
      .replace(':namespace/tables/:table', 'vault_@/tables/t_@')
      .replace(':namespace', 'vault_@')
      .replace(':table', T)
      .replace(':id', pattern.includes('jobs') ? job : connection);
    const answer = await ask(method, `${path}?${query}`, body);
    expect.soft(answer.status, `${route}: ${answer.text}`).toBe(status);
  }
  // Delta Sharing has tokens of its own, and a user's is none of them.
  expect(shared!.length).toBeGreaterThan(8);
  for (const { method, path } of shared!)
    expect
      .soft([401, 403], path)
      .toContain((await call(method, path.replace(':share', 'share_secret'))).status);
  expect(await stored()).toEqual(before);
});
