// Runs schemathesis against the OpenAPI description of a `silt start` on loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { launchSilt, outputOf, urlOf } from '../../support/cli.ts';
import { pythonWith } from '../../support/python.ts';

const TOKEN = 'a-token-of-the-owner';
const TABLE = `CREATE TABLE t TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true') AS SELECT 1 AS id, 'a' AS v;
  INSERT INTO t VALUES (2, 'b')`;
/** No check that expects a request to be taken, since a schema cannot say which tables exist or what SQL is. */
const CHECKS =
  'not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance';

/** Whether nothing was found. Schemathesis prints its own report, with a command that repeats each find. */
export async function runSchemathesis(seed: number, minutes: number) {
  const python = pythonWith(join(import.meta.dirname, 'requirements.txt'));
  const cwd = mkdtempSync(join(tmpdir(), 'silt-fuzz-'));
  // Neither process gets a credential or a proxy of this machine.
  const env = { PATH: process.env.PATH, HOME: cwd, AWS_EC2_METADATA_DISABLED: 'true' };
  await outputOf(launchSilt(['sql', TABLE], { cwd, env }));
  const server = launchSilt(['start', '--port', '0', '--token', TOKEN], { cwd, env });
  let isClean = false;
  try {
    const options = {
      header: `Authorization: Bearer ${TOKEN}`,
      checks: CHECKS,
      seed,
      'max-time': Math.ceil(minutes * 60),
      'max-redirects': 0,
      'request-timeout': 60,
      'generation-database': 'none',
      'suppress-health-check': 'all',
    };
    const args = [
      `${new URL(await urlOf(server)).origin}/v1/openapi.json`,
      '--continue-on-failure',
      ...Object.entries(options).map(([name, value]) => `--${name}=${value}`),
    ];
    const client = spawn(
      python,
      ['-c', 'from schemathesis.cli import schemathesis as main; main()', 'run', ...args],
      {
        cwd,
        env: { ...env, SCHEMATHESIS_HOOKS: join(import.meta.dirname, 'hooks.py') },
        stdio: ['ignore', 'inherit', 'inherit'],
      },
    );
    const [status] = await once(client, 'close');
    isClean = status === 0 && server.isRunning();
    return isClean;
  } finally {
    server.child.kill();
    // The server's log has the cause of each 500.
    const { stderr } = await server.ended;
    if (!isClean) process.stderr.write(stderr);
    rmSync(cwd, { recursive: true });
  }
}
