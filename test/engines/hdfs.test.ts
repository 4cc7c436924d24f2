import { delimiter, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { jarOf } from '../interop/spark/jars.ts';
import { expectHadoopTablesToWork } from '../storage/hadoop-tables.ts';
import { launch } from '../support/cli.ts';
import { temporaryFolder } from '../support/lake.ts';

const JARS = [
  ...['minicluster', 'api', 'runtime'].map((part) => `org.apache.hadoop:hadoop-client-${part}:3.5.0`),
  'commons-logging:commons-logging:1.3.0',
  'org.slf4j:slf4j-api:1.7.36',
  'org.junit.jupiter:junit-jupiter-api:5.13.3',
  'org.opentest4j:opentest4j:1.3.0',
];

async function miniCluster(folder: string) {
  const program = ['-cp', JARS.map(jarOf).join(delimiter), join(import.meta.dirname, 'MiniHdfs.java')];
  const cluster = launch('java', ['-XX:TieredStopAtLevel=1', ...program, folder, temporaryFolder()]);
  onTestFinished(async () => {
    cluster.child.kill('SIGKILL');
    await cluster.ended;
  });
  await expect
    .poll(() => !cluster.isRunning() || cluster.output.stdout.includes('\n'), { timeout: 240_000 })
    .toBe(true);
  expect(cluster.output.stdout, cluster.output.stderr).toMatch(/^port \d+/);
  return Number(cluster.output.stdout.split(' ')[1]);
}

test("a table in Hadoop's mini-cluster is registered, queried and cloned", async () => {
  await (await expectHadoopTablesToWork(miniCluster, 200_000)).expectCopyToStand();
});
