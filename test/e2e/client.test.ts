import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CHECKOUT, launch, launchSilt, outputOf, urlOf } from '../support/cli.ts';
import { temporaryFolder, writeFiles } from '../support/lake.ts';

const TOKEN = 'a-token-of-sixteen-characters';

const HOOKS = `import { writeSync } from 'node:fs';
export function resolve(name, context, next) {
  writeSync(2, name + '\\n');
  return next(name, context);
}`;

/** Runs a program on the built client, and gives its output and every module that it imported. */
async function runProgram(code: string, env: Record<string, string> = {}) {
  const [hooks] = writeFiles(temporaryFolder(), { 'hooks.mjs': HOOKS });
  const program = `(await import('node:module')).register(${JSON.stringify(`file://${hooks}`)});
    const { createClient } = await import('siltlake/client');
    ${code}
    console.log(process.report.getReport().sharedObjects.filter((path) => /duckdb/.test(path)).length);`;
  const running = launch(process.execPath, ['--input-type=module', '-e', program], { cwd: CHECKOUT, env });
  return { output: await outputOf(running), imports: running.output.stderr };
}

test('the built client writes, uploads and queries, and loads neither DuckDB nor the AWS SDK', async () => {
  const lake = join(temporaryFolder(), 'lake');
  const server = launchSilt(['--lake', lake, 'start', '--port', '0', '--token', TOKEN]);
  onTestFinished(async () => {
    server.child.kill();
    await server.ended;
  });
  const { output, imports } = await runProgram(`
    const client = createClient({ url: '${await urlOf(server)}', token: '${TOKEN}' });
    const table = client.table('t');
    await table.append([{ n: 9007199254740993n }]);
    const { file } = await table.upload({ content: 'n\\n2\\n' }, { name: 'a b.csv' });
    while ((await table.loads({ file }))[0]?.status !== 'committed') await new Promise((go) => setTimeout(go, 100));
    console.log((await client.sql('SELECT sum(n)::BIGINT AS n FROM t')).rows[0].n);`);
  expect(output).toBe('9007199254740995n\n0\n');
  expect(imports).toContain('lossless-json');
  expect(imports).not.toMatch(/duckdb|aws-sdk|hono/);
});

test("the built client signs for a gateway's address with the usual credentials", async () => {
  const { output, imports } = await runProgram(
    `const fetch = async (url, { headers }) => new Response(headers.get('authorization'));
    const client = createClient({ url: 'https://abc.execute-api.eu-west-1.amazonaws.com', fetch });
    console.log(await (await client.get('/v1/status')).text());`,
    { AWS_ACCESS_KEY_ID: 'dummy', AWS_SECRET_ACCESS_KEY: 'dummy', AWS_EC2_METADATA_DISABLED: 'true' },
  );
  expect(output).toMatch(/^AWS4-HMAC-SHA256 Credential=dummy\/\d{8}\/eu-west-1\/execute-api\/.*\n0\n$/);
  expect(imports).not.toContain('duckdb');
});
